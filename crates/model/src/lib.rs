pub mod codec;
pub mod error;
pub mod field;
pub mod ids;
pub mod message;
pub mod routing;
pub mod storage;
pub mod time;
