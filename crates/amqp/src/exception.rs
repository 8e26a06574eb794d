//! Why a channel or a connection is closed, and how the broker's errors become reply codes.

use std::fmt;

use amq_protocol::protocol::AMQPClass;
use amq_protocol::types::ShortString;
use leveret_model::error::{Error, ErrorKind};
use leveret_model::field::Malformed;

use crate::wire::{MethodId, method};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ReplyCode {
    ContentTooLarge = 311,
    ConnectionForced = 320,
    AccessRefused = 403,
    NotFound = 404,
    ResourceLocked = 405,
    PreconditionFailed = 406,
    FrameError = 501,
    SyntaxError = 502,
    CommandInvalid = 503,
    ChannelError = 504,
    UnexpectedFrame = 505,
    NotAllowed = 530,
    NotImplemented = 540,
}

impl ReplyCode {
    #[cold]
    pub fn because(self, cause: impl fmt::Display) -> Exception {
        Exception { code: self, text: format!("{} - {cause}", self.name()), method: MethodId::NONE }
    }

    pub fn closes_connection(self) -> bool {
        self == Self::ConnectionForced || self as u16 >= 500
    }

    fn name(self) -> &'static str {
        match self {
            Self::ContentTooLarge => "CONTENT_TOO_LARGE",
            Self::ConnectionForced => "CONNECTION_FORCED",
            Self::AccessRefused => "ACCESS_REFUSED",
            Self::NotFound => "NOT_FOUND",
            Self::ResourceLocked => "RESOURCE_LOCKED",
            Self::PreconditionFailed => "PRECONDITION_FAILED",
            Self::FrameError => "FRAME_ERROR",
            Self::SyntaxError => "SYNTAX_ERROR",
            Self::CommandInvalid => "COMMAND_INVALID",
            Self::ChannelError => "CHANNEL_ERROR",
            Self::UnexpectedFrame => "UNEXPECTED_FRAME",
            Self::NotAllowed => "NOT_ALLOWED",
            Self::NotImplemented => "NOT_IMPLEMENTED",
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Exception {
    pub code: ReplyCode,
    pub text: String,
    /// The method that caused it, if one did.
    pub method: MethodId,
}

impl Exception {
    pub fn during(self, method: MethodId) -> Self {
        Self { method, ..self }
    }

    pub fn channel_close(self) -> AMQPClass {
        let (reply_code, reply_text, MethodId(class_id, method_id)) = self.into_fields();
        method!(channel::Close { reply_code, reply_text, class_id, method_id })
    }

    pub fn connection_close(self) -> AMQPClass {
        let (reply_code, reply_text, MethodId(class_id, method_id)) = self.into_fields();
        method!(connection::Close { reply_code, reply_text, class_id, method_id })
    }

    fn into_fields(self) -> (u16, ShortString, MethodId) {
        (self.code as u16, ShortString::truncated(self.text), self.method)
    }
}

impl From<Error> for Exception {
    fn from(error: Error) -> Self {
        let code = match error.kind() {
            ErrorKind::AccessRefused => ReplyCode::AccessRefused,
            ErrorKind::NotFound => ReplyCode::NotFound,
            ErrorKind::ResourceLocked => ReplyCode::ResourceLocked,
            ErrorKind::PreconditionFailed => ReplyCode::PreconditionFailed,
            ErrorKind::NotAllowed => ReplyCode::NotAllowed,
            ErrorKind::Unavailable => ReplyCode::ConnectionForced,
        };
        code.because(error)
    }
}

impl From<Malformed> for Exception {
    fn from(malformed: Malformed) -> Self {
        ReplyCode::SyntaxError.because(malformed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_text_is_cut_between_characters() {
        let close = ReplyCode::NotFound.because("é".repeat(200)).channel_close();
        let method!(channel::Close { reply_text, .. }) = close else { panic!("not a close: {close:?}") };
        assert_eq!(reply_text.as_str(), format!("NOT_FOUND - {}", "é".repeat(121)));
    }
}
