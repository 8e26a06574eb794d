//! How messages come in, and how length limits and deaths take them out.

use super::ready::{Place, Queued};
use super::{Content, Overflow, Queue};
use crate::ids::ShardId;
use crate::message::{Death, DeathReason, Message, ParkReason};
use crate::shard::{Action, Outcome, Parcel, Route, Step};

impl Queue {
    /// Takes a client's message, or its `shared` copy. False: the queue is full, and refuses it.
    #[inline]
    pub fn publish(&mut self, step: &mut Step, message: Message, shared: Option<Content>) -> bool {
        let sight = self.first_sight(step, &message);
        let is_refused = sight.is_ok() && self.refuses(&message);
        if let (Ok(key), false) = (sight, is_refused) {
            self.remember(step, key);
            self.enqueue(step, message, shared);
            return true;
        }
        let content = shared.unwrap_or(Content::Own(message));
        step.disk.grow(content.footprint());
        if is_refused && self.settings.overflow == Overflow::RejectPublishDeadLetter {
            self.dead_letter(step, &content, DeathReason::MaxLength);
        } else {
            step.release(&content);
        }
        !is_refused
    }

    /// Takes parcels from a shard's outbox: each once, in order, and no further than there is room.
    pub fn accept(&mut self, step: &mut Step, source: ShardId, parcels: Vec<(u64, Parcel)>) -> Outcome {
        let index = self.accepted.iter().position(|(shard, _)| *shard == source).unwrap_or_else(|| {
            self.accepted.push((source, 0));
            self.accepted.len() - 1
        });
        let mut next = self.accepted[index].1;
        for (number, Parcel { message, action }) in parcels {
            if number < next {
                continue;
            }
            let sight = if action == Action::Publish { self.first_sight(step, &message) } else { Ok(None) };
            if let Ok(key) = sight {
                // An empty queue takes even a message above its byte limit, which would block its lane for good.
                if self.refuses(&message) && (self.ready.len() > 0 || self.settings.max_length == Some(0)) {
                    break;
                }
                self.remember(step, key);
                self.enqueue(step, message, None);
            }
            next = number.saturating_add(1);
        }
        self.accepted[index].1 = next;
        Outcome::Accepted { next }
    }

    #[inline]
    fn refuses(&self, message: &Message) -> bool {
        self.settings.overflow != Overflow::DropHead
            && self
                .settings
                .is_over_limit(self.ready.len() + 1, self.ready.body_bytes() + message.body().len() as u64)
    }

    #[inline]
    fn enqueue(&mut self, step: &mut Step, message: Message, shared: Option<Content>) {
        let weight = message.weight();
        self.shares |= shared.is_some();
        self.counters.published += 1;

        let ttl = message.expiration().into_iter().chain(self.settings.message_ttl).min();
        let priority = match self.settings.max_priority {
            0 => 0,
            max => message.properties().priority().min(max),
        };
        let place = Place { priority, position: self.next_position };
        let content = shared.unwrap_or(Content::Own(message));
        step.disk.grow(content.footprint());
        let queued = Queued { content, deadline: step.now.deadline(ttl), returns: 0 };
        self.next_position += 1;

        if self.ready.len() == 0
            && self.leaving.is_empty()
            && let Some((_, consumer)) = self.round.pop_front()
        {
            return self.deliver(step, consumer, place, queued);
        }
        self.wake_by(queued.deadline);
        self.ready.push(&mut self.spaces, place, queued);
        // A message pays for the one that it pushes out, so that a limit holds under any load.
        step.grant(weight);
        self.drop_overflow(step);
    }

    #[inline]
    pub(super) fn drop_overflow(&mut self, step: &mut Step) {
        while self.settings.overflow == Overflow::DropHead
            && self.settings.is_over_limit(self.ready.len(), self.ready.body_bytes())
        {
            if step.is_spent() {
                return self.wake_by(step.now);
            }
            let Some((_, queued)) = self.ready.pop(step.disk) else { return };
            self.dead_letter(step, &queued.content, DeathReason::MaxLength);
        }
    }

    /// Puts a message back where it stood.
    pub(super) fn restore(&mut self, place: Place, queued: Queued) {
        self.wake_by(queued.deadline);
        self.ready.insert(&mut self.spaces, place, queued);
    }

    pub(super) fn dead_letter(&mut self, step: &mut Step, content: &Content, reason: DeathReason) {
        step.spend(content.weight());
        let exchange = self.settings.dead_letter_exchange.as_deref();
        let queue = self.name.clone();
        let route = match exchange {
            Some(_) => Route::DeadLetter { queue },
            // The user asked for TTLs, limits and rejects to end messages, but perhaps not for this.
            None if reason == DeathReason::DeliveryLimit => {
                Route::Park { reason: ParkReason::DeliveryLimit, queue: Some(queue) }
            }
            None => return step.release(content),
        };
        let routing_key = exchange.and(self.settings.dead_letter_routing_key.as_deref());
        let death =
            Death { reason, queue: self.id(), queue_name: &self.name, time: step.now, exchange, routing_key };
        self.counters.dead_lettered += 1;
        let message = step.take(content).dead_lettered(&death);
        step.send(&self.vhost, message, route);
    }
}
