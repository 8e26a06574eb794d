//! Reads a field table where it lies, without allocating.

use super::{FieldTable, FieldValue};

/// How deep tables and arrays may nest. The bound keeps recursion off the end of the stack.
const MAX_NESTING: usize = 64;

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Malformed {
    #[error("a length runs past the end of the data")]
    Truncated,
    #[error("unknown field type 0x{0:02x}")]
    UnknownType(u8),
    #[error("tables and arrays nest deeper than {MAX_NESTING} levels")]
    TooDeep,
    #[error("the property flags do not match the properties")]
    PropertyFlags,
}

/// The entries of an encoded table, without its length prefix.
#[derive(Debug, Default, Clone, Copy)]
pub struct RawTable<'a>(pub &'a [u8]);

impl<'a> RawTable<'a> {
    /// Checks every length and type, at every depth. The other methods stop quietly at a fault.
    pub fn validate(self) -> Result<(), Malformed> {
        validate(RawValue { kind: b'F', data: self.0 }, 0)
    }

    pub fn get(self, key: &str) -> Option<FieldValue> {
        self.entries().find(|(name, _)| *name == key.as_bytes()).map(|(_, value)| value.decode())
    }

    pub fn keys(self) -> impl Iterator<Item = &'a [u8]> {
        self.entries().map(|(key, _)| key)
    }

    pub fn decode(self) -> FieldTable {
        self.iter().collect()
    }

    pub fn iter(self) -> impl Iterator<Item = (&'a [u8], FieldValue)> {
        self.entries().map(|(key, value)| (key, value.decode()))
    }

    fn entries(self) -> impl Iterator<Item = (&'a [u8], RawValue<'a>)> {
        let mut rest = self.0;
        std::iter::from_fn(move || Some((take_short(&mut rest).ok()?, take_value(&mut rest).ok()?)))
    }
}

#[derive(Clone, Copy)]
struct RawValue<'a> {
    kind: u8,
    data: &'a [u8],
}

impl RawValue<'_> {
    fn decode(self) -> FieldValue {
        let Self { kind, mut data } = self;
        let bits = || data.iter().fold(0u64, |bits, byte| bits << 8 | u64::from(*byte));
        match kind {
            b't' => FieldValue::Bool(bits() != 0),
            b'b' => FieldValue::I8(bits() as i8),
            b'B' => FieldValue::U8(bits() as u8),
            b's' => FieldValue::I16(bits() as i16),
            b'u' => FieldValue::U16(bits() as u16),
            b'I' => FieldValue::I32(bits() as i32),
            b'i' => FieldValue::U32(bits() as u32),
            b'l' | b'L' => FieldValue::I64(bits() as i64),
            b'f' => FieldValue::F32Bits(bits() as u32),
            b'd' => FieldValue::F64Bits(bits()),
            b'D' => FieldValue::Decimal { scale: data[0], digits: bits() as u32 },
            b'T' => FieldValue::Timestamp(bits()),
            b'S' => FieldValue::String(data.to_vec()),
            b'x' => FieldValue::Bytes(data.to_vec()),
            b'F' => FieldValue::Table(RawTable(data).decode()),
            b'A' => FieldValue::Array(
                std::iter::from_fn(|| take_value(&mut data).ok()).map(Self::decode).collect(),
            ),
            _ => FieldValue::Void,
        }
    }
}

fn validate(RawValue { kind, mut data }: RawValue, depth: usize) -> Result<(), Malformed> {
    if kind != b'F' && kind != b'A' {
        return Ok(());
    }
    if depth > MAX_NESTING {
        return Err(Malformed::TooDeep);
    }
    while !data.is_empty() {
        if kind == b'F' {
            take_short(&mut data)?;
        }
        validate(take_value(&mut data)?, depth + 1)?;
    }
    Ok(())
}

fn take_value<'a>(rest: &mut &'a [u8]) -> Result<RawValue<'a>, Malformed> {
    let kind = take(rest, 1)?[0];
    let data = match kind {
        b'V' => take(rest, 0),
        b't' | b'b' | b'B' => take(rest, 1),
        b's' | b'u' => take(rest, 2),
        b'I' | b'i' | b'f' => take(rest, 4),
        b'D' => take(rest, 5),
        b'l' | b'L' | b'd' | b'T' => take(rest, 8),
        b'S' | b'x' | b'F' | b'A' => take_long(rest),
        _ => Err(Malformed::UnknownType(kind)),
    }?;
    Ok(RawValue { kind, data })
}

pub(crate) fn take<'a>(rest: &mut &'a [u8], length: usize) -> Result<&'a [u8], Malformed> {
    rest.split_off(..length).ok_or(Malformed::Truncated)
}

pub(crate) fn take_short<'a>(rest: &mut &'a [u8]) -> Result<&'a [u8], Malformed> {
    let length = take(rest, 1)?[0];
    take(rest, length.into())
}

pub(crate) fn take_long<'a>(rest: &mut &'a [u8]) -> Result<&'a [u8], Malformed> {
    let length = bytes::Buf::try_get_u32(rest).map_err(|_| Malformed::Truncated)?;
    take(rest, length as usize)
}
