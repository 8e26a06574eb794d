//! Every move inside the broker passes through here, and so happens exactly once.
//!
//! Bindings live in another group, so a move first waits unrouted. The leader routes it and commits the result,
//! which turns it into a numbered parcel in one lane for each target. A target takes each number once, and only
//! then does the lane let go. A full target holds up its own lane and no other.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::command::Destinations;
use super::schedule::{Hold, Named};
use super::step::Effects;
use crate::ids::{ExchangeId, Name, QueueAddress, QueueId, ShardId};
use crate::message::{Message, ParkReason};
use crate::stored::{Checkpoint, Disk, Fifo, Owner, Space, Weighed};
use crate::time::Time;

const STRAND_BYTES: usize = 1 << 20;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Move {
    pub vhost: Name,
    pub message: Message,
    pub route: Route,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Route {
    /// Through the message's exchange, from the queue where it died.
    DeadLetter {
        queue: Name,
    },
    /// Through the exchange that held it.
    Release {
        exchange: ExchangeId,
        name: Name,
    },
    /// Through the message's exchange, for a second try after it was parked.
    Again {
        queue: Option<Name>,
    },
    /// Straight to a queue.
    Queue {
        name: Name,
    },
    Park {
        reason: ParkReason,
        queue: Option<Name>,
    },
}

impl Route {
    /// The queue to name if the message is parked.
    fn queue(&self) -> Option<&str> {
        match self {
            Self::DeadLetter { queue } | Self::Queue { name: queue } => Some(queue),
            Self::Again { queue } | Self::Park { queue, .. } => queue.as_deref(),
            Self::Release { .. } => None,
        }
    }
}

/// A queue, or with no queue, the shard's schedule.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct LaneId {
    pub shard: ShardId,
    pub queue: Option<QueueId>,
}

impl From<QueueAddress> for LaneId {
    fn from(address: QueueAddress) -> Self {
        Self { shard: address.shard, queue: Some(address.id) }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Destination {
    pub lane: LaneId,
    pub action: Action,
}

/// What a target does with a message.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Action {
    /// Enqueue it, unless it is a duplicate.
    Publish,
    /// Enqueue it whatever its deduplication header says: it has been through that once.
    Forward,
    Park(ParkReason),
    Hold(Box<Hold>),
    Unschedule(Box<Named>),
}

impl Action {
    pub(super) fn weight(&self) -> usize {
        match self {
            Self::Hold(hold) => hold.weight(),
            Self::Unschedule(named) => named.weight(),
            _ => 0,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Parcel {
    pub message: Message,
    pub action: Action,
}

impl Parcel {
    pub fn weight(&self) -> usize {
        self.message.weight() + self.action.weight()
    }
}

impl Weighed for Parcel {
    fn weight(&self) -> usize {
        self.weight()
    }
}

impl Weighed for Move {
    fn weight(&self) -> usize {
        self.message.weight()
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Outbox {
    pub(super) unrouted: Fifo<Move>,
    next_move: u64,
    pub(super) lanes: BTreeMap<LaneId, Lane>,
    /// One sequence serves all lanes, so an empty lane can be forgotten.
    pub(super) next_parcel: u64,
    /// A transaction waits for the parcels below this number.
    pub(super) awaited: u64,
    pub(super) parked: BTreeMap<ParkReason, u64>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Lane {
    pub parcels: Fifo<Parcel>,
    vhost: Name,
    pub full: bool,
}

impl Default for Outbox {
    fn default() -> Self {
        let unrouted = Fifo::new(Space::new(Owner::Unrouted, 0, 0));
        Self {
            unrouted,
            next_move: 0,
            lanes: BTreeMap::new(),
            next_parcel: 0,
            awaited: 0,
            parked: BTreeMap::new(),
        }
    }
}

impl Outbox {
    pub fn push(&mut self, item: Move) {
        self.unrouted.push(self.next_move, item);
        self.next_move += 1;
    }

    /// Two leaders may route the same move. The first to commit decides.
    pub fn route(
        &mut self,
        disk: &Disk,
        effects: &mut Effects,
        now: Time,
        first: u64,
        routes: Vec<Destinations>,
    ) {
        for (number, destinations) in (first..=u64::MAX).zip(routes) {
            if number == self.unrouted.head()
                && let Some((_, Move { vhost, mut message, route })) = self.unrouted.pop(disk)
            {
                if let [Destination { action: Action::Park(reason), .. }] = destinations[..] {
                    message = message.parked(reason, route.queue(), now);
                    *self.parked.entry(reason).or_default() += 1;
                    effects.parked.push((vhost.clone(), reason));
                }
                disk.shrink(message.weight());
                self.dispatch(disk, &vhost, &message, destinations);
            }
        }
    }

    pub fn dispatch(&mut self, disk: &Disk, vhost: &Name, message: &Message, destinations: Destinations) {
        for Destination { lane, action } in destinations {
            let space = match lane.queue {
                Some(queue) => Space::new(Owner::QueueLane, queue.0, lane.shard.0.into()),
                None => Space::new(Owner::ScheduleLane, lane.shard.0.into(), 0),
            };
            let lane = self.lanes.entry(lane).or_insert_with(|| Lane {
                parcels: Fifo::new(space),
                vhost: vhost.clone(),
                full: false,
            });
            disk.grow(message.weight());
            lane.parcels.push(self.next_parcel, Parcel { message: message.clone(), action });
            self.next_parcel += 1;
        }
    }

    pub fn delivered(&mut self, disk: &mut Disk, id: LaneId, next: u64, full: bool) {
        let Some(lane) = self.lanes.get_mut(&id) else { return };
        lane.full = full;
        while lane.parcels.first(disk).is_some_and(|(number, _)| number < next) {
            lane.parcels.pop(disk).inspect(|(_, parcel)| disk.shrink(parcel.message.weight()));
        }
        if lane.parcels.is_empty()
            && let Some(lane) = self.lanes.remove(&id)
        {
            lane.parcels.discard(disk);
        }
    }

    /// Parks a batch of the parcels that a queue will never take. Routing them again could give the other targets of
    /// their moves a second copy.
    pub fn strand(&mut self, disk: &mut Disk, id: LaneId, next: u64) {
        self.delivered(disk, id, next, false);
        let mut weight = 0;
        while weight < STRAND_BYTES
            && let Some(lane) = self.lanes.get_mut(&id)
            && let Some((_, Parcel { message, .. })) = lane.parcels.pop(disk)
        {
            weight += message.weight();
            let item = Move {
                vhost: lane.vhost.clone(),
                message,
                route: Route::Park { reason: ParkReason::NoQueue, queue: None },
            };
            self.push(item);
        }
        self.delivered(disk, id, next, false);
    }

    pub fn save(&mut self, checkpoint: &mut Checkpoint) {
        self.lanes.values_mut().for_each(|lane| lane.parcels.save(checkpoint));
        self.unrouted.save(checkpoint);
    }
}
