//! Messages in and out of frames. Nothing is decoded and encoded again, so every byte survives.

use amq_protocol::{
    frame::AMQPFrame,
    protocol::{
        AMQPClass, basic,
        constants::{FRAME_END, FRAME_HEADER, FRAME_METHOD},
    },
};
use bytes::{Buf, BufMut, BytesMut};
use leveret_model::message::{MAX_BODY_BYTES, Message, Properties};
use leveret_perf::client::{CHANNEL, Client, Error, Frame, Inbox, put_body, render};

const CANCEL: u16 = 30;
const CANCEL_OK: u16 = 31;
const PUBLISH: u16 = 40;
const RETURN: u16 = 50;
const DELIVER: u16 = 60;
const GET_OK: u16 = 71;
const GET_EMPTY: u16 = 72;
const ACK: u16 = 80;
const NACK: u16 = 120;

pub enum FromSource {
    Message(Message),
    TooLarge(u64),
    Empty,
    Cancelled,
}

pub enum FromTarget {
    Confirm { tag: u64, multiple: bool, accepted: bool },
    Return,
}

/// Puts deliveries together from their frames.
#[derive(Default)]
pub struct Assembly {
    exchange: Vec<u8>,
    routing_key: Vec<u8>,
    buffer: BytesMut,
    /// Of the body. It is zero while a body that is too large goes by.
    missing: usize,
}

impl Assembly {
    pub fn next(&mut self, inbox: &mut Inbox) -> Result<Option<FromSource>, Error> {
        while let Some(frame) = inbox.next_frame()? {
            match (frame, frame.basic()) {
                (_, Some((method @ (DELIVER | GET_OK), arguments))) => {
                    self.address(method, arguments).ok_or(Error::Malformed)?;
                    continue;
                }
                (_, Some((GET_EMPTY, _))) => return Ok(Some(FromSource::Empty)),
                (_, Some((CANCEL | CANCEL_OK, _))) => return Ok(Some(FromSource::Cancelled)),
                (Frame::Header(header), _) => {
                    let (mut head, properties) = header.split_at_checked(12).ok_or(Error::Malformed)?;
                    head.advance(4);
                    let size = head.get_u64();
                    if size > MAX_BODY_BYTES as u64 {
                        return Ok(Some(FromSource::TooLarge(size)));
                    }
                    self.missing = size as usize;
                    Message::begin(
                        &mut self.buffer,
                        &self.exchange,
                        &self.routing_key,
                        Properties(properties),
                    );
                }
                (Frame::Body(part), _) if self.missing > 0 => {
                    self.missing = self.missing.checked_sub(part.len()).ok_or(Error::Malformed)?;
                    self.buffer.extend_from_slice(part);
                }
                _ => {
                    frame.decode()?;
                    continue;
                }
            }
            if self.missing == 0 {
                return Ok(Some(FromSource::Message(Message::finish(&mut self.buffer))));
            }
        }
        Ok(None)
    }

    fn address(&mut self, method: u16, mut arguments: &[u8]) -> Option<()> {
        if method == DELIVER {
            take_short(&mut arguments)?;
        }
        // The delivery tag, which counts from 1, and the redelivered flag.
        arguments.split_off(..9)?;
        take_short(&mut arguments)?.clone_into(&mut self.exchange);
        take_short(&mut arguments)?.clone_into(&mut self.routing_key);
        Some(())
    }
}

pub fn next_answer(inbox: &mut Inbox) -> Result<Option<FromTarget>, Error> {
    while let Some(frame) = inbox.next_frame()? {
        match frame.basic() {
            Some((method @ (ACK | NACK), arguments)) => {
                let Some((tag, [flags])) = arguments.split_first_chunk() else {
                    return Err(Error::Malformed);
                };
                let (tag, multiple) = (u64::from_be_bytes(*tag), flags & 1 != 0);
                return Ok(Some(FromTarget::Confirm { tag, multiple, accepted: method == ACK }));
            }
            Some((RETURN, _)) => return Ok(Some(FromTarget::Return)),
            _ => drop(frame.decode()?),
        }
    }
    Ok(None)
}

/// Queues a method that the client has no verb for.
pub fn send(client: &mut Client, method: basic::AMQPMethod) -> Result<(), Error> {
    client.outbox.extend_from_slice(&render(&AMQPFrame::Method(CHANNEL, AMQPClass::Basic(method)))?);
    Ok(())
}

/// Queues a mandatory publish under the message's own routing key.
pub fn publish(client: &mut Client, exchange: &[u8], message: &Message) {
    const MANDATORY: u8 = 1;
    let (class, key, body) = (basic::CLASS_ID.to_be_bytes(), message.routing_key(), message.body());
    let lengths = [exchange.len() as u8, key.len() as u8];
    let method =
        [&class, &PUBLISH.to_be_bytes(), &[0, 0], &lengths[..1], exchange, &lengths[1..], key, &[MANDATORY]];
    put_frame(&mut client.outbox, FRAME_METHOD, &method);
    let header = [&class, &[0, 0], &(body.len() as u64).to_be_bytes()[..], message.properties().0];
    put_frame(&mut client.outbox, FRAME_HEADER, &header);
    put_body(&mut client.outbox, body, client.frame_max);
}

fn put_frame(out: &mut BytesMut, kind: u8, parts: &[&[u8]]) {
    out.put_u8(kind);
    out.put_u16(CHANNEL);
    out.put_u32(parts.iter().map(|part| part.len() as u32).sum());
    parts.iter().for_each(|part| out.extend_from_slice(part));
    out.put_u8(FRAME_END);
}

fn take_short<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = *rest.split_off_first()?;
    rest.split_off(..usize::from(length))
}
