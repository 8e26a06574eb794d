//! Messages held for later delivery: by exchange, in due order, and by schedule id.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::outbox::{Action, Destination, LaneId, Parcel, Route};
use super::schedule_id::{Slot, digest, shard_of_id};
use super::wakeups::{Sleeper, Wakeups};
use super::{Outcome, Step};
use crate::ids::{ExchangeId, Name, ShardId};
use crate::message::{Message, ParkReason};
use crate::stored::{Checkpoint, Digest, Disk, Owner, Space, Table};
use crate::time::{Millis, Time};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Hold {
    pub vhost: Name,
    pub exchange: ExchangeId,
    pub exchange_name: Name,
    pub until: Until,
    /// It replaces the message that has this id.
    pub id: Option<Named>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Until {
    After(Millis),
    At(Time),
}

/// A held message as a user names it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Named {
    pub vhost: Name,
    pub id: Name,
    /// The exchanges whose messages the user may change, in order. `None`: all.
    pub writable: Option<std::sync::Arc<[ExchangeId]>>,
}

impl Hold {
    pub fn into_destination(self, shards: u16) -> Destination {
        // One exchange's unnamed messages share a shard, so those with equal delays keep their order.
        let by_exchange = || ShardId((self.exchange.0 % u64::from(shards)) as u16);
        let shard = self.id.as_ref().map_or_else(by_exchange, |named| named.shard(shards));
        Destination { lane: LaneId { shard, queue: None }, action: Action::Hold(Box::new(self)) }
    }

    pub(super) fn weight(&self) -> usize {
        32 + self.vhost.len() + self.exchange_name.len() + self.id.as_ref().map_or(0, Named::weight)
    }
}

impl Named {
    pub fn shard(&self, shards: u16) -> ShardId {
        shard_of_id(&self.vhost, &self.id, shards)
    }

    pub fn into_cancellation(self, shards: u16) -> Destination {
        Destination {
            lane: LaneId { shard: self.shard(shards), queue: None },
            action: Action::Unschedule(Box::new(self)),
        }
    }

