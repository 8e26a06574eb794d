//! A running node: the actors around the state machines, and the one API that front doors call.
//!
//! The rules are in `leveret_model` and replication is in `leveret_cluster`. This crate proposes, forwards and
//! delivers, and knows no wire format.

mod broker;
mod calls;
mod catalog_actor;
mod changes;
mod connections;
mod credit;
mod exchange_actor;
mod management;
mod node;
mod queue_actor;
mod replica;
mod replies;
mod router;
mod runs;
mod session;
mod shard;

pub use broker::{Broker, Login};
pub use connections::{ChannelReport, ConnectionReport, ConsumerReport, Event, Peer};
pub use leveret_model::catalog::{ExchangeOptions, QueueOptions};
pub use leveret_model::error::{Error, ErrorKind, ResourceKind};
pub use leveret_model::ids::{ConsumerId, Name};
pub use leveret_model::queue::{Delivery, Mark, Settlement};
pub use leveret_model::routing::Binding;
pub use management::{Figures, NodeReport, NodeStatus, QueueStats, Totals};
pub use session::{
    ConsumeOptions, HeldCursor, HeldFilter, Page, Published, QueueStatus, Receipt, Session, Settle, Verdict,
};
