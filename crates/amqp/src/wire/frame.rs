//! Cuts a stream of bytes into frames.

use crate::exception::{Exception, ReplyCode};

/// The type, the channel and the size of the payload.
pub const FRAME_HEAD_BYTES: usize = 7;
pub const FRAME_OVERHEAD: usize = FRAME_HEAD_BYTES + 1;
pub const FRAME_END: u8 = 0xCE;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FrameKind {
    Method = 1,
    Header = 2,
    Body = 3,
    Heartbeat = 8,
}

#[derive(Debug, Clone, Copy)]
pub struct Frame<'a> {
    pub kind: FrameKind,
    pub channel: u16,
    pub payload: &'a [u8],
}

/// The frames in a run of bytes.
#[derive(Clone, Copy)]
pub struct Frames<'a> {
    pub rest: &'a [u8],
    pub frame_max: u32,
}

impl<'a> Frames<'a> {
    /// Takes the next frame, if all of it is there.
    #[inline]
    pub fn take(&mut self) -> Result<Option<Frame<'a>>, Exception> {
        let Some((frame, rest)) = self.rest.split_at_checked(self.wanted()?) else { return Ok(None) };
        let [kind, high, low, _, _, _, _, ref payload @ .., FRAME_END] = *frame else {
            return Err(ReplyCode::FrameError.because("invalid frame end marker"));
        };
        let kind = match kind {
            1 => FrameKind::Method,
            2 => FrameKind::Header,
            3 => FrameKind::Body,
            8 => FrameKind::Heartbeat,
            _ => return Err(ReplyCode::FrameError.because(format!("unknown frame type {kind}"))),
        };
        self.rest = rest;
        Ok(Some(Frame { kind, channel: u16::from_be_bytes([high, low]), payload }))
    }

    /// The length of the next frame, or of its head while that is incomplete.
    #[inline]
    pub fn wanted(&self) -> Result<usize, Exception> {
        let Some(&[_, _, _, size @ ..]) = self.rest.first_chunk::<FRAME_HEAD_BYTES>() else {
            return Ok(FRAME_HEAD_BYTES);
        };
        // The limit should cover the overhead too, but many clients leave that out.
        match (u32::from_be_bytes(size), self.frame_max) {
            (size, limit) if size <= limit => Ok(size as usize + FRAME_OVERHEAD),
            (size, limit) => {
                Err(ReplyCode::FrameError
                    .because(format!("frame size {size} is larger than frame_max {limit}")))
            }
        }
    }
}

/// Keeps only the frame that a read has cut short.
pub struct FrameReader {
    partial: Vec<u8>,
    frame_max: u32,
    lost: bool,
}

impl FrameReader {
    pub fn new(frame_max: u32) -> Self {
        Self { partial: Vec::new(), frame_max, lost: false }
    }

    /// Shows `visit` each frame, with those that follow it, which it may take too.
    /// After an error nothing says where a frame starts, so later bytes are ignored.
    pub fn feed(&mut self, bytes: &[u8], visit: impl FnMut(Frame, &mut Frames)) -> Result<(), Exception> {
        if self.lost {
            return Ok(());
        }
        self.split(bytes, visit).inspect_err(|_| self.lost = true)
    }

    fn split(
        &mut self,
        mut bytes: &[u8],
        mut visit: impl FnMut(Frame, &mut Frames),
    ) -> Result<(), Exception> {
        while !self.partial.is_empty() {
            let mut frames = Frames { rest: &self.partial, frame_max: self.frame_max };
            if let Some(frame) = frames.take()? {
                visit(frame, &mut frames);
                self.partial = Vec::new();
            } else if bytes.is_empty() {
                return Ok(());
            } else {
                let missing = frames.wanted()? - self.partial.len();
                let (more, rest) = bytes.split_at(missing.min(bytes.len()));
                self.partial.extend_from_slice(more);
                bytes = rest;
            }
        }

        let mut frames = Frames { rest: bytes, frame_max: self.frame_max };
        while let Some(frame) = frames.take()? {
            visit(frame, &mut frames);
        }
        self.partial.extend_from_slice(frames.rest);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TWO_FRAMES: &[u8] = b"\x03\x00\x05\x00\x00\x00\x03tea\xce\x08\x00\x00\x00\x00\x00\x00\xce";

    fn refusal(bytes: &[u8]) -> String {
        FrameReader::new(4096).feed(bytes, |frame, _| panic!("accepted {frame:?}")).unwrap_err().text
    }

    #[test]
    fn frames_are_the_same_however_the_reads_fall() {
        for size in 1..=TWO_FRAMES.len() {
            let mut reader = FrameReader::new(4096);
            let mut seen = Vec::new();
            for read in TWO_FRAMES.chunks(size) {
                reader
                    .feed(read, |frame, _| seen.push((frame.kind, frame.channel, frame.payload.to_vec())))
                    .unwrap();
            }
            assert_eq!(seen, [(FrameKind::Body, 5, b"tea".to_vec()), (FrameKind::Heartbeat, 0, vec![])]);
            assert_eq!(reader.partial.capacity(), 0);
        }
    }

    #[test]
    fn a_bad_frame_is_refused_by_name() {
        assert!(refusal(b"\x03\0\x01\xff\xff\xff\xff").ends_with("4294967295 is larger than frame_max 4096"));
        assert!(refusal(b"\x03\0\x01\0\0\0\0\0").ends_with("invalid frame end marker"));
        assert!(refusal(b"\x09\0\x01\0\0\0\0\xce").ends_with("unknown frame type 9"));
    }

    #[test]
    fn nothing_is_read_after_a_bad_frame() {
        let mut reader = FrameReader::new(4096);
        assert!(reader.feed(b"\x03\0\x01\0\0\0\0\0", |_, _| {}).is_err());
        reader.feed(TWO_FRAMES, |frame, _| panic!("accepted {frame:?}")).unwrap();
    }
}
