//! Our types, storage and settings, in the shapes that openraft asks for.

pub(crate) mod log;
pub(crate) mod machine;
pub(crate) mod record;
pub(crate) mod snapshot;
#[cfg(test)]
mod suite;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use leveret_store::stop_process;
use openraft::{EmptyNode, SnapshotPolicy};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::NodeName;

openraft::declare_raft_types!(pub(crate) Types: D = Stamped, R = (), NodeId = RaftId, Node = EmptyNode);

pub(crate) type Raft = openraft::Raft<Types, machine::Machine>;
pub(crate) type Metrics = openraft::RaftMetrics<Types>;
pub(crate) type LogEntry = openraft::Entry<LeaderId, openraft::EntryPayload<Stamped, Membership>>;
pub(crate) type LogId = openraft::LogId<LeaderId>;
pub(crate) type LeaderId = openraft::impls::leader_id_adv::LeaderId<u64, RaftId>;
pub(crate) type Vote = openraft::Vote<LeaderId>;
pub(crate) type Membership = openraft::Membership<RaftId, EmptyNode>;
pub(crate) type StoredMembership = openraft::StoredMembership<LeaderId, Membership>;
pub(crate) type Meta = openraft::SnapshotMeta<LeaderId, Membership>;
pub(crate) type Snapshot = openraft::Snapshot<LeaderId, Membership, snapshot::SnapshotData>;

/// A voter is a data directory. A node that has lost its own has also forgotten what it promised,
/// so it comes back as somebody else.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct RaftId {
    pub node: NodeName,
    /// Drawn at random when the directory is created.
    pub directory: u64,
}

impl fmt::Display for RaftId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}/{:x}", self.node, self.directory)
    }
}

/// A proposal, with the time at which its leader took it.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Stamped {
    pub time_micros: u64,
    pub payload: Bytes,
}

impl fmt::Display for Stamped {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} bytes at {}", self.payload.len(), self.time_micros)
    }
}

/// Keeps payloads out of logs.
impl fmt::Debug for Stamped {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// How long a leader counts as alive after a sign of life. Openraft uses the longest election time-out.
pub(crate) const LEASE: Duration = Duration::from_millis(900);

pub(crate) fn config() -> Arc<openraft::Config> {
    let config = openraft::Config {
        heartbeat_interval: 150,
        heartbeat_min_interval: Some(100),
        // These only have to catch a frozen or cut-off leader, so they are long enough for a busy
        // machine. A follower waits for the maximum, as a lease, and then for one time-out more.
        election_timeout_min: 600,
        election_timeout_max: LEASE.as_millis() as u64,
        enable_pre_vote: Some(true),
        // A restarted leader would depose the one that replaced it.
        enable_leader_restore: Some(false),
        // Batches are capped in bytes by the log reader.
        max_payload_entries: 4096,
        // A snapshot of any size may be sent, so the transport looks for stalls instead.
        install_snapshot_timeout: 24 * 60 * 60 * 1000,
        // The state machine decides when to checkpoint, and `group::purge` what to keep.
        snapshot_policy: SnapshotPolicy::Never,
        max_in_snapshot_log_to_keep: u64::MAX,
        ..Default::default()
    };
    Arc::new(config.validate().expect("the Raft settings are consistent"))
}

pub(crate) fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(value).expect("Raft's types have no fallible encoding")
}

/// Decodes what this node has stored itself.
pub(crate) fn decode_stored<T: DeserializeOwned>(bytes: &[u8]) -> T {
    postcard::from_bytes(bytes).unwrap_or_else(|cause| stop_process("decode its Raft state", cause))
}
