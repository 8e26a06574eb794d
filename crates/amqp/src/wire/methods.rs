//! Decodes the methods that are off the hot path.

use std::fmt;

use amq_protocol::protocol::{AMQPClass, parse_class};
use leveret_model::field::{FieldTable, Malformed, RawTable};

use crate::exception::{Exception, ReplyCode};

/// A method of `amq-protocol` by its AMQP name, as a value or a pattern: `method!(tx::CommitOk {})`.
macro_rules! method {
    ($class:ident::$name:ident $fields:tt) => {
        $crate::wire::classes::$class(amq_protocol::protocol::$class::AMQPMethod::$name(
            amq_protocol::protocol::$class::$name $fields
        ))
    };
}
pub(crate) use method;

pub mod classes {
    pub use amq_protocol::protocol::AMQPClass::{
        Access as access, Basic as basic, Channel as channel, Confirm as confirm, Connection as connection,
        Exchange as exchange, Queue as queue, Tx as tx,
    };
}

/// A class id and a method id.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct MethodId(pub u16, pub u16);

impl MethodId {
    pub const NONE: Self = Self(0, 0);
    pub const START_OK: Self = Self(10, 11);
    pub const CONNECTION_OPEN: Self = Self(10, 40);
    pub const CHANNEL_OPEN: Self = Self(20, 10);
    pub const CHANNEL_CLOSE: Self = Self(20, 40);
    pub const CHANNEL_CLOSE_OK: Self = Self(20, 41);
    pub const EXCHANGE_DECLARE: Self = Self(40, 10);
    pub const EXCHANGE_BIND: Self = Self(40, 30);
    pub const EXCHANGE_UNBIND: Self = Self(40, 40);
    pub const QUEUE_DECLARE: Self = Self(50, 10);
    pub const QUEUE_BIND: Self = Self(50, 20);
    pub const QUEUE_DELETE: Self = Self(50, 40);
    pub const QUEUE_UNBIND: Self = Self(50, 50);
    pub const QOS: Self = Self(60, 10);
    pub const CONSUME: Self = Self(60, 20);
    pub const PUBLISH: Self = Self(60, 40);
    pub const RETURN: Self = Self(60, 50);
    pub const DELIVER: Self = Self(60, 60);
    pub const GET_OK: Self = Self(60, 71);
    pub const ACK: Self = Self(60, 80);
    pub const REJECT: Self = Self(60, 90);
    pub const NACK: Self = Self(60, 120);

    /// The id that a method frame's payload starts with, and the fields after it.
    #[inline]
    pub fn split(payload: &[u8]) -> (Self, &[u8]) {
        match *payload {
            [a, b, c, d, ref fields @ ..] => {
                (Self(u16::from_be_bytes([a, b]), u16::from_be_bytes([c, d])), fields)
            }
            _ => (Self::NONE, &[]),
        }
    }
}

impl fmt::Display for MethodId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "method {} of class {}", self.1, self.0)
    }
}

/// `amq-protocol` sorts a table's keys and wants them in UTF-8, so it is shown an empty table and the real one
/// is kept beside its result.
pub struct Method {
    pub id: MethodId,
    pub fields: AMQPClass,
    pub table: FieldTable,
}

impl Method {
    pub fn decode(payload: &[u8]) -> Result<Self, Exception> {
        let (id, fields) = MethodId::split(payload);
        Self::decode_as(id, payload, fields).map_err(|exception| exception.during(id))
    }

    fn decode_as(id: MethodId, payload: &[u8], fields: &[u8]) -> Result<Self, Exception> {
        // `amq-protocol` drops this field.
        if let (MethodId::QOS, Some(size @ 1..)) = (id, fields.first_chunk().copied().map(u32::from_be_bytes))
        {
            return Err(ReplyCode::NotImplemented.because(format!("prefetch_size!=0 ({size})")));
        }
        let Some(start) = table_start(id, payload) else {
            return Ok(Self { id, fields: parse(id, payload)?, table: FieldTable::default() });
        };
        let (before, table, after) = cut_table(payload, start).ok_or(Malformed::Truncated)?;
        table.validate()?;
        Ok(Self { id, fields: parse(id, &[before, &[0; 4], after].concat())?, table: table.decode() })
    }
}

fn parse(id: MethodId, payload: &[u8]) -> Result<AMQPClass, Exception> {
    match parse_class(payload) {
        Ok(([], fields)) => Ok(fields),
        _ => Err(ReplyCode::SyntaxError
            .because(format!("{id} is unknown, has the wrong length, or holds a name that is not UTF-8"))),
    }
}

/// Where a method's table should be: after the id, a reserved field, some short strings and perhaps flags.
fn table_start(id: MethodId, payload: &[u8]) -> Option<usize> {
    let (strings, flags) = match id {
        MethodId::START_OK => return Some(4),
        MethodId::QUEUE_DECLARE => (1, 1),
        MethodId::EXCHANGE_DECLARE | MethodId::CONSUME => (2, 1),
        MethodId::EXCHANGE_BIND | MethodId::EXCHANGE_UNBIND | MethodId::QUEUE_BIND => (3, 1),
        MethodId::QUEUE_UNBIND => (3, 0),
        _ => return None,
    };
    let skip_string = |at: usize| at + 1 + payload.get(at).map_or(0, |length| usize::from(*length));
    Some((0..strings).fold(6, |at, _| skip_string(at)) + flags)
}

fn cut_table(payload: &[u8], start: usize) -> Option<(&[u8], RawTable<'_>, &[u8])> {
    let (before, rest) = payload.split_at_checked(start)?;
    let (length, rest) = rest.split_first_chunk()?;
    let (table, after) = rest.split_at_checked(u32::from_be_bytes(*length) as usize)?;
    Some((before, RawTable(table), after))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn declare_with(table: &[u8]) -> Result<Method, Exception> {
        Method::decode(
            &[b"\0\x32\0\x0a\0\0\x01q\x02", &(table.len() as u32).to_be_bytes()[..], table].concat(),
        )
    }

    #[test]
    fn a_table_keeps_its_order_and_keys_that_are_not_text() {
        let method = declare_with(b"\x01zt\x01\x01\xffV\x01at\x00").unwrap();
        assert!(matches!(method.fields, method!(queue::Declare { durable: true, .. })));
        assert_eq!(method.table.iter().map(|(key, _)| key).collect::<Vec<_>>(), [b"z", b"\xff", b"a"]);
    }

    #[test]
    fn deep_nesting_false_lengths_and_unknown_types_are_syntax_errors() {
        let deep = (0..1000).fold(Vec::new(), |inner, _| {
            [b"\x01kF", &(inner.len() as u32).to_be_bytes()[..], &inner].concat()
        });
        let cases =
            [(&deep[..], "nest deeper"), (b"\x01kS\xff\xff\xff\xff", "past the end"), (b"\x01k?", "0x3f")];
        for (table, cause) in cases {
            let exception = declare_with(table).err().unwrap();
            assert_eq!((exception.code, exception.method), (ReplyCode::SyntaxError, MethodId::QUEUE_DECLARE));
            assert!(exception.text.contains(cause), "{}", exception.text);
        }
    }

    #[test]
    fn a_prefetch_size_is_not_implemented() {
        let exception = Method::decode(b"\0\x3c\0\x0a\0\0\0\x09\0\x01\0").err().unwrap();
        assert_eq!(exception.text, "NOT_IMPLEMENTED - prefetch_size!=0 (9)");
    }
}
