//! A message's properties, read in their wire form and only as far as a rule needs.

use crate::field::{Malformed, RawTable, take, take_long, take_short};

/// In wire order.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Property {
    ContentType,
    ContentEncoding,
    Headers,
    DeliveryMode,
    Priority,
    CorrelationId,
    ReplyTo,
    Expiration,
    MessageId,
    Timestamp,
    Type,
    UserId,
    AppId,
    ClusterId,
}

impl Property {
    pub const ALL: [Self; 14] = [
        Self::ContentType,
        Self::ContentEncoding,
        Self::Headers,
        Self::DeliveryMode,
        Self::Priority,
        Self::CorrelationId,
        Self::ReplyTo,
        Self::Expiration,
        Self::MessageId,
        Self::Timestamp,
        Self::Type,
        Self::UserId,
        Self::AppId,
        Self::ClusterId,
    ];

    fn flag(self) -> u16 {
        0x8000 >> self as u16
    }

    fn take<'a>(self, rest: &mut &'a [u8]) -> Result<&'a [u8], Malformed> {
        match self {
            Self::Headers => take_long(rest),
            Self::DeliveryMode | Self::Priority => take(rest, 1),
            Self::Timestamp => take(rest, 8),
            _ => take_short(rest),
        }
    }

    fn put(self, value: &[u8], out: &mut Vec<u8>) {
        match self {
            Self::Headers => out.extend((value.len() as u32).to_be_bytes()),
            Self::DeliveryMode | Self::Priority | Self::Timestamp => {}
            _ => out.push(u8::try_from(value.len()).expect("text properties are short strings")),
        }
        out.extend_from_slice(value);
    }
}

/// The flags and property list of a content header frame.
#[derive(Debug, Clone, Copy)]
pub struct Properties<'a>(pub &'a [u8]);

impl<'a> Properties<'a> {
    pub const NONE: Self = Self(&[0, 0]);

    /// A front door calls this before it makes a message. The other methods stop quietly at a fault.
    pub fn validate(self) -> Result<(), Malformed> {
        let mut rest = self.0;
        take(&mut rest, 2)?;
        for property in self.present() {
            let value = property.take(&mut rest)?;
            if property == Property::Headers {
                RawTable(value).validate()?;
            }
        }
        if rest.is_empty() && self.flags() & 0b11 == 0 { Ok(()) } else { Err(Malformed::PropertyFlags) }
    }

    /// The value without its length prefix.
    #[inline]
    pub fn get(self, wanted: Property) -> Option<&'a [u8]> {
        if self.flags() & wanted.flag() == 0 {
            return None;
        }
        self.iter().find(|(property, _)| *property == wanted).map(|(_, value)| value)
    }

    pub fn iter(self) -> impl Iterator<Item = (Property, &'a [u8])> {
        let mut rest = self.0.get(2..).unwrap_or_default();
        self.present().map_while(move |property| Some((property, property.take(&mut rest).ok()?)))
    }

    pub fn headers(self) -> RawTable<'a> {
        RawTable(self.get(Property::Headers).unwrap_or_default())
    }

    pub fn priority(self) -> u8 {
        self.get(Property::Priority).map_or(0, |value| value[0])
    }

    /// Encodes these properties with some set or removed.
    pub fn with(self, changes: &[(Property, Option<&[u8]>)]) -> Vec<u8> {
        let mut values = [None; Property::ALL.len()];
        self.iter().for_each(|(property, value)| values[property as usize] = Some(value));
        changes.iter().for_each(|(property, value)| values[*property as usize] = *value);

        let mut flags = 0u16;
        let mut out = vec![0; 2];
        for (property, value) in Property::ALL.into_iter().zip(values) {
            if let Some(value) = value {
                flags |= property.flag();
                property.put(value, &mut out);
            }
        }
        out[..2].copy_from_slice(&flags.to_be_bytes());
        out
    }

    #[inline]
    fn flags(self) -> u16 {
        self.0.first_chunk().map_or(0, |flags| u16::from_be_bytes(*flags))
    }

    fn present(self) -> impl Iterator<Item = Property> {
        let mut flags = self.flags();
        std::iter::from_fn(move || {
            let property = *Property::ALL.get(flags.leading_zeros() as usize)?;
            flags &= !property.flag();
            Some(property)
        })
    }
}
