//! What a queue does when time passes.

use super::consumer::Role;
use super::ready::Place;
use super::{Life, Queue};
use crate::message::{DeathReason, ParkReason};
use crate::shard::{ConsumerEvent, Route, Step};
use crate::time::Time;

impl Queue {
    /// Does what fell due up to `until`, as far as the step's budget goes, and finds the next due time.
    pub fn wake(&mut self, step: &mut Step, until: Time) {
        self.due = Time::NEVER;
        if self.life == Life::Open {
            self.end_back_offs(step, until);
            self.expire_messages(step, until);
            self.time_out_consumers(step);
            self.continue_redrive(step);
            if let Some(due) = self.deduplication.as_mut().map(|memory| memory.forget_old(step)) {
                self.wake_by(due);
            }
            self.expire_if_unused(step, until);
        }
        if self.life == Life::Emptying {
            self.empty(step);
        }
    }

    fn end_back_offs(&mut self, step: &mut Step, until: Time) {
        while let Some((due, _)) = self.waiting.first_key(step.disk) {
            if due > until || step.is_spent() {
                return self.wake_by(due);
            }
            if let Some(((_, position), (priority, queued))) = self.waiting.pop_first(step.disk) {
                step.spend(queued.content.footprint());
                self.ready.insert(&mut self.spaces, Place { priority, position }, queued);
            }
        }
    }

    fn expire_messages(&mut self, step: &mut Step, until: Time) {
        while let Some((deadline, place)) = self.ready.next_to_expire(step.disk) {
            if deadline > until || step.is_spent() {
                return self.wake_by(deadline);
            }
            let queued = self.ready.remove(step.disk, place).expect("a message with a deadline is ready");
            self.dead_letter(step, &queued.content, DeathReason::Expired);
        }
    }

    fn time_out_consumers(&mut self, step: &mut Step) {
        if self.timeout_due <= step.now {
            self.timeout_due = Time::NEVER;
            let mut late = Vec::new();
            for (id, consumer) in &mut self.consumers {
                let timeout = consumer.subscription.timeout.or(self.settings.consumer_timeout);
                if timeout.is_some()
                    && !matches!(consumer.role, Role::Leaving { .. })
                    && let Some((_, oldest)) = consumer.held.first(step.disk)
                {
                    match oldest.since.deadline(timeout) {
                        due if due <= step.now => late.push(*id),
                        due => self.timeout_due = self.timeout_due.min(due),
                    }
                }
            }
            for id in late {
                step.effects.tell(self.id(), id, || ConsumerEvent::TimedOut);
                self.release(step, id, u64::MAX);
            }
        }
        self.wake_by(self.timeout_due);
    }

    fn expire_if_unused(&mut self, step: &Step, until: Time) {
        if self.subscribed > 0 || self.life != Life::Open {
            return;
        }
        let due = self.last_used.deadline(self.settings.expires);
        if due > until {
            self.wake_by(due);
        } else if self.settings.dead_letter_exchange.is_none() {
            self.life = Life::Over;
        } else {
            self.life = Life::Emptying;
            let getters: Vec<_> = self.consumers.keys().copied().collect();
            getters.into_iter().for_each(|id| self.release(step, id, 0));
        }
    }

    /// A dead-letter exchange says that the messages matter: those that are due move on, and the rest are parked.
    fn empty(&mut self, step: &mut Step) {
        self.take_back(step);
        while !step.is_spent() {
            let ready = self.ready.pop(step.disk).map(|(_, queued)| queued);
            let Some(queued) =
                ready.or_else(|| self.waiting.pop_first(step.disk).map(|(_, (_, queued))| queued))
            else {
                self.life = Life::Over;
                return;
            };
            if queued.deadline <= step.now {
                self.dead_letter(step, &queued.content, DeathReason::Expired);
            } else {
                step.spend(queued.content.weight());
                let route = Route::Park { reason: ParkReason::QueueExpired, queue: Some(self.name.clone()) };
                let message = step.take(&queued.content);
                step.send(&self.vhost, message, route);
            }
        }
        self.wake_by(step.now);
    }
}
