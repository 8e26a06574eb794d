//! Group commit: whatever all logs queued during one sync goes into the next.

use std::ops::Range;

use rocksdb::WriteBatch;

use super::record::{Record, entry_bound, purged_key, vote_key};
use crate::GroupKey;
use crate::database::Database;
use crate::error::OrStop;
use crate::worker::{Callback, Job};

/// A batch is a copy of its entries, so a long queue is written in parts.
const BATCH_BYTES: usize = 8 << 20;

pub(super) struct LogWrite {
    pub group: GroupKey,
    pub edit: Edit,
    /// A write that nobody waits for is not synced.
    pub on_durable: Option<Callback>,
}

pub(super) enum Edit {
    Append(Vec<Record>),
    Truncate { from: u64 },
    Purge { entries: Range<u64>, marker: Vec<u8> },
    Vote(Vec<u8>),
}

impl LogWrite {
    fn weight(&self) -> usize {
        match &self.edit {
            Edit::Append(records) => records.iter().map(Record::weight).sum(),
            _ => 0,
        }
    }

    fn add_to(&self, batch: &mut WriteBatch) {
        let bound = |index| entry_bound(self.group, index);
        match &self.edit {
            Edit::Append(records) => {
                for record in records {
                    batch.put(record.key(self.group), &record.payload);
                }
            }
            Edit::Truncate { from } => batch.delete_range(bound(*from), bound(u64::MAX)),
            Edit::Purge { entries, marker } => {
                batch.delete_range(bound(entries.start), bound(entries.end));
                batch.put(purged_key(self.group), marker);
            }
            Edit::Vote(vote) => batch.put(vote_key(self.group), vote),
        }
    }
}

impl Job for LogWrite {
    fn deletes(&self) -> bool {
        matches!(self.edit, Edit::Purge { .. })
    }

    fn run_all(db: &Database, writes: Vec<Self>) {
        let mut unwritten_bytes: usize = writes.iter().map(Self::weight).sum();
        let mut writes = writes.into_iter().peekable();
        while writes.peek().is_some() {
            let mut batch = WriteBatch::with_capacity_bytes(unwritten_bytes.min(BATCH_BYTES) + 256);
            let mut waiting = Vec::new();
            while let Some(write) = writes.next_if(|_| batch.size_in_bytes() < BATCH_BYTES) {
                write.add_to(&mut batch);
                unwritten_bytes -= write.weight();
                waiting.extend(write.on_durable);
            }
            if waiting.is_empty() {
                db.write(batch).or_stop("write its log");
            } else {
                db.write_synced(batch, "write its log");
            }
            waiting.into_iter().for_each(|on_durable| on_durable());
        }
    }
}
