//! Leveret's rules, as deterministic state machines: messages, routing, the catalog, and the shards that hold
//! queues, the schedule and the outbox.
//!
//! Everything here takes an input and a time, and returns effects. It knows no socket, clock, actor or database.

pub mod catalog;
pub mod codec;
pub mod error;
pub mod field;
pub mod ids;
pub mod message;
pub mod queue;
pub mod routing;
pub mod runs;
pub mod shard;
mod stored;
pub mod time;