    pub(super) fn weight(&self) -> usize {
        self.vhost.len() + self.id.len() + self.writable.as_ref().map_or(0, |exchanges| exchanges.len() * 8)
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct Scheduled {
    pub id: Name,
    pub slot: Slot,
    pub exchange: Name,
    pub message: Message,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Schedule {
    holders: BTreeMap<ExchangeId, Holder>,
    ids: Table<Digest, Slot>,
    next_number: u64,
    /// For each source shard, the number after the last parcel taken from it.
    accepted: BTreeMap<ShardId, u64>,
}

#[derive(Serialize, Deserialize)]
struct Holder {
    vhost: Name,
    name: Name,
    held: Table<(Time, u64), Held>,
    /// Nothing falls due before this.
    due: Time,
    state: HolderState,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
enum HolderState {
    Open,
    Dropping,
    Parking,
}

#[derive(Clone, Serialize, Deserialize)]
struct Held {
    message: Message,
    id: Option<Name>,
}

impl Default for Schedule {
    fn default() -> Self {
        let ids = Table::new(Space::new(Owner::ScheduleIds, 0, 0));
        Self { holders: BTreeMap::new(), ids, next_number: 0, accepted: BTreeMap::new() }
    }
}

impl Schedule {
    pub fn hold(
        &mut self,
        step: &mut Step,
        wakeups: &mut Wakeups,
        hold: Hold,
        message: Message,
    ) -> Option<Outcome> {
        if let Some(Err(forbidden @ Outcome::Forbidden(_))) =
            hold.id.as_ref().map(|id| self.remove(step.disk, id))
        {
            return Some(forbidden);
        }
        self.holders.entry(hold.exchange).or_insert_with(|| Holder {
            vhost: hold.vhost,
            name: hold.exchange_name,
            held: Table::new(Space::new(Owner::Holder, hold.exchange.0, 0)),
            due: Time::NEVER,
            state: HolderState::Open,
        });
        let due = match hold.until {
            Until::After(delay) => step.now.after(delay),
            Until::At(time) => time,
        };
        self.put(step, wakeups, hold.exchange, due, Held { message, id: hold.id.map(|named| named.id) });
        None
    }

    pub fn cancel(&mut self, disk: &Disk, named: &Named) -> Option<Outcome> {
        self.remove(disk, named).err()
    }

    pub fn reschedule(
        &mut self,
        step: &mut Step,
        wakeups: &mut Wakeups,
        named: Named,
        due: Time,
    ) -> Option<Outcome> {
        // An id that the broker made tells the old slot, so from now on it is looked up like any other.
        let held = self.locate(step.disk, &named.vhost, &named.id).map(|(_, _, held)| held);
        let moved = self.remove(step.disk, &named).map(|exchange| {
            let held = Held { id: Some(named.id), ..held.expect("what could be removed was found") };
            self.put(step, wakeups, exchange, due, held);
        });
        moved.err()
    }

    pub fn accept(
        &mut self,
        step: &mut Step,
        wakeups: &mut Wakeups,
        source: ShardId,
        parcels: Vec<(u64, Parcel)>,
    ) -> Outcome {
        let mut next = self.accepted.get(&source).copied().unwrap_or(0);
        for (number, Parcel { message, action }) in parcels {
            match action {
                _ if number < next => continue,
                Action::Hold(hold) => {
                    // Its publisher has been answered, so an id that is not theirs to take cannot refuse it.
                    let unnamed = hold.id.is_some().then(|| Hold { id: None, ..(*hold).clone() });
                    if let (Some(_), Some(unnamed)) =
                        (self.hold(step, wakeups, *hold, message.clone()), unnamed)
                    {
                        self.hold(step, wakeups, unnamed, message);
                    }
                }
                Action::Unschedule(named) => drop(self.cancel(step.disk, &named)),
                _ => {}
            }
            next = number.saturating_add(1);
        }
        self.accepted.insert(source, next);
        Outcome::Accepted { next }
    }

    pub fn delete_exchange(&mut self, now: Time, wakeups: &mut Wakeups, id: ExchangeId, park: bool) {
        if let Some(holder) = self.holders.get_mut(&id) {
            holder.state = if park { HolderState::Parking } else { HolderState::Dropping };
            wakeups.set(Sleeper::Exchange(id), std::mem::replace(&mut holder.due, now), now);
        }
    }

    /// Lets go of what fell due up to `until`, or of everything if the exchange has gone.
    pub fn wake(&mut self, step: &mut Step, wakeups: &mut Wakeups, exchange: ExchangeId, until: Time) {
        let Some(holder) = self.holders.get_mut(&exchange) else { return };
        let next_due = loop {
            let Some((due, number)) = holder.held.first_key(step.disk) else { break Time::NEVER };
            let is_open = holder.state == HolderState::Open;
            if step.is_spent() || (is_open && due > until) {
                break if is_open { due } else { step.now };
            }
            let Some(Held { message, id }) = holder.held.remove(step.disk, (due, number)) else { continue };
            step.spend(message.weight());
            // A message of an exchange that has gone may have lost its id to a newer one.
            if let Some(key) = id.map(|id| digest(&holder.vhost, &id))
                && (is_open || self.ids.get(step.disk, key) == Some(Slot { exchange, due, number }))
            {
                self.ids.forget(step.disk, key);
            }
            let route = match holder.state {
                HolderState::Open => Route::Release { exchange, name: holder.name.clone() },
                HolderState::Parking => Route::Park { reason: ParkReason::ExchangeAutoDeleted, queue: None },
                HolderState::Dropping => continue,
            };
            step.send(&holder.vhost, if is_open { message.released() } else { message }, route);
        };
        wakeups.set(Sleeper::Exchange(exchange), std::mem::replace(&mut holder.due, next_due), next_due);
        if holder.held.is_empty()
            && let Some(holder) = self.holders.remove(&exchange)
        {
            holder.held.discard(step.disk);
        }
    }

    pub fn dues(&self) -> impl Iterator<Item = (Sleeper, Time)> {
        self.holders.iter().map(|(id, holder)| (Sleeper::Exchange(*id), holder.due))
    }

    pub fn counts(&self) -> impl Iterator<Item = (ExchangeId, u64)> {
        self.open_holders().map(|(id, holder)| (id, holder.held.len()))
    }

    /// What the `wanted` exchanges hold, in due order.
    pub fn iter_from<'a>(
        &'a self,
        disk: &'a Disk,
        shard: ShardId,
        from: (Time, u64),
        wanted: impl Fn(ExchangeId) -> bool,
    ) -> impl Iterator<Item = Scheduled> {
        let holders = self.open_holders().filter(|(id, _)| wanted(*id));
        let streams = holders.map(|(exchange, holder)| {
            let slot = move |(due, number)| Slot { exchange, due, number };
            holder.held.iter_from(disk, from).map(move |(key, held)| holder.describe(shard, slot(key), held))
        });
        streams
            .collect_vec()
            .into_iter()
            .kmerge_by(|a, b| (a.slot.due, a.slot.number) < (b.slot.due, b.slot.number))
    }

    pub fn find(&self, disk: &Disk, shard: ShardId, vhost: &str, id: &str) -> Option<Scheduled> {
        let (slot, holder, held) = self.locate(disk, vhost, id)?;
        Some(holder.describe(shard, slot, held))
    }

    pub fn save(&mut self, checkpoint: &mut Checkpoint) {
        self.holders.values_mut().for_each(|holder| holder.held.save(checkpoint));
        // Ids are looked up at random, so the first few are no more use in memory than the rest.
        let allowance = std::mem::take(&mut checkpoint.allowance);
        self.ids.save(checkpoint);
        checkpoint.allowance = allowance;
    }

    fn open_holders(&self) -> impl Iterator<Item = (ExchangeId, &Holder)> {
        self.holders
            .iter()
            .filter(|(_, holder)| holder.state == HolderState::Open)
            .map(|(id, holder)| (*id, holder))
    }

    fn put(&mut self, step: &Step, wakeups: &mut Wakeups, exchange: ExchangeId, due: Time, held: Held) {
        let holder = self.holders.get_mut(&exchange).expect("the caller found or made the holder");
        let number = self.next_number;
        self.next_number += 1;
        step.disk.grow(held.message.weight() + 128);
        if let Some(key) = held.id.as_ref().map(|id| digest(&holder.vhost, id)) {
            self.ids.insert(key, Slot { exchange, due, number });
        }
        holder.held.insert((due, number), held);
        if due < holder.due {
            wakeups.set(Sleeper::Exchange(exchange), std::mem::replace(&mut holder.due, due), due);
        }
    }

    fn locate(&self, disk: &Disk, vhost: &str, id: &str) -> Option<(Slot, &Holder, Held)> {
        let slot = self.ids.get(disk, digest(vhost, id)).or_else(|| Slot::parse(id).map(|(_, slot)| slot))?;
        let holder = self.holders.get(&slot.exchange).filter(|holder| holder.state == HolderState::Open)?;
        let held = holder.held.get(disk, (slot.due, slot.number))?;
        (&*holder.vhost == vhost && held.id.as_deref().is_none_or(|own| own == id))
            .then_some((slot, holder, held))
    }

    /// Removes a message and frees its id. With millions held, every read goes to storage, so a named message costs
    /// one: an id of an open exchange always leads to its message.
    fn remove(&mut self, disk: &Disk, named: &Named) -> Result<ExchangeId, Outcome> {
        let key = digest(&named.vhost, &named.id);
        let indexed = self.ids.get(disk, key);
        let unnamed = || Slot::parse(&named.id).and_then(|_| self.locate(disk, &named.vhost, &named.id));
        let slot = indexed.or_else(|| unnamed().map(|(slot, ..)| slot)).ok_or(Outcome::NotHeld)?;
        let holder = self.holders.get_mut(&slot.exchange).filter(|holder| holder.state == HolderState::Open);
        if let Some(holder) = &holder
            && named.writable.as_ref().is_some_and(|writable| writable.binary_search(&slot.exchange).is_err())
        {
            return Err(Outcome::Forbidden(holder.name.clone()));
        }
        if indexed.is_some() {
            self.ids.forget(disk, key);
        }
        holder.ok_or(Outcome::NotHeld)?.held.forget(disk, (slot.due, slot.number));
        Ok(slot.exchange)
    }
}

impl Holder {
    fn describe(&self, shard: ShardId, slot: Slot, Held { message, id }: Held) -> Scheduled {
        let message = message.into_history();
        Scheduled { id: id.unwrap_or_else(|| slot.id(shard)), slot, exchange: self.name.clone(), message }
    }
}
