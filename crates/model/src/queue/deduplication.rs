//! A queue's memory of the deduplication headers that it has seen.

use serde::{Deserialize, Serialize};

use super::Queue;
use crate::message::Message;
use crate::shard::Step;
use crate::stored::{Checkpoint, Digest, Disk, Table};
use crate::time::{Millis, Time};

/// Forgetting only frees storage, so it may wait and do many at once.
const FORGET_LAG: Millis = Millis(1000);

#[derive(Serialize, Deserialize)]
pub(super) struct Deduplication {
    until: Table<Digest, Time>,
    by_time: Table<(Time, Digest), ()>,
}

pub(super) struct Duplicate;

impl Queue {
    /// The key to remember once the message is in, if it has one.
    #[inline]
    pub(super) fn first_sight(
        &mut self,
        step: &Step,
        message: &Message,
    ) -> Result<Option<Digest>, Duplicate> {
        let header = self.settings.deduplication.and_then(|_| message.deduplication_header());
        let Some(key) = header.map(|header| Digest::of(&[&header])) else { return Ok(None) };
        let Some(memory) = &mut self.deduplication else { return Ok(Some(key)) };
        match memory.until.get(step.disk, key) {
            Some(until) if until > step.now => {
                self.counters.deduplicated += 1;
                return Err(Duplicate);
            }
            Some(until) => memory.forget(step.disk, until, key),
            None => {}
        }
        Ok(Some(key))
    }

    #[inline]
    pub(super) fn remember(&mut self, step: &Step, key: Option<Digest>) {
        let Some(key) = key else { return };
        let until = step.now.deadline(self.settings.deduplication);
        let memory = self.deduplication.get_or_insert_with(|| {
            Box::new(Deduplication {
                until: Table::new(self.spaces.next()),
                by_time: Table::new(self.spaces.next()),
            })
        });
        memory.until.insert(key, until);
        memory.by_time.insert((until, key), ());
        step.disk.grow(256);
        self.wake_by(until.after(FORGET_LAG));
    }
}

impl Deduplication {
    /// Returns when to do so again.
    pub fn forget_old(&mut self, step: &mut Step) -> Time {
        while let Some((until, key)) = self.by_time.first_key(step.disk) {
            if until > step.now {
                return until.after(FORGET_LAG);
            }
            if step.is_spent() {
                return step.now;
            }
            step.spend(256);
            self.forget(step.disk, until, key);
        }
        Time::NEVER
    }

    fn forget(&mut self, disk: &Disk, until: Time, key: Digest) {
        self.until.forget(disk, key);
        self.by_time.forget(disk, (until, key));
    }

    pub fn discard(self, disk: &mut Disk) {
        self.until.discard(disk);
        self.by_time.discard(disk);
    }

    pub fn save(&mut self, checkpoint: &mut Checkpoint) {
        self.by_time.save(checkpoint);
        self.until.save(checkpoint);
    }
}
