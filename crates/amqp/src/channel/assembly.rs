//! Puts a message together from its publish, header and body frames.

use std::mem;

use bytes::{Bytes, BytesMut};
use leveret_model::message::{MAX_BODY_BYTES, Message};

use crate::exception::{Exception, ReplyCode};
use crate::gauge::{Charge, Gauge};
use crate::limits::MAX_UNFINISHED_BYTES;
use crate::wire::{ContentHeader, Frame, FrameKind, Frames, Publish};

/// The messages of one read share allocations of up to this size, and any one of them keeps its own alive.
const ARENA_BYTES: usize = 64 << 10;
/// More than a message adds to its parts.
const MESSAGE_OVERHEAD: usize = 16;

pub struct Arrival {
    pub message: Message,
    pub mandatory: bool,
}

#[derive(Default)]
pub enum Assembly {
    #[default]
    Idle,
    /// Holds the fields of the `basic.publish`.
    AwaitingHeader(Vec<u8>),
    AwaitingBody(Unfinished),
    /// Lets the body of a message that is too large go by, since clients expect no refusal in mid-write.
    Skipping {
        size: usize,
        missing: usize,
    },
}

pub struct Unfinished {
    buffer: Vec<u8>,
    missing: usize,
    mandatory: bool,
    charge: Charge,
}

impl Assembly {
    pub fn is_idle(&self) -> bool {
        matches!(self, Self::Idle)
    }

    /// Starts on a `basic.publish`. Usually its content follows in the same read, and is taken at once.
    #[inline]
    pub fn publish(
        &mut self,
        channel: u16,
        fields: &[u8],
        following: &mut Frames,
        arena: &mut BytesMut,
    ) -> Result<Option<Arrival>, Exception> {
        let publish = Publish::decode(fields)?;
        let Some((header, body)) = take_content(channel, following) else {
            *self = Self::AwaitingHeader(fields.to_vec());
            return Ok(None);
        };
        let size = MESSAGE_OVERHEAD + fields.len() + header.properties.0.len() + body.len();
        if arena.capacity() < size {
            *arena = BytesMut::with_capacity(size.max(ARENA_BYTES.min(size + following.rest.len())));
        }
        Message::begin(arena, publish.exchange, publish.routing_key, header.properties);
        arena.extend_from_slice(body);
        Ok(Some(Arrival { message: Message::finish(arena), mandatory: publish.mandatory }))
    }

    /// Goes on with a header or body frame.
    pub fn content(&mut self, frame: Frame, gauge: &Gauge) -> Result<Option<Arrival>, Exception> {
        let unfinished = match (mem::take(self), frame.kind) {
            (Self::AwaitingHeader(fields), FrameKind::Header) => {
                let header = ContentHeader::decode(frame.payload)?;
                if header.body_size > MAX_BODY_BYTES {
                    return self.skip(header.body_size, header.body_size);
                }
                Unfinished::new(Publish::decode(&fields)?, header, gauge)
            }
            (Self::Skipping { size, missing }, FrameKind::Body) => {
                return self.skip(size, missing.saturating_sub(frame.payload.len()));
            }
            (Self::AwaitingBody(unfinished), FrameKind::Body) => unfinished.with(frame.payload)?,
            (state, _) => return Err(state.unexpected()),
        };
        if unfinished.missing == 0 {
            return Ok(Some(unfinished.finish()));
        }
        if gauge.bytes() > MAX_UNFINISHED_BYTES {
            return Err(ReplyCode::ContentTooLarge.because(format!(
                "the half-sent messages of this connection are larger than {MAX_UNFINISHED_BYTES} bytes"
            )));
        }
        *self = Self::AwaitingBody(unfinished);
        Ok(None)
    }

    fn skip(&mut self, size: usize, missing: usize) -> Result<Option<Arrival>, Exception> {
        if missing == 0 {
            return Err(ContentHeader::too_large(size as u64));
        }
        *self = Self::Skipping { size, missing };
        Ok(None)
    }

    pub fn unexpected(self) -> Exception {
        ReplyCode::UnexpectedFrame.because(match self {
            Self::Idle => "expected method frame, got non method frame instead",
            Self::AwaitingHeader(_) => {
                "expected content header for class 60, got non content header frame instead"
            }
            Self::AwaitingBody(_) | Self::Skipping { .. } => {
                "expected content body, got non content body frame instead"
            }
        })
    }
}

/// Takes a sound header and a body of at most one frame, or else leaves everything for [`Assembly::content`].
#[inline]
fn take_content<'a>(channel: u16, following: &mut Frames<'a>) -> Option<(ContentHeader<'a>, &'a [u8])> {
    let mut frames = *following;
    let mut take = |kind| {
        let frame = frames.take().ok()??;
        (frame.kind == kind && frame.channel == channel).then_some(frame.payload)
    };
    let header = ContentHeader::decode(take(FrameKind::Header)?).ok()?;
    let body = if header.body_size == 0 { &[] } else { take(FrameKind::Body)? };
    (body.len() == header.body_size).then(|| {
        *following = frames;
        (header, body)
    })
}

impl Unfinished {
    fn new(publish: Publish, header: ContentHeader, gauge: &Gauge) -> Self {
        let mut head = BytesMut::new();
        Message::begin(&mut head, publish.exchange, publish.routing_key, header.properties);
        let charge = gauge.charge(head.len());
        Self { buffer: head.into(), missing: header.body_size, mandatory: publish.mandatory, charge }
    }

    fn with(mut self, part: &[u8]) -> Result<Self, Exception> {
        if part.len() > self.missing {
            return Err(ReplyCode::FrameError.because("the content body is longer than its header says"));
        }
        if self.buffer.capacity() - self.buffer.len() < part.len() {
            // Room follows what has arrived; the claimed size only caps it.
            self.buffer.reserve_exact(self.missing.min(2 * (self.buffer.len() + part.len())));
        }
        self.buffer.extend_from_slice(part);
        self.charge.add(part.len());
        self.missing -= part.len();
        Ok(self)
    }

    fn finish(self) -> Arrival {
        let message = Message::finish(&mut Bytes::from(self.buffer).into());
        Arrival { message, mandatory: self.mandatory }
    }
}
