use std::fmt;

use serde::{Deserialize, Serialize};

use super::FieldTable;

/// Floats are kept as their bits, so that values have a total order and round-trip exactly.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum FieldValue {
    Void,
    Bool(bool),
    I8(i8),
    U8(u8),
    I16(i16),
    U16(u16),
    I32(i32),
    U32(u32),
    I64(i64),
    F32Bits(u32),
    F64Bits(u64),
    Decimal { scale: u8, digits: u32 },
    Timestamp(u64),
    String(Vec<u8>),
    Bytes(Vec<u8>),
    Array(Vec<FieldValue>),
    Table(FieldTable),
}

impl FieldValue {
    pub fn as_integer(&self) -> Option<i64> {
        match *self {
            Self::I8(value) => Some(value.into()),
            Self::U8(value) => Some(value.into()),
            Self::I16(value) => Some(value.into()),
            Self::U16(value) => Some(value.into()),
            Self::I32(value) => Some(value.into()),
            Self::U32(value) => Some(value.into()),
            Self::I64(value) => Some(value),
            _ => None,
        }
    }

    /// A float, or an integer as one.
    pub fn as_number(&self) -> Option<f64> {
        match *self {
            Self::F32Bits(bits) => Some(f32::from_bits(bits).into()),
            Self::F64Bits(bits) => Some(f64::from_bits(bits)),
            _ => self.as_integer().map(|value| value as f64),
        }
    }

    pub fn as_bytes(&self) -> Option<&[u8]> {
        match self {
            Self::String(bytes) | Self::Bytes(bytes) => Some(bytes),
            _ => None,
        }
    }

    pub fn as_str(&self) -> Option<&str> {
        self.as_bytes().and_then(|bytes| str::from_utf8(bytes).ok())
    }

    /// The same value in the widest type of its kind, so that equal numbers compare equal.
    pub fn widened(&self) -> Self {
        self.clone().into_widened()
    }

    pub fn into_widened(self) -> Self {
        match (self.as_integer(), self.as_number()) {
            (Some(integer), _) => Self::I64(integer),
            (_, Some(number)) => Self::F64Bits(number.to_bits()),
            _ => self,
        }
    }

    /// The bytes by which the value is hashed. The number 7 and the string "7" are the same.
    pub(crate) fn into_identity(self) -> Vec<u8> {
        match self {
            Self::String(text) | Self::Bytes(text) => text,
            _ if self.as_number().is_some() => self.to_string().into(),
            _ => crate::codec::encode(&self).into(),
        }
    }

    /// The type's name in RabbitMQ's error texts.
    pub fn type_name(&self) -> &'static str {
        self.kind().1
    }

    fn kind(&self) -> (u8, &'static str) {
        match self {
            Self::Void => (b'V', "void"),
            Self::Bool(_) => (b't', "bool"),
            Self::I8(_) => (b'b', "byte"),
            Self::U8(_) => (b'B', "unsignedbyte"),
            Self::I16(_) => (b's', "short"),
            Self::U16(_) => (b'u', "unsignedshort"),
            Self::I32(_) => (b'I', "signedint"),
            Self::U32(_) => (b'i', "unsignedint"),
            Self::I64(_) => (b'l', "long"),
            Self::F32Bits(_) => (b'f', "float"),
            Self::F64Bits(_) => (b'd', "double"),
            Self::Decimal { .. } => (b'D', "decimal"),
            Self::Timestamp(_) => (b'T', "timestamp"),
            Self::String(_) => (b'S', "longstr"),
            Self::Bytes(_) => (b'x', "binary"),
            Self::Array(_) => (b'A', "array"),
            Self::Table(_) => (b'F', "table"),
        }
    }

    pub(super) fn encode(&self, out: &mut Vec<u8>) {
        out.push(self.kind().0);
        match self {
            Self::Void => {}
            Self::Bool(value) => out.push((*value).into()),
            Self::I8(value) => out.extend(value.to_be_bytes()),
            Self::U8(value) => out.push(*value),
            Self::I16(value) => out.extend(value.to_be_bytes()),
            Self::U16(value) => out.extend(value.to_be_bytes()),
            Self::I32(value) => out.extend(value.to_be_bytes()),
            Self::U32(value) | Self::F32Bits(value) => out.extend(value.to_be_bytes()),
            Self::I64(value) => out.extend(value.to_be_bytes()),
            Self::F64Bits(value) | Self::Timestamp(value) => out.extend(value.to_be_bytes()),
            Self::Decimal { scale, digits } => {
                out.push(*scale);
                out.extend(digits.to_be_bytes());
            }
            Self::String(bytes) | Self::Bytes(bytes) => with_length(out, |out| out.extend_from_slice(bytes)),
            Self::Array(values) => with_length(out, |out| values.iter().for_each(|value| value.encode(out))),
            Self::Table(table) => with_length(out, |out| table.encode_entries(out)),
        }
    }
}

fn with_length(out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) {
    out.extend([0; 4]);
    let start = out.len();
    write(out);
    let length = (out.len() - start) as u32;
    out[start - 4..start].copy_from_slice(&length.to_be_bytes());
}

impl fmt::Display for FieldValue {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self, self.as_integer(), self.as_number(), self.as_bytes()) {
            (Self::Bool(value), ..) => value.fmt(formatter),
            (_, Some(integer), ..) => integer.fmt(formatter),
            (_, _, Some(number), _) => number.fmt(formatter),
            (.., Some(bytes)) => String::from_utf8_lossy(bytes).fmt(formatter),
            _ => write!(formatter, "<{}>", self.type_name()),
        }
    }
}

impl From<bool> for FieldValue {
    fn from(value: bool) -> Self {
        Self::Bool(value)
    }
}

impl From<i64> for FieldValue {
    fn from(value: i64) -> Self {
        Self::I64(value)
    }
}

impl From<&str> for FieldValue {
    fn from(value: &str) -> Self {
        value.as_bytes().into()
    }
}

impl From<&[u8]> for FieldValue {
    fn from(value: &[u8]) -> Self {
        Self::String(value.to_vec())
    }
}

impl From<FieldTable> for FieldValue {
    fn from(value: FieldTable) -> Self {
        Self::Table(value)
    }
}
