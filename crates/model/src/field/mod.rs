//! AMQP field tables, with RabbitMQ's type letters. Every type round-trips, in the order sent.

mod raw;
mod table;
mod value;

pub use raw::{Malformed, RawTable};
pub(crate) use raw::{take, take_long, take_short};
pub use table::FieldTable;
pub use value::FieldValue;
