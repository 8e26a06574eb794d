//! Consumers coming and going.

use std::cmp::Reverse;

use super::consumer::{Consumer, Role};
use super::{Life, Queue, QueueCommand, Settlement, Subscription};
use crate::ids::{ConsumerId, RunId};
use crate::shard::{Outcome, Step};

impl Queue {
    pub(super) fn consume(
        &mut self,
        step: &Step,
        id: ConsumerId,
        subscription: Subscription,
    ) -> Option<Outcome> {
        let is_taken = self.sole.is_some_and(|sole| self.consumers[&sole].subscription.exclusive);
        let is_shared = self.subscribed > 0 || self.settings.single_active_consumer;
        if is_taken || (subscription.exclusive && is_shared) || self.consumers.contains_key(&id) {
            return Some(Outcome::InUse);
        }
        if subscription.exclusive || self.settings.single_active_consumer {
            self.sole.get_or_insert(id);
        }
        let consumer = Consumer::new(self.spaces.next(), Role::Subscribed, subscription, step.now);
        self.consumers.insert(id, Box::new(consumer));
        self.subscribed += 1;
        self.join_round(id);
        None
    }

    /// Changes something that decides whether a consumer has room.
    pub(super) fn adjust(&mut self, id: ConsumerId, change: impl FnOnce(&mut Consumer)) {
        let Some(consumer) = self.consumers.get_mut(&id) else { return };
        change(consumer);
        if consumer.in_round && !consumer.has_room() {
            consumer.in_round = false;
            self.round.retain(|(_, other)| *other != id);
        }
        self.join_round(id);
    }

    pub(super) fn cancel(&mut self, step: &Step, id: ConsumerId) {
        if self.consumers.get(&id).is_none_or(|consumer| consumer.role != Role::Subscribed) {
            return;
        }
        self.adjust(id, |consumer| consumer.role = Role::Holding);
        self.subscribed -= 1;

        if self.sole == Some(id) {
            let waiting = self.consumers.iter().filter(|(_, consumer)| consumer.role == Role::Subscribed);
            let next =
                waiting.min_by_key(|(_, consumer)| (Reverse(consumer.subscription.priority), consumer.since));
            self.sole = next.map(|(id, _)| *id);
            if let Some(next) = self.sole {
                self.join_round(next);
            }
        }
        if self.subscribed == 0 {
            self.last_used = step.now;
            self.wake_by(step.now.deadline(self.settings.expires));
            if self.settings.auto_delete {
                self.life = Life::Over;
            }
        }
    }

    pub(super) fn release(&mut self, step: &Step, id: ConsumerId, unseen: u64) {
        self.cancel(step, id);
        if let Some(consumer) = self.consumers.get_mut(&id).filter(|consumer| consumer.role == Role::Holding)
        {
            consumer.role = Role::Leaving { unseen };
            self.leaving.push_back(id);
        }
    }

    /// Nobody knows which deliveries the run's clients saw, so all count as seen.
    pub fn end_run(&mut self, step: &Step, run: RunId) {
        let ids: Vec<_> = self.consumers_of(run).map(|(id, _)| id).collect();
        // Taking them out of the round in one pass, and the sole one last, keeps this linear.
        self.round.retain(|(_, id)| id.run != run);
        for id in &ids {
            self.consumers.entry(*id).and_modify(|consumer| consumer.in_round = false);
        }
        let (sole, others): (Vec<_>, Vec<_>) = ids.into_iter().partition(|id| self.sole == Some(*id));
        others.into_iter().chain(sole).for_each(|id| self.release(step, id, u64::MAX));
    }

    /// Whether these are acks of consumers that hold so little that a moment's delay keeps nothing from them.
    pub fn can_wait(&self, command: &QueueCommand) -> bool {
        match command {
            QueueCommand::Settle(id, Settlement::Ack, _) => self.consumers.get(id).is_some_and(|consumer| {
                let prefetch = u64::from(consumer.subscription.prefetch);
                prefetch == 0 || consumer.held.len() * 2 <= prefetch
            }),
            QueueCommand::Together(commands) => commands.iter().all(|command| self.can_wait(command)),
            _ => false,
        }
    }

    pub fn serves(&self, run: RunId) -> bool {
        self.consumers_of(run).next().is_some()
    }

    /// Whether the consumer is still sent messages, or can still settle them.
    pub fn has_consumer(&self, id: ConsumerId) -> bool {
        self.consumers.get(&id).is_some_and(|consumer| !matches!(consumer.role, Role::Leaving { .. }))
    }

    pub(super) fn consumers_of(&self, run: RunId) -> impl Iterator<Item = (ConsumerId, &Consumer)> {
        let ids = ConsumerId { run, number: 0 }..=ConsumerId { run, number: u64::MAX };
        self.consumers.range(ids).map(|(id, consumer)| (*id, consumer.as_ref()))
    }
}
