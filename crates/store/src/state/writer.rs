//! The writes that move a group's head. One thread runs them, so they never interleave.

use std::ops::Range;
use std::sync::atomic::Ordering::SeqCst;

use leveret_kv::Change;
use rocksdb::WriteBatch;

use super::generation::{QueuedWrite, State};
use super::keys::{Prefix, head_key};
use super::{Checkpoints, sync};
use crate::database::Database;
use crate::error::OrStop;
use crate::worker::{Callback, Job};

pub(super) enum StateWrite {
    Checkpoint {
        write: QueuedWrite,
        position: Vec<u8>,
        changes: Vec<Change>,
        on_written: Callback,
    },
    Install {
        checkpoints: Checkpoints,
        state: State,
        position: Vec<u8>,
    },
    Discard(Range<Vec<u8>>),
    /// Reports that the writes before it are done.
    Notify(Callback),
}

impl Job for StateWrite {
    fn deletes(&self) -> bool {
        match self {
            Self::Checkpoint { changes, .. } => changes.iter().any(|one| !matches!(one, Change::Put { .. })),
            Self::Install { .. } | Self::Notify(_) => false,
            Self::Discard(_) => true,
        }
    }

    /// RocksDB weighs a deleted range by its keys, and overlooks the blobs behind them.
    fn ranges_to_compact(&self) -> Vec<Range<Vec<u8>>> {
        match self {
            Self::Checkpoint { write, changes, .. } => {
                let State(generation) = &write.0;
                let range = |change: &Change| match change {
                    Change::DeleteRange { from, to } if from < to => {
                        Some(generation.prefix.key(from)..generation.prefix.key(to))
                    }
                    _ => None,
                };
                changes.iter().filter_map(range).collect()
            }
            Self::Discard(keys) => vec![keys.clone()],
            Self::Install { .. } | Self::Notify(_) => Vec::new(),
        }
    }

    fn run_all(db: &Database, writes: Vec<Self>) {
        writes.into_iter().for_each(|write| write.run(db));
    }
}

impl StateWrite {
    fn run(self, db: &Database) {
        match self {
            Self::Checkpoint { write, position, changes, on_written } => {
                let State(generation) = &write.0;
                let mut batch = batch_of(generation.prefix, changes);
                // A replaced generation gets the changes for its readers' sake, but not the head.
                if generation.current.load(SeqCst) {
                    batch.put(head_key(generation.prefix.group), generation.prefix.head(&position));
                }
                db.write(batch).or_stop("write a checkpoint");
                drop(write);
                on_written();
            }
            Self::Install { checkpoints, state, position } => {
                let prefix = state.0.prefix;
                db.put(head_key(prefix.group), prefix.head(&position)).or_stop("install a snapshot");
                sync(db);
                checkpoints.make_current(state);
            }
            Self::Notify(on_done) => on_done(),
            Self::Discard(keys) => {
                let mut batch = WriteBatch::default();
                batch.delete_range(keys.start, keys.end);
                db.write(batch).or_stop("delete an old snapshot");
            }
        }
    }
}

fn batch_of(prefix: Prefix, changes: Vec<Change>) -> WriteBatch {
    const OVERHEAD_BYTES: usize = 32;
    let size = |change: &Change| match change {
        Change::Put { key, value } => OVERHEAD_BYTES + key.len() + value.len(),
        Change::Delete { key } => OVERHEAD_BYTES + key.len(),
        Change::DeleteRange { from, to } => OVERHEAD_BYTES + from.len() + to.len(),
    };
    let mut batch = WriteBatch::with_capacity_bytes(changes.iter().map(size).sum::<usize>() + 1024);
    for change in changes {
        match change {
            Change::Put { key, value } => batch.put(prefix.key(&key), value),
            Change::Delete { key } => batch.delete(prefix.key(&key)),
            // RocksDB refuses a reversed range, and every write after it.
            Change::DeleteRange { from, to } if from >= to => {}
            Change::DeleteRange { from, to } => batch.delete_range(prefix.key(&from), prefix.key(&to)),
        }
    }
    batch
}
