//! What queues that have ended had taken from other shards' outboxes. With it, a source parks exactly the parcels
//! that never arrived.

use serde::{Deserialize, Serialize};

use super::Step;
use crate::ids::{QueueId, ShardId};
use crate::stored::{Checkpoint, Disk, Owner, Space, Table};
use crate::time::{Millis, Time};

/// A source asks within moments, unless its shard is down. After this, it may park a copy of what did arrive.
const KEPT_FOR: Millis = Millis(7 * 24 * 60 * 60 * 1000);

/// For each source shard, the number after the last parcel taken from it.
pub(crate) type Taken = Vec<(ShardId, u64)>;

#[derive(Serialize, Deserialize)]
pub(super) struct Graves(Table<u64, (Time, Taken)>);

impl Default for Graves {
    fn default() -> Self {
        Self(Table::new(Space::new(Owner::Graves, 0, 0)))
    }
}

impl Graves {
    pub fn add(&mut self, step: &Step, queue: QueueId, taken: Taken) {
        if taken.is_empty() {
            return;
        }
        // Removing up to two for each that is added keeps the table small without a timer.
        for _ in 0..2 {
            if self.0.first(step.disk).is_some_and(|(_, (since, _))| since.after(KEPT_FOR) < step.now) {
                self.0.pop_first(step.disk);
            }
        }
        self.0.insert(queue.0, (step.now, taken));
    }

    pub fn taken(&self, disk: &Disk, queue: QueueId, source: ShardId) -> u64 {
        let (_, taken) = self.0.get(disk, queue.0).unwrap_or_default();
        taken.iter().find(|(shard, _)| *shard == source).map_or(0, |(_, next)| *next)
    }

    pub fn save(&mut self, checkpoint: &mut Checkpoint) {
        self.0.save(checkpoint);
    }
}
