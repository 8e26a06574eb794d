//! Hands messages to consumers, and their acknowledgements back to the broker.

use std::collections::VecDeque;

use leveret_broker::{Delivery, Settle, Settlement};
use leveret_model::ids::ConsumerId;

use super::call::wire_count;
use super::consumers::{Consumers, Stage};
use super::link::Link;
use super::settlements::Settlements;
use super::unacked::Run;
use crate::wire::{Envelope, Output};

impl Consumers {
    pub fn receive(&mut self, id: ConsumerId, deliveries: Vec<Delivery>, link: &mut Link) {
        let Some(consumer) = self.all.get_mut(&id) else { return };
        if consumer.waiting.is_empty() {
            consumer.waiting = deliveries.into();
        } else {
            consumer.waiting.extend(deliveries);
        }
        let may_deliver = matches!(consumer.stage, Stage::Running | Stage::Cancelling);
        if may_deliver && !consumer.has_turn && !consumer.waiting.is_empty() {
            consumer.has_turn = true;
            link.turns.push_back(id);
        }
    }

    pub fn take_turn(&mut self, id: ConsumerId, link: &mut Link) {
        let progressed = self.write(id, Output::has_room, link);
        let Some(consumer) = self.all.get_mut(&id) else { return };
        if consumer.waiting.is_empty() {
            (consumer.waiting, consumer.has_turn) = (VecDeque::new(), false);
        } else if progressed {
            // Even with the global prefetch used up: this puts it behind the others that wait for room.
            link.turns.push_back(id);
        } else {
            self.held_back.push(id);
        }
    }

    /// Writes all that the global prefetch allows, and gives the rest back.
    pub(super) fn flush(&mut self, id: ConsumerId, link: &mut Link) {
        self.write(id, |_| true, link);
        let Some(consumer) = self.all.get_mut(&id) else { return };
        let unseen = std::mem::take(&mut consumer.waiting);
        if let (Some(first), Some(last)) = (unseen.front(), unseen.back()) {
            let numbers = first.mark.number..last.mark.number + 1;
            link.ledger.settle(vec![Settle {
                consumer: id,
                how: Settlement::Unseen,
                numbers: vec![numbers],
            }]);
        }
    }

    /// Answers a `basic.get`.
    pub fn got(&mut self, id: ConsumerId, no_ack: bool, delivery: Delivery, remaining: u64, link: &mut Link) {
        let Some(getter) = self.all.get_mut(&id).filter(|_| !link.output.is_muted()) else { return };
        let Delivery { message, redelivered, mark } = delivery;
        self.last_tag += 1;
        let envelope = Envelope::GetOk { tag: self.last_tag, redelivered, remaining: wire_count(remaining) };
        link.output.message(self.channel, envelope, &message);
        link.mark(id, mark);

        let run = Run { consumer: id, first_tag: self.last_tag, first_number: mark.number, count: 1 };
        if no_ack {
            link.ledger.settle(vec![Settle {
                consumer: id,
                how: Settlement::Ack,
                numbers: vec![run.numbers()],
            }]);
        } else {
            getter.held += 1;
            self.unacked.insert(run);
        }
    }

    pub fn recover(&mut self, link: &mut Link) {
        let mut settlements = Settlements::default();
        self.unacked.take_all().for_each(|run| settlements.push(run, Settlement::Return, 0));
        self.settle(&settlements, link);
    }

    pub fn settle(&mut self, settlements: &Settlements, link: &mut Link) {
        link.ledger.settle(settlements.to_settles());
        self.forget(settlements, link);
    }

    /// Frees the room of deliveries that the broker has been told to settle.
    pub fn forget(&mut self, settlements: &Settlements, link: &mut Link) {
        for run in settlements.runs() {
            let Some(consumer) = self.all.get_mut(&run.consumer) else { continue };
            consumer.held -= run.count;
            if consumer.limit.is_some() {
                self.outstanding -= run.count;
                link.turns.extend(self.held_back.drain(..));
            }
            if consumer.held == 0 && consumer.stage == Stage::Ended {
                self.release(run.consumer, link);
            }
        }
    }

    /// Returns whether it wrote anything.
    fn write(&mut self, id: ConsumerId, has_room: impl Fn(&Output) -> bool, link: &mut Link) -> bool {
        let takes_replies = self.takes_replies(id);
        let Some(consumer) = self.all.get_mut(&id).filter(|_| !link.output.is_muted()) else { return false };
        let acknowledges = consumer.limit.is_some();
        // As in RabbitMQ, a no-ack consumer uses up no room, but waits while the channel has none.
        let room = self.prefetch.room(self.outstanding);
        let allowed = if takes_replies || (!acknowledges && room > 0) { u64::MAX } else { room };

        let (mut count, mut last_mark) = (0, None);
        while count < allowed
            && has_room(&link.output)
            && let Some(Delivery { message, redelivered, mark }) = consumer.waiting.pop_front()
        {
            count += 1;
            let envelope =
                Envelope::Deliver { consumer_tag: &consumer.tag, tag: self.last_tag + count, redelivered };
            link.output.message(self.channel, envelope, &message);
            last_mark = Some(mark);
        }
        let Some(mark) = last_mark else { return false };

        link.mark(id, mark);
        if acknowledges {
            // A consumer's deliveries are numbered without gaps.
            let first_number = mark.number + 1 - count;
            self.unacked.insert(Run { consumer: id, first_tag: self.last_tag + 1, first_number, count });
            consumer.held += count;
            self.outstanding += count;
        }
        self.last_tag += count;
        true
    }
}
