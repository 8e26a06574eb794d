//! What the parts of a shard share while it applies one entry.

use super::audit::{Audit, Seal};
use super::outbox::{Move, Outbox, Route};
use super::{Common, Outcome};
use crate::ids::{ConsumerId, Name, NodeName, QueueId, RunId};
use crate::message::{Message, ParkReason};
use crate::queue::{Content, Delivery, SharedMessages};
use crate::runs::Answer;
use crate::stored::Disk;
use crate::time::Time;

/// The weight of messages that one entry handles on its own account: expiring, releasing or taking back.
/// More waits for the next entry, so that none takes long.
const BUDGET: isize = 1 << 20;

pub(crate) struct Step<'a> {
    pub now: Time,
    pub disk: &'a mut Disk,
    pub outbox: &'a mut Outbox,
    pub audit: &'a mut Audit,
    pub shared: &'a mut SharedMessages,
    pub effects: &'a mut Effects,
    budget: isize,
}

impl<'a> Step<'a> {
    pub(super) fn new(disk: &'a mut Disk, common: &'a mut Common, effects: &'a mut Effects) -> Self {
        let Common { now, outbox, shared, audit } = common;
        Self { now: *now, disk, outbox, shared, audit, effects, budget: BUDGET }
    }

    pub fn is_spent(&self) -> bool {
        self.budget <= 0
    }

    pub fn spend(&mut self, weight: usize) {
        self.budget -= weight as isize;
    }

    pub fn grant(&mut self, weight: usize) {
        self.budget = self.budget.max(0) + weight as isize;
    }

    pub fn renew_budget(&mut self) {
        self.budget = BUDGET;
    }

    /// A queue lets go of a message.
    pub fn release(&mut self, content: &Content) {
        self.disk.shrink(content.footprint());
        self.shared.release(self.disk, content);
    }

    /// A queue lets go of a message that is going somewhere else.
    pub fn take(&mut self, content: &Content) -> Message {
        let message = self.shared.read(self.disk, content);
        self.release(content);
        message
    }

    pub fn empty_trash(&mut self) {
        while self.shared.has_trash() && !self.is_spent() {
            let weight = self.shared.empty_trash(self.disk);
            self.spend(weight);
        }
    }

    pub fn send(&mut self, vhost: &Name, message: Message, route: Route) {
        self.audit.note([message.body().len() as u64]);
        self.disk.grow(message.weight());
        self.outbox.push(Move { vhost: vhost.clone(), message, route });
    }
}

/// What applying entries means for one run. State alone can repeat all that matters here.
#[derive(Debug, Default, PartialEq)]
pub struct Effects {
    pub(super) run: Option<RunId>,
    pub events: Vec<(QueueId, Vec<(ConsumerId, ConsumerEvent)>)>,
    /// To be acted on after `events`.
    pub answers: Vec<Answer<Outcome>>,
    pub parked: Vec<(Name, ParkReason)>,
    /// Seals that contradict this replica's.
    pub dissent: Vec<(NodeName, Seal)>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum ConsumerEvent {
    Delivery(Delivery),
    /// Its queue has gone.
    Cancelled,
    TimedOut,
}

impl Effects {
    pub fn for_run(run: Option<RunId>) -> Self {
        Self { run, ..Self::default() }
    }

    #[inline]
    pub(crate) fn tell(
        &mut self,
        queue: QueueId,
        consumer: ConsumerId,
        event: impl FnOnce() -> ConsumerEvent,
    ) {
        if self.run != Some(consumer.run) {
            return;
        }
        match self.events.last_mut() {
            Some((last, events)) if *last == queue => events.push((consumer, event())),
            _ => self.events.push((queue, vec![(consumer, event())])),
        }
    }

    pub(crate) fn answer(&mut self, run: RunId, answer: Answer<Outcome>) {
        if self.run == Some(run) {
            self.answers.push(answer);
        }
    }
}
