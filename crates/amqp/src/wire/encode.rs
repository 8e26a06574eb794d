//! Appends frames to a buffer.

use amq_protocol::frame::WriteContext;
use amq_protocol::protocol::{AMQPClass, gen_class};
use leveret_model::message::Message;

use super::frame::{FRAME_END, FRAME_HEAD_BYTES};
use super::{FrameKind, MethodId};

/// The method that brings a message to a client.
#[derive(Clone, Copy)]
pub enum Envelope<'a> {
    Deliver { consumer_tag: &'a str, tag: u64, redelivered: bool },
    GetOk { tag: u64, redelivered: bool, remaining: u32 },
    NoRoute,
}

#[inline]
pub fn put_frame(out: &mut Vec<u8>, kind: FrameKind, channel: u16, payload: impl FnOnce(&mut Vec<u8>)) {
    let [high, low] = channel.to_be_bytes();
    out.extend_from_slice(&[kind as u8, high, low, 0, 0, 0, 0]);
    let start = out.len();
    payload(out);
    let size = (out.len() - start) as u32;
    out[start - FRAME_HEAD_BYTES + 3..start].copy_from_slice(&size.to_be_bytes());
    out.push(FRAME_END);
}

pub fn put_method(out: &mut Vec<u8>, channel: u16, method: &AMQPClass) {
    let encoded =
        gen_class(method)(WriteContext::from(Vec::new())).expect("our short strings are short").write;
    put_frame(out, FrameKind::Method, channel, |out| out.extend_from_slice(&encoded));
}

/// A `basic.ack` or `basic.nack` for publishes.
pub fn put_confirm(out: &mut Vec<u8>, channel: u16, method: MethodId, tag: u64, multiple: bool) {
    put_frame(out, FrameKind::Method, channel, |out| {
        put_id(out, method);
        // A nack's second flag is `requeue`. It means nothing from a broker, but RabbitMQ sets it.
        out.extend_from_slice(&tag.to_be_bytes());
        out.push(u8::from(multiple) | u8::from(method == MethodId::NACK) << 1);
    });
}

#[inline]
pub fn put_envelope(out: &mut Vec<u8>, channel: u16, envelope: Envelope, message: &Message) {
    put_frame(out, FrameKind::Method, channel, |out| {
        match envelope {
            Envelope::Deliver { consumer_tag, tag, redelivered } => {
                put_id(out, MethodId::DELIVER);
                put_short(out, consumer_tag.as_bytes());
                put_tag(out, tag, redelivered);
            }
            Envelope::GetOk { tag, redelivered, .. } => {
                put_id(out, MethodId::GET_OK);
                put_tag(out, tag, redelivered);
            }
            Envelope::NoRoute => {
                put_id(out, MethodId::RETURN);
                out.extend_from_slice(&312u16.to_be_bytes());
                put_short(out, b"NO_ROUTE");
            }
        }
        put_short(out, message.exchange());
        put_short(out, message.routing_key());
        if let Envelope::GetOk { remaining, .. } = envelope {
            out.extend_from_slice(&remaining.to_be_bytes());
        }
    });
}

#[inline]
pub fn put_header(out: &mut Vec<u8>, channel: u16, body_size: usize, properties: &[u8]) {
    put_frame(out, FrameKind::Header, channel, |out| {
        out.extend_from_slice(&[0, 60, 0, 0]);
        out.extend_from_slice(&(body_size as u64).to_be_bytes());
        out.extend_from_slice(properties);
    });
}

#[inline]
pub fn put_body(out: &mut Vec<u8>, channel: u16, part: &[u8]) {
    put_frame(out, FrameKind::Body, channel, |out| out.extend_from_slice(part));
}

#[inline]
fn put_id(out: &mut Vec<u8>, MethodId(class, method): MethodId) {
    out.extend_from_slice(&(u32::from(class) << 16 | u32::from(method)).to_be_bytes());
}

#[inline]
fn put_tag(out: &mut Vec<u8>, tag: u64, flag: bool) {
    out.extend_from_slice(&tag.to_be_bytes());
    out.push(flag.into());
}

/// Each of these arrived as a short string, so its length fits.
#[inline]
fn put_short(out: &mut Vec<u8>, text: &[u8]) {
    out.push(text.len() as u8);
    out.extend_from_slice(text);
}
