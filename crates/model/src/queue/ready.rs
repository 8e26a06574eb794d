//! A queue's ready messages: by priority, then in the order they came, and each with its own deadline.

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{Content, Spaces};
use crate::stored::{Checkpoint, Disk, Fifo, Table, Weighed};
use crate::time::Time;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Queued {
    pub content: Content,
    #[serde(with = "crate::time::mostly_never")]
    pub deadline: Time,
    /// How many deliveries of it have come back.
    pub returns: u32,
}

impl Weighed for Queued {
    fn weight(&self) -> usize {
        self.content.footprint()
    }
}

/// Where a ready message stands in its queue.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Place {
    pub priority: u8,
    pub position: u64,
}

impl Place {
    pub const FRONT: Self = Self { priority: u8::MAX, position: 0 };

    pub fn next(self) -> Self {
        Self { position: self.position + 1, ..self }
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct Ready {
    /// Highest priority first.
    lanes: Vec<Lane>,
    /// The priority of each loose message that can expire, by deadline and position.
    deadlines: Table<(Time, u64), u8>,
    len: u64,
    body_bytes: u64,
}

/// Nearly all messages leave from the front, and go in `in_order`, whose deadlines never fall. The few that came
/// back, or will expire ahead of their turn, go in `loose`.
#[derive(Serialize, Deserialize)]
struct Lane {
    priority: u8,
    in_order: Fifo<Queued>,
    #[serde(with = "crate::time::mostly_never")]
    last_deadline: Time,
    loose: Table<u64, Queued>,
}

impl Ready {
    pub fn new(spaces: &mut Spaces) -> Self {
        Self { lanes: Vec::new(), deadlines: Table::new(spaces.next()), len: 0, body_bytes: 0 }
    }

    pub fn len(&self) -> u64 {
        self.len
    }

    pub fn body_bytes(&self) -> u64 {
        self.body_bytes
    }

    /// Adds a message whose position is the highest yet.
    #[inline]
    pub fn push(&mut self, spaces: &mut Spaces, place: Place, queued: Queued) {
        let lane = self.lane(spaces, place.priority);
        if !lane.in_order.is_empty() && queued.deadline < lane.last_deadline {
            return self.insert(spaces, place, queued);
        }
        let body_bytes = queued.content.body_bytes();
        lane.last_deadline = queued.deadline;
        lane.in_order.push(place.position, queued);
        self.len += 1;
        self.body_bytes += body_bytes;
    }

    /// Adds a message at any position.
    pub fn insert(&mut self, spaces: &mut Spaces, place: Place, queued: Queued) {
        self.len += 1;
        self.body_bytes += queued.content.body_bytes();
        if queued.deadline != Time::NEVER {
            self.deadlines.insert((queued.deadline, place.position), place.priority);
        }
        self.lane(spaces, place.priority).loose.insert(place.position, queued);
    }

    #[inline]
    pub fn pop(&mut self, disk: &Disk) -> Option<(Place, Queued)> {
        let place = self.lanes.iter_mut().find_map(|lane| {
            let in_order = lane.in_order.first(disk).map(|(position, _)| position);
            let position = in_order.into_iter().chain(lane.loose.first_key(disk)).min()?;
            Some(Place { priority: lane.priority, position })
        })?;
        Some((place, self.remove(disk, place)?))
    }

    /// Removes a message that is loose, or has only loose ones ahead of it in its lane.
    #[inline]
    pub fn remove(&mut self, disk: &Disk, place: Place) -> Option<Queued> {
        let lane = self.lanes.iter_mut().find(|lane| lane.priority == place.priority)?;
        let queued = if lane.in_order.first(disk).is_some_and(|(first, _)| first == place.position) {
            lane.in_order.pop(disk)?.1
        } else {
            let queued = lane.loose.remove(disk, place.position)?;
            if queued.deadline != Time::NEVER {
                self.deadlines.forget(disk, (queued.deadline, place.position));
            }
            queued
        };
        self.len -= 1;
        self.body_bytes -= queued.content.body_bytes();
        Some(queued)
    }

    /// The message that expires first.
    pub fn next_to_expire(&mut self, disk: &Disk) -> Option<(Time, Place)> {
        let loose = self
            .deadlines
            .first(disk)
            .map(|((deadline, position), priority)| (deadline, position, *priority));
        let in_order = self.lanes.iter_mut().filter_map(|lane| {
            let (position, queued) = lane.in_order.first(disk)?;
            Some((queued.deadline, position, lane.priority))
        });
        let (deadline, position, priority) = in_order.chain(loose).min()?;
        (deadline != Time::NEVER).then_some((deadline, Place { priority, position }))
    }

    /// In the order of delivery.
    pub fn iter_from<'a>(
        &'a self,
        disk: &'a Disk,
        from: Place,
    ) -> impl Iterator<Item = (Place, Queued)> + 'a {
        self.lanes.iter().filter(move |lane| lane.priority <= from.priority).flat_map(move |lane| {
            let start = if lane.priority == from.priority { from.position } else { 0 };
            let merged = lane
                .in_order
                .iter_from(disk, start)
                .merge_by(lane.loose.iter_from(disk, start), |a, b| a.0 < b.0);
            merged.map(|(position, queued)| (Place { priority: lane.priority, position }, queued))
        })
    }

    pub fn discard(self, disk: &mut Disk) {
        self.deadlines.discard(disk);
        for lane in self.lanes {
            lane.in_order.discard(disk);
            lane.loose.discard(disk);
        }
    }

    pub fn save(&mut self, checkpoint: &mut Checkpoint) {
        self.deadlines.save(checkpoint);
        for lane in &mut self.lanes {
            lane.loose.save(checkpoint);
            lane.in_order.save(checkpoint);
        }
    }

    #[inline]
    fn lane(&mut self, spaces: &mut Spaces, priority: u8) -> &mut Lane {
        let index = self.lanes.partition_point(|lane| lane.priority > priority);
        if self.lanes.get(index).is_none_or(|lane| lane.priority != priority) {
            let (in_order, loose) = (Fifo::new(spaces.next()), Table::new(spaces.next()));
            self.lanes.reserve_exact(1);
            self.lanes.insert(index, Lane { priority, in_order, last_deadline: Time::NEVER, loose });
        }
        &mut self.lanes[index]
    }
}
