//! Identifiers. None is ever reused, so a stale command cannot reach a newer object.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// The name of a virtual host, queue, exchange, user or policy.
pub type Name = Arc<str>;

/// A node's stable name, as given by `--node-id`.
pub type NodeName = u64;

macro_rules! identifier {
    ($(#[$doc:meta])* $name:ident($inner:ty)) => {
        $(#[$doc])*
        #[derive(Debug, Default, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub struct $name(pub $inner);

        impl fmt::Display for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(formatter)
            }
        }
    };
}

identifier!(QueueId(u64));
identifier!(ExchangeId(u64));
identifier!(ShardId(u16));
identifier!(
    /// One start of one node.
    RunId(u64)
);

/// Where a queue lives.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct QueueAddress {
    pub shard: ShardId,
    pub id: QueueId,
}

/// A consumer, or the `basic.get` calls of one channel on one queue.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ConsumerId {
    pub run: RunId,
    pub number: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ConnectionId {
    pub run: RunId,
    pub number: u64,
}
