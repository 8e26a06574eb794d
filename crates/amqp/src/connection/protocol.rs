//! The rules of an open connection: channel 0, and the steps by which a connection ends.

use std::fmt;
use std::net::SocketAddr;
use std::time::Duration;

use bytes::BytesMut;

use crate::channel::Multiplexer;
use crate::exception::{Exception, ReplyCode};
use crate::limits::{ANSWER_TIMEOUT, CLOSE_OK_TIMEOUT, FLUSH_TIMEOUT};
use crate::wire::{Frame, FrameKind, FrameReader, Frames, Method, method};

/// In the order that they are passed through, though some may be skipped.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    Open,
    /// Answers what it has received, before it sends `connection.close`.
    Answering,
    AwaitingCloseOk,
    /// Reads no more, and lets what it has received take effect.
    Draining,
    ClosingSession,
    Flushing,
    Ended,
}

impl Phase {
    /// When [`Protocol::time_out`] is due.
    pub fn timeout(self) -> Option<Duration> {
        match self {
            Self::Answering => Some(ANSWER_TIMEOUT),
            Self::AwaitingCloseOk => Some(CLOSE_OK_TIMEOUT),
            Self::Draining | Self::Flushing => Some(FLUSH_TIMEOUT),
            Self::Open | Self::ClosingSession | Self::Ended => None,
        }
    }
}

pub struct Protocol {
    pub channels: Multiplexer,
    remote: SocketAddr,
    phase: Phase,
    /// The `connection.close` that is yet to be sent.
    reason: Option<Exception>,
    /// Whether frames that were on their way when we closed still take effect.
    accepts_late_frames: bool,
    owes_close_ok: bool,
}

impl Protocol {
    pub fn new(channels: Multiplexer, remote: SocketAddr) -> Self {
        Self {
            channels,
            remote,
            phase: Phase::Open,
            reason: None,
            accepts_late_frames: false,
            owes_close_ok: false,
        }
    }

    pub fn phase(&self) -> Phase {
        self.phase
    }

    pub fn wants_input(&self) -> bool {
        match self.phase {
            Phase::Open => self.channels.has_appetite(),
            Phase::AwaitingCloseOk => !self.accepts_late_frames || self.channels.has_appetite(),
            _ => false,
        }
    }

    /// Takes the bytes of one read.
    pub fn receive(&mut self, reader: &mut FrameReader, bytes: &[u8]) {
        let mut arena = BytesMut::new();
        let framing = reader.feed(bytes, |frame, following| {
            if let Err(exception) = self.receive_frame(frame, following, &mut arena) {
                self.fail(exception);
            }
        });
        framing.unwrap_or_else(|exception| self.fail(exception));
    }

    /// The node is stopping. Nothing is the client's fault, so all that it has sent still counts.
    pub fn shut_down(&mut self) {
        if self.phase == Phase::Open {
            self.fail(
                ReplyCode::ConnectionForced
                    .because("broker forced connection closure with reason 'shutdown'"),
            );
            self.accepts_late_frames = true;
        }
    }

    pub fn fail(&mut self, exception: Exception) {
        self.accepts_late_frames = false;
        match self.phase {
            Phase::Open => {
                tracing::info!(remote = %self.remote, reason = ?exception.text, "closing a connection");
                (self.phase, self.reason) = (Phase::Answering, Some(exception));
            }
            // A bare `close-ok` would say that everything before it had taken effect.
            Phase::Draining => self.channels.link.output.close(exception),
            _ => {}
        }
    }

    /// No more will be read.
    pub fn end_input(&mut self) {
        if matches!(self.phase, Phase::Open | Phase::Answering | Phase::AwaitingCloseOk) {
            self.send_close();
            self.phase = Phase::Draining;
        }
    }

    /// The client can neither be heard nor reached.
    pub fn lose(&mut self, cause: impl fmt::Display) {
        tracing::info!(remote = %self.remote, %cause, "lost a connection");
        self.channels.link.output.abandon();
        self.end_input();
    }

    pub fn time_out(&mut self) {
        match self.phase {
            Phase::Answering => self.send_close(),
            Phase::AwaitingCloseOk => self.end_input(),
            // Channels wait while the output is backed up, so a client that never reads would hold them for good.
            Phase::Draining if self.channels.link.is_backed_up() => self.channels.link.output.abandon(),
            Phase::Flushing => self.phase = Phase::Ended,
            _ => {}
        }
    }

    /// Moves on if what the phase was waiting for has happened.
    pub fn proceed(&mut self) {
        match self.phase {
            Phase::Answering if self.channels.is_idle() => self.send_close(),
            Phase::Draining if self.channels.is_idle() => {
                self.channels.link.report_all();
                self.phase = Phase::ClosingSession;
            }
            _ => {}
        }
    }

    pub fn session_closed(&mut self) {
        if self.owes_close_ok {
            self.channels.link.output.close_ok();
        }
        self.phase = Phase::Flushing;
    }

    pub fn flushed(&mut self) {
        self.phase = Phase::Ended;
    }

    fn send_close(&mut self) {
        if let Some(exception) = self.reason.take() {
            self.channels.link.output.close(exception);
            self.phase = Phase::AwaitingCloseOk;
        }
    }

    #[inline]
    fn receive_frame(
        &mut self,
        frame: Frame,
        following: &mut Frames,
        arena: &mut BytesMut,
    ) -> Result<(), Exception> {
        let takes_effect = match self.phase {
            Phase::Open => true,
            Phase::AwaitingCloseOk => self.accepts_late_frames,
            Phase::Answering => false,
            _ => return Ok(()),
        };
        match (frame.channel, frame.kind) {
            (0, FrameKind::Heartbeat) => Ok(()),
            (0, FrameKind::Method) => self.run_method(Method::decode(frame.payload)?),
            (0, _) => Err(ReplyCode::UnexpectedFrame.because("content frame on channel 0")),
            (channel, FrameKind::Heartbeat) => {
                Err(ReplyCode::UnexpectedFrame.because(format!("heartbeat frame on channel {channel}")))
            }
            _ if takes_effect => self.channels.receive(frame, following, arena),
            _ => Ok(()),
        }
    }

    fn run_method(&mut self, Method { id, fields, .. }: Method) -> Result<(), Exception> {
        match fields {
            method!(connection::Close { .. }) => {
                self.owes_close_ok = true;
                self.end_input();
            }
            method!(connection::CloseOk {}) if self.phase == Phase::AwaitingCloseOk => self.end_input(),
            // A password does not expire during a connection, so there is nothing to renew.
            method!(connection::UpdateSecret { .. }) => {
                self.channels.link.output.method(0, method!(connection::UpdateSecretOk {}));
            }
            _ => {
                let exception =
                    ReplyCode::ChannelError.because("unexpected method in connection state running");
                return Err(exception.during(id));
            }
        }
        Ok(())
    }
}
