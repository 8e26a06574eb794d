//! What a replica's state machine is told.

use std::fmt;
use std::sync::Arc;

use bytes::Bytes;
use leveret_store::State;
use openraft::SnapshotMeta;
use serde::{Deserialize, Serialize};
use tokio::sync::{mpsc, oneshot};

use crate::Group;
use crate::raft::{LogId, Meta, StoredMembership};

pub struct Replica {
    pub group: Group,
    pub feed: mpsc::Receiver<Feed>,
}

/// Answer `done` once the item has been applied. A replica that drops it is fed no more.
pub enum Feed {
    /// Comes first, and again after each snapshot install: drop all state and load it from `state`.
    Load { state: State, position: Position, done: oneshot::Sender<()> },
    /// Committed proposals, in order: a few MiB of them, or one, or none. `position` is that of the
    /// last log entry covered, which need not be a proposal.
    Apply { entries: Vec<Entry>, position: Position, done: oneshot::Sender<()> },
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Entry {
    pub index: u64,
    /// Since the epoch. It never falls from one entry of a group to the next.
    pub time_micros: u64,
    pub payload: Bytes,
}

/// A place in a group's log, with all that is needed to resume from there.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Position {
    pub(crate) log_id: Option<LogId>,
    pub(crate) membership: Arc<StoredMembership>,
    pub(crate) time_micros: u64,
}

impl Position {
    /// Zero before anything is applied. No proposal has that index.
    pub fn index(&self) -> u64 {
        self.log_id.map_or(0, |log_id| log_id.index)
    }

    pub(crate) fn meta(&self) -> Meta {
        SnapshotMeta { last_log_id: self.log_id, last_membership: (*self.membership).clone() }
    }
}

impl fmt::Debug for Position {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_tuple("Position").field(&self.index()).finish()
    }
}
