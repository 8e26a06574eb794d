//! What becomes of a delivery.

use std::ops::Range;

use super::consumer::{Held, Role};
use super::{Queue, Settlement};
use crate::ids::ConsumerId;
use crate::message::DeathReason;
use crate::shard::Step;
use crate::stored::Digest;

impl Queue {
    /// Numbers that the consumer no longer holds are passed over.
    pub(super) fn settle(
        &mut self,
        step: &mut Step,
        id: ConsumerId,
        how: Settlement,
        numbers: Vec<Range<u64>>,
    ) {
        let Some(consumer) = self.consumers.get_mut(&id) else { return };
        let sent = consumer.next_number;
        let numbers = numbers.into_iter().flat_map(|range| range.start..range.end.min(sent));
        if how == Settlement::Ack {
            for held in numbers.filter_map(|number| consumer.held.remove(step.disk, number)) {
                step.disk.shrink(held.queued.content.footprint());
                step.shared.release(step.disk, &held.queued.content);
                self.counters.acknowledged += 1;
            }
        } else {
            for number in numbers {
                let held =
                    self.consumers.get_mut(&id).and_then(|consumer| consumer.held.remove(step.disk, number));
                if let Some(held) = held {
                    self.take_one_back(step, held, how);
                }
            }
        }
        self.join_round(id);
    }

    /// Takes back what leaving consumers hold. That may be a whole backlog, so it goes a step at a time.
    #[inline]
    pub(super) fn take_back(&mut self, step: &mut Step) {
        while let Some(&id) = self.leaving.front() {
            let consumer = self.consumers.get_mut(&id).expect("a leaving consumer is known");
            if !consumer.held.is_empty() && step.is_spent() {
                return self.wake_by(step.now);
            }
            if let Some((number, held)) = consumer.held.pop_first(step.disk) {
                let seen = matches!(consumer.role, Role::Leaving { unseen } if number < unseen);
                step.spend(held.queued.content.footprint());
                self.take_one_back(step, held, if seen { Settlement::Fail } else { Settlement::Unseen });
            } else if let Some(consumer) = self.consumers.remove(&id) {
                consumer.held.discard(step.disk);
                self.leaving.pop_front();
            }
        }
    }

    fn take_one_back(&mut self, step: &mut Step, Held { place, mut queued, .. }: Held, how: Settlement) {
        step.disk.grow(queued.content.footprint());
        match how {
            Settlement::Ack => return step.release(&queued.content),
            Settlement::Discard => return self.dead_letter(step, &queued.content, DeathReason::Rejected),
            Settlement::Unseen => return self.restore(place, queued),
            Settlement::Fail | Settlement::Return => queued.returns = queued.returns.saturating_add(1),
        }
        if self.settings.delivery_limit.is_some_and(|limit| queued.returns > limit) {
            return self.dead_letter(step, &queued.content, DeathReason::DeliveryLimit);
        }
        let retry = self.settings.retry.as_ref();
        let Some(retry) =
            retry.filter(|retry| if how == Settlement::Fail { retry.on_failure } else { retry.on_return })
        else {
            return self.restore(place, queued);
        };
        let chance = Digest::of(&[&step.now.0.to_be_bytes(), &place.position.to_be_bytes()]).fraction();
        let due = step.now.after(retry.wait(queued.returns, chance)).min(queued.deadline);
        self.waiting.insert((due, place.position), (place.priority, queued));
        self.wake_by(due);
    }
}
