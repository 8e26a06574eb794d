//! What a connection has yet to write, in order.

use std::cell::Cell;
use std::collections::VecDeque;
use std::mem;

use amq_protocol::protocol::AMQPClass;
use leveret_model::message::Message;

use super::encode::{put_body, put_confirm, put_envelope, put_frame, put_header};
use super::frame::FRAME_OVERHEAD;
use super::{Envelope, FrameKind, MethodId, method, put_method};
use crate::exception::Exception;

/// The size that a write aims for. A larger body is framed piece by piece, as the socket takes it.
const WRITE_BYTES: usize = 256 << 10;

thread_local! {
    /// The connections of a thread pass one buffer around, so that an idle one holds none.
    static SPARE: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
}

pub struct Output {
    body_frame_bytes: usize,
    buffer: Vec<u8>,
    /// How much of `buffer` has been written.
    cursor: usize,
    large_bodies: VecDeque<LargeBody>,
    /// What `large_bodies` will come to on the wire.
    deferred_bytes: usize,
    written_bytes: u64,
    muted: bool,
}

struct LargeBody {
    channel: u16,
    message: Message,
    framed_bytes: usize,
    followed_by: Vec<u8>,
}

impl Output {
    pub fn new(frame_max: u32) -> Self {
        Self {
            body_frame_bytes: frame_max as usize - FRAME_OVERHEAD,
            buffer: Vec::new(),
            cursor: 0,
            large_bodies: VecDeque::new(),
            deferred_bytes: 0,
            written_bytes: 0,
            muted: false,
        }
    }

    pub fn method(&mut self, channel: u16, method: AMQPClass) {
        self.append(|out| put_method(out, channel, &method));
    }

    pub fn confirm(&mut self, channel: u16, method: MethodId, tag: u64, multiple: bool) {
        self.append(|out| put_confirm(out, channel, method, tag, multiple));
    }

    pub fn heartbeat(&mut self) {
        self.append(|out| put_frame(out, FrameKind::Heartbeat, 0, |_| {}));
    }

    #[inline]
    pub fn message(&mut self, channel: u16, envelope: Envelope, message: &Message) {
        let (body, frame_bytes) = (message.body(), self.body_frame_bytes);
        let is_large = body.len() > WRITE_BYTES;
        self.append(|out| {
            put_envelope(out, channel, envelope, message);
            put_header(out, channel, body.len(), message.properties().0);
            if !is_large {
                body.chunks(frame_bytes).for_each(|part| put_body(out, channel, part));
            }
        });
        if is_large && !self.muted {
            self.deferred_bytes += body.len() + body.len().div_ceil(frame_bytes) * FRAME_OVERHEAD;
            let message = message.clone();
            self.large_bodies.push_back(LargeBody {
                channel,
                message,
                framed_bytes: 0,
                followed_by: Vec::new(),
            });
        }
    }

    /// Sends `connection.close`. Only a `close-ok` may follow that, so everything else is dropped from now on.
    pub fn close(&mut self, exception: Exception) {
        self.method(0, exception.connection_close());
        self.muted = true;
    }

    pub fn close_ok(&mut self) {
        self.muted = false;
        self.method(0, method!(connection::CloseOk {}));
        self.muted = true;
    }

    /// Drops everything, now and from now on: nobody is reading.
    pub fn abandon(&mut self) {
        (self.buffer, self.cursor, self.deferred_bytes, self.muted) = (Vec::new(), 0, 0, true);
        self.large_bodies.clear();
    }

    pub fn is_muted(&self) -> bool {
        self.muted
    }

    #[inline]
    pub fn unwritten_bytes(&self) -> usize {
        self.buffer.len() - self.cursor + self.deferred_bytes
    }

    /// Whether the next write could do with more deliveries.
    #[inline]
    pub fn has_room(&self) -> bool {
        self.unwritten_bytes() < WRITE_BYTES
    }

    pub fn written_bytes(&self) -> u64 {
        self.written_bytes
    }

    /// The bytes to write next.
    pub fn chunk(&mut self) -> &[u8] {
        while self.buffer.len() - self.cursor < WRITE_BYTES
            && let Some(large) = self.large_bodies.front_mut()
        {
            let before = self.buffer.len();
            match large.message.body()[large.framed_bytes..].chunks(self.body_frame_bytes).next() {
                Some(part) => {
                    put_body(&mut self.buffer, large.channel, part);
                    large.framed_bytes += part.len();
                }
                None => {
                    self.buffer.append(&mut large.followed_by);
                    self.large_bodies.pop_front();
                }
            }
            self.deferred_bytes -= self.buffer.len() - before;
        }
        &self.buffer[self.cursor..]
    }

    /// Notes that the socket has taken the start of [`Output::chunk`].
    pub fn advance(&mut self, bytes: usize) {
        self.written_bytes += bytes as u64;
        self.cursor += bytes;
        if self.cursor >= self.buffer.len() / 2 {
            self.buffer.drain(..mem::take(&mut self.cursor));
        }
        if self.unwritten_bytes() == 0 {
            let buffer = mem::take(&mut self.buffer);
            if buffer.capacity() <= 4 * WRITE_BYTES {
                SPARE.set(buffer);
            }
        }
    }

    #[inline]
    fn append(&mut self, put: impl FnOnce(&mut Vec<u8>)) {
        if self.muted {
            return;
        }
        if let Some(large) = self.large_bodies.back_mut() {
            let before = large.followed_by.len();
            put(&mut large.followed_by);
            self.deferred_bytes += large.followed_by.len() - before;
        } else {
            if self.buffer.capacity() == 0 {
                self.buffer = SPARE.take();
            }
            put(&mut self.buffer);
        }
    }
}

#[cfg(test)]
mod tests {
    use leveret_model::message::Properties;

    use super::*;
    use crate::wire::FrameReader;

    #[test]
    fn large_bodies_are_framed_piece_by_piece_and_keep_their_place() {
        let body: Vec<u8> = (0..3_000_000u32).map(|index| (index % 251) as u8).collect();
        let mut output = Output::new(4096);
        for _ in 0..2 {
            output.message(1, Envelope::NoRoute, &Message::new(b"", b"key", Properties::NONE, &body));
            output.heartbeat();
        }
        let promised = output.unwritten_bytes();

        let (mut reader, mut kinds, mut received) = (FrameReader::new(4096 - 8), Vec::new(), Vec::new());
        while output.unwritten_bytes() > 0 {
            let taken = output.chunk().len().min(100_001);
            assert!(output.buffer.len() < 3 * WRITE_BYTES);
            let visit = |frame: crate::wire::Frame, _: &mut crate::wire::Frames| {
                kinds.push(frame.kind);
                if frame.kind == FrameKind::Body {
                    received.extend_from_slice(frame.payload);
                }
            };
            reader.feed(&output.chunk()[..taken], visit).unwrap();
            output.advance(taken);
        }

        kinds.dedup();
        assert_eq!(
            kinds,
            [FrameKind::Method, FrameKind::Header, FrameKind::Body, FrameKind::Heartbeat].repeat(2)
        );
        assert!(received == body.repeat(2));
        assert_eq!(output.written_bytes(), promised as u64);
        assert_eq!(output.buffer.capacity(), 0);
    }
}
