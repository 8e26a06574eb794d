//! A node's data directory: the Raft log and the last checkpoint of every group, in RocksDB.
//!
//! Logs and checkpoints live in separate databases, so that neither a checkpoint nor the compaction
//! that follows it delays the fsync which a confirm waits for. Votes, positions and payloads are
//! opaque here. Once the store is open, a failed read or write stops the process.

#[cfg(shared_rocksdb)]
mod checksum;
mod database;
mod directory;
mod error;
mod log;
mod options;
mod state;
mod worker;

use std::path::Path;
use std::sync::Arc;

pub use crate::directory::FORMAT_VERSION;
pub use crate::error::{OpenError, stop_process};
pub use crate::log::{Kind, Log, Record};
pub use crate::state::{Checkpoints, Export, Pair, Staged, State};

use crate::directory::Directory;
use crate::log::LogDatabase;
use crate::state::StateDatabase;

/// The number under which a Raft group keeps its data.
pub type GroupKey = u32;

pub struct Store {
    logs: LogDatabase,
    states: StateDatabase,
}

impl Store {
    /// Opens a data directory, and creates it if need be.
    pub fn open(path: &Path) -> Result<Self, OpenError> {
        let directory = Arc::new(Directory::lock(path)?);
        let logs = LogDatabase::new(directory.open_database("log", options::for_logs())?);
        let states = StateDatabase::new(directory.open_database("state", options::for_state())?);
        directory.mark_complete()?;
        Ok(Self { logs, states })
    }

    /// Says whose directory this is. It is stored with the votes, so that neither outlives the other.
    pub fn identity(&self) -> Option<Vec<u8>> {
        self.logs.identity()
    }

    /// Durable on return.
    pub fn set_identity(&self, identity: &[u8]) {
        self.logs.set_identity(identity);
    }

    /// Opens a group's log. Call it once for each group, and clone the result.
    pub fn log(&self, group: GroupKey) -> Log {
        self.logs.open(group)
    }

    /// Opens a group's checkpoints. Call it once for each group, and clone the result.
    pub fn checkpoints(&self, group: GroupKey) -> Checkpoints {
        self.states.open(group)
    }

    /// Finishes the queued writes and joins every thread. Later writes are dropped; reads still work.
    pub fn close(&self) {
        self.logs.close();
        self.states.close();
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        self.close();
    }
}
