//! Bytes in and bytes out. The frames that carry messages are handled in place; `amq-protocol` does the rest.

mod content;
mod encode;
mod frame;
mod methods;
mod output;

pub use content::{Acknowledgement, ContentHeader, Publish};
pub use encode::{Envelope, put_method};
pub use frame::{FRAME_OVERHEAD, Frame, FrameKind, FrameReader, Frames};
pub(crate) use methods::method;
pub use methods::{Method, MethodId, classes};
pub use output::Output;

#[cfg(test)]
pub use encode::{put_body, put_header};
