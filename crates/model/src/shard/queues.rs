//! A shard's queues: their wake-ups, their ends, and which of them the next checkpoint must write.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::Step;
use super::graves::Graves;
use super::wakeups::{Sleeper, Wakeups};
use crate::codec::{decode_stored, encode};
use crate::ids::{Name, QueueId};
use crate::queue::{Life, Queue};
use crate::stored::{Checkpoint, Disk, Owner, Space};
use crate::time::Time;

const RECORDS: Space = Space::new(Owner::QueueRecord, 0, 0);

/// A queue that the shard has ended, and that the catalog has yet to forget.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Departed {
    pub vhost: Name,
    pub name: Name,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Queues {
    pub departed: BTreeMap<QueueId, Departed>,
    /// Ids rise, so a queue above this one is not gone but yet to come.
    pub newest: QueueId,
    pub graves: Graves,
    /// Each has its own record.
    #[serde(skip)]
    pub by_id: BTreeMap<QueueId, Box<Queue>>,
    #[serde(skip)]
    changed: BTreeSet<QueueId>,
    /// Those that the last checkpoint let keep a cache.
    #[serde(skip)]
    warm: BTreeSet<QueueId>,
}

impl Queues {
    pub fn load(&mut self, disk: &Disk) {
        let records = disk.entries(RECORDS, Some(0u64));
        self.by_id = records.map(|(id, record)| (QueueId(id), decode_stored(&record))).collect();
    }

    pub fn open(&self, id: QueueId) -> Option<&Queue> {
        self.by_id.get(&id).map(Box::as_ref).filter(|queue| queue.life == Life::Open)
    }

    pub fn create(&mut self, step: &Step, wakeups: &mut Wakeups, queue: Queue) {
        let id = queue.id();
        if id <= self.newest {
            return;
        }
        self.newest = id;
        step.disk.grow(size_of::<Queue>());
        wakeups.set(Sleeper::Queue(id), Time::NEVER, queue.due);
        self.changed.insert(id);
        self.by_id.insert(id, Box::new(queue));
    }

    /// Runs `change` on a queue that clients can see, then whatever follows from it.
    #[inline]
    pub fn change<R>(
        &mut self,
        step: &mut Step,
        wakeups: &mut Wakeups,
        id: QueueId,
        change: impl FnOnce(&mut Queue, &mut Step) -> R,
    ) -> Option<R> {
        self.visit(step, wakeups, id, |queue, step| (queue.life == Life::Open).then(|| change(queue, step)))?
    }

    /// Like `change`, but for a queue that is still emptying too.
    #[inline]
    pub fn visit<R>(
        &mut self,
        step: &mut Step,
        wakeups: &mut Wakeups,
        id: QueueId,
        change: impl FnOnce(&mut Queue, &mut Step) -> R,
    ) -> Option<R> {
        let queue = self.by_id.get_mut(&id)?;
        let (was_open, old_due) = (queue.life == Life::Open, queue.due);
        let result = change(queue, step);
        queue.flow(step);
        self.changed.insert(id);

        if was_open && queue.life != Life::Open {
            self.graves.add(step, id, std::mem::take(&mut queue.accepted));
            self.departed.insert(id, Departed { vhost: queue.vhost.clone(), name: queue.name.clone() });
        }
        let is_over = queue.life == Life::Over;
        wakeups.set(Sleeper::Queue(id), old_due, if is_over { Time::NEVER } else { queue.due });
        if is_over && let Some(queue) = self.by_id.remove(&id) {
            self.changed.remove(&id);
            step.disk.delete(RECORDS, id.0);
            queue.discard(step);
        }
        Some(result)
    }

    pub fn save(&mut self, checkpoint: &mut Checkpoint) {
        let changed = std::mem::take(&mut self.changed);
        for id in &changed {
            let queue = self.by_id.get_mut(id).expect("an ended queue leaves the changed set");
            queue.save(checkpoint);
            checkpoint.put(RECORDS, id.0, encode(queue));
        }
        // What has lain idle since the last checkpoint gives up its cache.
        checkpoint.allowance = 0;
        self.graves.save(checkpoint);
        for id in self.warm.difference(&changed) {
            if let Some(queue) = self.by_id.get_mut(id) {
                queue.save(checkpoint);
            }
        }
        self.warm = changed;
    }
}
