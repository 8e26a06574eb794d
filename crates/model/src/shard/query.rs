//! Reading a shard. Nothing here changes what it will do.

use std::collections::BTreeMap;
use std::ops::RangeBounds;

use super::{Command, Departed, Effects, LaneId, Move, Outcome, Parcel, Scheduled, Shard};
use crate::ids::{ConsumerId, ExchangeId, QueueId};
use crate::message::ParkReason;
use crate::queue::{Browsed, Life, Place, QueueReport};
use crate::runs::Runs;
use crate::time::Time;

#[derive(Debug, Default, Clone, PartialEq)]
pub struct OutboxReport {
    /// Moves and parcels that have not arrived yet.
    pub waiting: u64,
    /// How many messages have ever been parked from here.
    pub parked: BTreeMap<ParkReason, u64>,
}

impl Shard {
    /// When the leader must propose an entry, if nobody else has.
    pub fn next_due(&self) -> Time {
        if self.common.shared.has_trash() { self.common.now } else { self.parts.wakeups.next_due() }
    }

    /// How many of the catalog's changes it has applied.
    pub fn changes_applied(&self) -> u64 {
        self.parts.changes
    }

    pub fn runs(&self) -> &Runs<Outcome> {
        &self.parts.runs
    }

    pub fn departed(&self) -> &BTreeMap<QueueId, Departed> {
        &self.parts.queues.departed
    }

    /// The deliveries that a run may have missed while its replica installed a snapshot.
    pub fn redeliver(&self, queue: QueueId, effects: &mut Effects) {
        if let Some((queue, run)) = self.parts.queues.open(queue).zip(effects.run) {
            queue.redeliver(&self.disk, &self.common.shared, run, effects);
        }
    }

    /// Whether nothing depends on how soon the command is applied.
    pub fn can_wait(&self, command: &Command) -> bool {
        match command {
            Command::Queue(id, command) => {
                self.parts.queues.open(*id).is_some_and(|queue| queue.can_wait(command))
            }
            Command::Delivered { lane, full: false, .. } => self.has_sent(*lane, self.common.outbox.awaited),
            _ => false,
        }
    }

    pub fn has_queue(&self, queue: QueueId) -> bool {
        self.parts.queues.open(queue).is_some()
    }

    /// Whether the queue has dropped a consumer that it once had. One that went with its run does not count: its
    /// client must see the connection close and come back, and not a cancel, which says that the queue has gone.
    pub fn has_cancelled(&self, queue: QueueId, consumer: ConsumerId) -> bool {
        self.parts.runs.is_live(consumer.run)
            && !self.parts.queues.open(queue).is_some_and(|queue| queue.has_consumer(consumer))
    }

    pub fn report(&self, queue: QueueId) -> Option<QueueReport> {
        self.parts.queues.open(queue).map(|queue| queue.report())
    }

    pub fn reports(&self) -> impl Iterator<Item = (QueueId, QueueReport)> {
        let open = self.parts.queues.by_id.iter().filter(|(_, queue)| queue.life == Life::Open);
        open.map(|(id, queue)| (*id, queue.report()))
    }

    pub fn browse(&self, queue: QueueId, from: Place) -> impl Iterator<Item = Browsed> {
        self.parts
            .queues
            .open(queue)
            .into_iter()
            .flat_map(move |queue| queue.browse(&self.disk, &self.common.shared, from))
    }

    /// What the `wanted` exchanges hold, in order of due time and number.
    pub fn scheduled(
        &self,
        from: (Time, u64),
        wanted: impl Fn(ExchangeId) -> bool,
    ) -> impl Iterator<Item = Scheduled> {
        self.parts.schedule.iter_from(&self.disk, self.id, from, wanted)
    }

    pub fn find_scheduled(&self, vhost: &str, id: &str) -> Option<Scheduled> {
        self.parts.schedule.find(&self.disk, self.id, vhost, id)
    }

    pub fn held_counts(&self) -> impl Iterator<Item = (ExchangeId, u64)> {
        self.parts.schedule.counts()
    }

    pub fn unrouted(&self) -> impl Iterator<Item = (u64, Move)> {
        self.common.outbox.unrouted.iter_from(&self.disk, 0)
    }

    pub fn has_unrouted(&self) -> bool {
        !self.common.outbox.unrouted.is_empty()
    }

    /// The lanes that have parcels.
    pub fn lanes(&self, range: impl RangeBounds<LaneId>) -> impl Iterator<Item = LaneId> {
        self.common.outbox.lanes.range(range).map(|(id, _)| *id)
    }

    pub fn has_lane(&self, lane: LaneId) -> bool {
        self.common.outbox.lanes.contains_key(&lane)
    }

    /// Whether the lane's target was last found full.
    pub fn is_lane_full(&self, lane: LaneId) -> bool {
        self.common.outbox.lanes.get(&lane).is_some_and(|lane| lane.full)
    }

    pub fn parcels(&self, lane: LaneId, from: u64) -> impl Iterator<Item = (u64, Parcel)> {
        self.common
            .outbox
            .lanes
            .get(&lane)
            .into_iter()
            .flat_map(move |lane| lane.parcels.iter_from(&self.disk, from))
    }

    /// The number that the next parcel will get.
    pub fn next_parcel(&self) -> u64 {
        self.common.outbox.next_parcel
    }

    /// Whether the parcels below `next` have all arrived, but for those whose target is full.
    pub fn has_delivered(&self, next: u64) -> bool {
        self.lanes(..).all(|lane| self.is_lane_full(lane) || self.has_sent(lane, next))
    }

    fn has_sent(&self, lane: LaneId, next: u64) -> bool {
        self.parcels(lane, 0).next().is_none_or(|(first, _)| first >= next)
    }

    pub fn outbox_report(&self) -> OutboxReport {
        let parcels: u64 = self.common.outbox.lanes.values().map(|lane| lane.parcels.len()).sum();
        OutboxReport {
            waiting: self.common.outbox.unrouted.len() + parcels,
            parked: self.common.outbox.parked.clone(),
        }
    }
}
