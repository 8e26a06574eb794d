//! Who gets the next message. Deliveries are derived from the log, so every replica makes the same ones.

use super::consumer::{Consumer, Held, Role};
use super::ready::{Place, Queued};
use super::{Life, Queue, SharedMessages, Subscription};
use crate::ids::{ConsumerId, RunId};
use crate::message::DeathReason;
use crate::shard::{ConsumerEvent, Effects, Outcome, Step};
use crate::stored::Disk;

impl Queue {
    /// Does what a command has made possible. Every command ends with this.
    pub fn flow(&mut self, step: &mut Step) {
        if self.life != Life::Open {
            return;
        }
        self.take_back(step);
        // What is still to come back stands ahead of what is ready.
        while self.leaving.is_empty()
            && let Some(&(_, consumer)) = self.round.front()
            && let Some((place, queued)) = self.pop_live(step)
        {
            self.round.pop_front();
            self.deliver(step, consumer, place, queued);
        }
        self.drop_overflow(step);
        step.audit.note([self.id().0, self.ready.len(), self.counters.acknowledged]);
    }

    pub(super) fn get(&mut self, step: &mut Step, id: ConsumerId) -> Outcome {
        self.last_used = step.now;
        // What is still to come back stands ahead of what is ready, and this getter may be the one that is leaving.
        if !self.leaving.is_empty() {
            return Outcome::Busy;
        }
        let is_getter = self.consumers.get(&id).is_none_or(|consumer| consumer.role == Role::Holding);
        let Some((place, queued)) = is_getter.then(|| self.pop_live(step)).flatten() else {
            return if is_getter && self.ready.len() > 0 { Outcome::Busy } else { Outcome::Empty };
        };
        self.consumers.entry(id).or_insert_with(|| {
            Box::new(Consumer::new(self.spaces.next(), Role::Holding, Subscription::default(), step.now))
        });
        self.deliver(step, id, place, queued);
        Outcome::Got { left: self.ready.len() }
    }

    /// Puts the consumer at the back of its priority's round, if it may be sent more.
    #[inline]
    pub(super) fn join_round(&mut self, id: ConsumerId) {
        if let Some(consumer) = self.consumers.get_mut(&id)
            && !consumer.in_round
            && consumer.has_room()
            && self.sole.is_none_or(|sole| sole == id)
        {
            consumer.in_round = true;
            let priority = consumer.subscription.priority;
            self.round.insert(self.round.partition_point(|(other, _)| *other >= priority), (priority, id));
        }
    }

    /// Hands a message to a consumer that is not in the round.
    #[inline]
    pub(super) fn deliver(&mut self, step: &mut Step, id: ConsumerId, place: Place, queued: Queued) {
        let consumer = self.consumers.get_mut(&id).expect("only known consumers take turns");
        self.counters.delivered += 1;
        self.counters.redelivered += u64::from(queued.returns > 0);

        step.audit.note([id.number, place.position, queued.returns.into(), queued.content.body_bytes()]);

        let number = consumer.next_number;
        consumer.next_number += 1;
        consumer.sent_bytes += queued.content.weight() as u64;
        let held = Held { place, queued, since: step.now, stream_bytes: consumer.sent_bytes };
        let counted = self.settings.counts_deliveries;
        step.effects.tell(self.spaces.queue, id, || {
            ConsumerEvent::Delivery(held.delivery(
                number,
                step.shared.read(step.disk, &held.queued.content),
                counted,
            ))
        });
        consumer.held.insert(number, held);
        consumer.in_round = false;

        if let Some(timeout) = consumer.subscription.timeout.or(self.settings.consumer_timeout) {
            self.timeout_due = self.timeout_due.min(step.now.after(timeout));
            self.wake_by(self.timeout_due);
        }
        self.join_round(id);
    }

    /// The first message that has not expired. The schedule may be behind, and clients must not notice.
    #[inline]
    fn pop_live(&mut self, step: &mut Step) -> Option<(Place, Queued)> {
        loop {
            let (place, queued) = self.ready.pop(step.disk)?;
            if queued.deadline > step.now {
                return Some((place, queued));
            }
            self.dead_letter(step, &queued.content, DeathReason::Expired);
            if step.is_spent() {
                self.wake_by(step.now);
                return None;
            }
        }
    }

    /// Repeats the deliveries that may not have reached a run's sockets.
    pub fn redeliver(&self, disk: &Disk, shared: &SharedMessages, run: RunId, effects: &mut Effects) {
        for (id, consumer) in self.consumers_of(run) {
            if matches!(consumer.role, Role::Leaving { .. }) {
                continue;
            }
            for (number, held) in consumer
                .held
                .iter_from(disk, consumer.written.map_or(0, |mark| mark.number.saturating_add(1)))
            {
                let delivery = || {
                    ConsumerEvent::Delivery(held.delivery(
                        number,
                        shared.read(disk, &held.queued.content),
                        self.settings.counts_deliveries,
                    ))
                };
                effects.tell(self.id(), id, delivery);
            }
        }
    }
}
