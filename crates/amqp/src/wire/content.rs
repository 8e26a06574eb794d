//! Reads the frames of the hot path in place.

use leveret_broker::Settlement;
use leveret_model::field::Malformed;
use leveret_model::message::{MAX_BODY_BYTES, Properties};

use super::MethodId;
use crate::exception::{Exception, ReplyCode};
use crate::limits::MAX_SKIPPED_BYTES;

pub struct Publish<'a> {
    pub exchange: &'a [u8],
    pub routing_key: &'a [u8],
    pub mandatory: bool,
}

impl<'a> Publish<'a> {
    #[inline]
    pub fn decode(fields: &'a [u8]) -> Result<Self, Exception> {
        let parts = || {
            let (exchange, rest) = split_short(fields.get(2..)?)?;
            let (routing_key, &[flags]) = split_short(rest)? else { return None };
            Some((exchange, routing_key, flags))
        };
        let Some((exchange, routing_key, flags)) = parts() else { return Err(Malformed::Truncated.into()) };
        if flags & 2 != 0 {
            return Err(ReplyCode::NotImplemented.because("immediate=true"));
        }
        Ok(Self { exchange, routing_key, mandatory: flags & 1 != 0 })
    }
}

#[inline]
fn split_short(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let (length, rest) = bytes.split_first()?;
    rest.split_at_checked(usize::from(*length))
}

pub struct ContentHeader<'a> {
    pub body_size: usize,
    pub properties: Properties<'a>,
}

impl<'a> ContentHeader<'a> {
    #[inline]
    pub fn decode(payload: &'a [u8]) -> Result<Self, Exception> {
        let Some((&[0, 60, _, _, size @ ..], properties)) = payload.split_first_chunk::<12>() else {
            return Err(ReplyCode::UnexpectedFrame.because("expected content header for class 60"));
        };
        let size = u64::from_be_bytes(size);
        if size > MAX_SKIPPED_BYTES as u64 {
            return Err(Self::too_large(size));
        }
        Properties(properties).validate()?;
        Ok(Self { body_size: size as usize, properties: Properties(properties) })
    }

    pub fn too_large(size: u64) -> Exception {
        ReplyCode::PreconditionFailed
            .because(format!("message size {size} is larger than configured max size {MAX_BODY_BYTES}"))
    }
}

/// A `basic.ack`, `basic.nack` or `basic.reject`.
#[derive(Debug, Clone, Copy)]
pub struct Acknowledgement {
    pub method: MethodId,
    pub tag: u64,
    pub multiple: bool,
    pub how: Settlement,
}

impl Acknowledgement {
    #[inline]
    pub fn decode(method: MethodId, fields: &[u8]) -> Result<Self, Exception> {
        let Some((tag, &[flags])) = fields.split_first_chunk() else {
            return Err(Malformed::Truncated.into());
        };
        let (first, second) = (flags & 1 != 0, flags & 2 != 0);
        let (multiple, how) = match method {
            MethodId::ACK => (first, Settlement::Ack),
            MethodId::NACK => (first, if second { Settlement::Return } else { Settlement::Discard }),
            _ => (false, if first { Settlement::Fail } else { Settlement::Discard }),
        };
        Ok(Self { method, tag: u64::from_be_bytes(*tag), multiple, how })
    }
}
