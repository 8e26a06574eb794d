//! Looking at a queue without changing it.

use serde::{Deserialize, Serialize};

use super::ready::Place;
use super::{Queue, RedriveProgress, SharedMessages};
use crate::ids::ConsumerId;
use crate::message::Message;
use crate::stored::Disk;

/// Totals since the queue was declared. They are replicated, so each node has the whole cluster's.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counters {
    pub published: u64,
    pub delivered: u64,
    pub redelivered: u64,
    pub acknowledged: u64,
    pub dead_lettered: u64,
    pub deduplicated: u64,
}

impl Counters {
    /// Combines each counter with its twin in `other`.
    pub fn zip(self, other: Self, combine: fn(u64, u64) -> u64) -> Self {
        Self {
            published: combine(self.published, other.published),
            delivered: combine(self.delivered, other.delivered),
            redelivered: combine(self.redelivered, other.redelivered),
            acknowledged: combine(self.acknowledged, other.acknowledged),
            dead_lettered: combine(self.dead_lettered, other.dead_lettered),
            deduplicated: combine(self.deduplicated, other.deduplicated),
        }
    }
}

#[derive(Debug, Default, Clone, PartialEq)]
pub struct QueueReport {
    pub ready: u64,
    pub ready_bytes: u64,
    pub unacknowledged: u64,
    /// Waiting out a retry back-off.
    pub delayed: u64,
    pub consumers: u32,
    /// The exclusive or single active consumer.
    pub sole_consumer: Option<ConsumerId>,
    pub counters: Counters,
    pub redrive: Option<RedriveProgress>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Browsed {
    pub place: Place,
    pub message: Message,
    pub redelivered: bool,
}

impl Queue {
    pub fn report(&self) -> QueueReport {
        QueueReport {
            ready: self.ready.len(),
            ready_bytes: self.ready.body_bytes(),
            unacknowledged: self.consumers.values().map(|consumer| consumer.held.len()).sum(),
            delayed: self.waiting.len(),
            consumers: self.subscribed,
            sole_consumer: self.sole,
            counters: self.counters,
            redrive: self.redrive.as_ref().map(|job| job.progress),
        }
    }

    pub fn browse<'a>(
        &'a self,
        disk: &'a Disk,
        shared: &'a SharedMessages,
        from: Place,
    ) -> impl Iterator<Item = Browsed> + 'a {
        let ready = self.ready.iter_from(disk, from);
        ready.map(|(place, queued)| Browsed {
            place,
            redelivered: queued.returns > 0,
            message: shared.read(disk, &queued.content).into_history(),
        })
    }
}
