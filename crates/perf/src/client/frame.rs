//! Frames, read in place and written without an encoder where they are hot.

use amq_protocol::{
    frame::{AMQPFrame, FRAME_HEADER_SIZE, FRAME_OVERHEAD, WriteContext, gen_frame},
    protocol::{
        AMQPClass, basic, channel, connection,
        constants::{FRAME_BODY, FRAME_END, FRAME_HEADER, FRAME_HEARTBEAT, FRAME_METHOD},
        parse_class,
    },
};
use bytes::{BufMut, BytesMut};

use super::{CHANNEL, Error, FRAME_MAX};

/// Reads start small, for the sake of idle connections, and grow while they fill the buffer.
const MIN_READ: usize = 1024;
const MAX_READ: usize = 256 * 1024;

/// The payload of a frame.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Frame<'a> {
    Method(&'a [u8]),
    Header(&'a [u8]),
    Body(&'a [u8]),
    Heartbeat,
}

impl<'a> Frame<'a> {
    /// The method id and the arguments, if this is a method of the basic class.
    #[inline]
    pub fn basic(self) -> Option<(u16, &'a [u8])> {
        const CLASS: u8 = basic::CLASS_ID as u8;
        match self {
            Self::Method([0, CLASS, 0, method, arguments @ ..]) => Some(((*method).into(), arguments)),
            _ => None,
        }
    }

    /// Decodes a method in full. The broker's close of the channel or the connection is an error.
    pub fn decode(self) -> Result<Option<AMQPClass>, Error> {
        let Self::Method(payload) = self else { return Ok(None) };
        match parse_class(payload).map_err(|_| Error::Malformed)?.1 {
            AMQPClass::Connection(connection::AMQPMethod::Close(connection::Close {
                reply_code,
                reply_text,
                ..
            }))
            | AMQPClass::Channel(channel::AMQPMethod::Close(channel::Close {
                reply_code, reply_text, ..
            })) => Err(Error::Refused { code: reply_code, text: reply_text.into() }),
            class => Ok(Some(class)),
        }
    }
}

/// Bytes that were read and not yet taken as frames.
#[derive(Default)]
pub struct Inbox {
    bytes: Vec<u8>,
    taken: usize,
}

impl Inbox {
    #[inline]
    pub fn next_frame(&mut self) -> Result<Option<Frame<'_>>, Error> {
        let Some((&[kind, _, _, size @ ..], rest)) =
            self.bytes[self.taken..].split_first_chunk::<FRAME_HEADER_SIZE>()
        else {
            return Ok(None);
        };
        let size = u32::from_be_bytes(size) as usize;
        if size > FRAME_MAX as usize {
            return Err(Error::Malformed);
        }
        let Some(&end) = rest.get(size) else { return Ok(None) };
        self.taken += size + FRAME_OVERHEAD;
        Ok(Some(match (kind, end) {
            (FRAME_METHOD, FRAME_END) => Frame::Method(&rest[..size]),
            (FRAME_HEADER, FRAME_END) => Frame::Header(&rest[..size]),
            (FRAME_BODY, FRAME_END) => Frame::Body(&rest[..size]),
            (FRAME_HEARTBEAT, FRAME_END) => Frame::Heartbeat,
            _ => return Err(Error::Malformed),
        }))
    }

    /// The buffer to append the next read to.
    pub(crate) fn make_room(&mut self) -> &mut Vec<u8> {
        let room = (2 * self.bytes.len()).clamp(MIN_READ, MAX_READ);
        self.bytes.drain(..self.taken);
        self.taken = 0;
        self.bytes.reserve(room);
        &mut self.bytes
    }
}

pub fn render(frame: &AMQPFrame) -> Result<Vec<u8>, Error> {
    Ok(gen_frame(frame)(WriteContext::from(Vec::new()))?.write)
}

/// Appends a `basic.ack` of one delivery.
#[inline]
pub fn put_ack(out: &mut BytesMut, tag: u64) {
    let mut frame = *b"\x01\0\0\0\0\0\x0d\0\x3c\0\x50--tag---\0\xce";
    frame[1..3].copy_from_slice(&CHANNEL.to_be_bytes());
    frame[11..19].copy_from_slice(&tag.to_be_bytes());
    out.extend_from_slice(&frame);
}

/// Appends a body, in as many frames as it takes.
#[inline]
pub fn put_body(out: &mut BytesMut, body: &[u8], frame_max: u32) {
    for chunk in body.chunks(frame_max as usize - FRAME_OVERHEAD) {
        let mut header = [FRAME_BODY; FRAME_HEADER_SIZE];
        header[1..3].copy_from_slice(&CHANNEL.to_be_bytes());
        header[3..].copy_from_slice(&(chunk.len() as u32).to_be_bytes());
        out.extend_from_slice(&header);
        out.extend_from_slice(chunk);
        out.put_u8(FRAME_END);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::client::Method;

    #[test]
    fn an_ack_written_by_hand_equals_the_encoders() {
        let ack = basic::AMQPMethod::Ack(basic::Ack { delivery_tag: 1 << 40 | 7, multiple: false });
        let mut out = BytesMut::new();
        put_ack(&mut out, 1 << 40 | 7);
        assert_eq!(out, render(&AMQPFrame::Method(CHANNEL, AMQPClass::Basic(ack))).unwrap());
    }

    #[test]
    fn a_frame_that_arrives_byte_by_byte_is_taken_once_it_is_whole() {
        let mut inbox = Inbox::default();
        for byte in render(&AMQPFrame::Body(CHANNEL, b"tea".to_vec())).unwrap() {
            assert_eq!(inbox.next_frame().unwrap(), None);
            inbox.make_room().push(byte);
        }
        assert_eq!(inbox.next_frame().unwrap(), Some(Frame::Body(b"tea")));
        assert_eq!(inbox.next_frame().unwrap(), None);
    }

    #[test]
    fn another_protocol_is_an_error_and_not_a_long_wait() {
        let mut inbox = Inbox::default();
        inbox.make_room().extend(b"HTTP/1.1 400 Bad Request");
        assert!(matches!(inbox.next_frame(), Err(Error::Malformed)));
    }

    #[test]
    fn a_close_from_the_broker_is_an_error_with_its_text() {
        let close = channel::Close { reply_code: 404, reply_text: "no queue".into(), ..Default::default() };
        let mut inbox = Inbox::default();
        inbox.make_room().extend(render(&AMQPFrame::Method(CHANNEL, close.into_class())).unwrap());
        let error = inbox.next_frame().unwrap().unwrap().decode().unwrap_err();
        assert_eq!(error.to_string(), "the broker refused with 404: \"no queue\"");
    }
}
