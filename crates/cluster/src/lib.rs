//! Raft groups on a set of nodes: founding, replication, failure detection, leaders and the clock.
//!
//! A payload goes in through [`Group::propose`] and comes out of every replica's [`Feed`] in one
//! order. What it means, and when to checkpoint, is the caller's business. Everything generic over
//! openraft stays inside this crate.

mod clock;
mod cluster;
mod config;
mod error;
mod feed;
mod founding;
mod group;
mod net;
mod node;
mod raft;
mod threads;

pub use leveret_store::State;

pub use crate::cluster::{Call, Cluster};
pub use crate::config::Config;
pub use crate::error::{StartError, Unreachable};
pub use crate::feed::{Entry, Feed, Position, Replica};
pub use crate::group::{Group, GroupId, Leadership};
pub use crate::net::peer::Contact;

/// A node's stable name, given by `--node-id`.
pub type NodeName = u64;

/// The largest proposal, call or reply, in bytes.
pub const MAX_PAYLOAD: usize = 64 << 20;
