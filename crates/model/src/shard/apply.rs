//! Applies one log entry. A stale command gets an outcome, never a panic, which would stop every replica.

use smallvec::SmallVec;

use super::wakeups::Sleeper;
use super::{Changes, Command, Outcome, Parts, ShardChange, ShardEntry, Step};
use crate::ids::QueueId;
use crate::message::Message;
use crate::queue::{Content, Life, Queue};
use crate::runs::Answer;

/// What a wake-up costs before it touches any message.
const WAKE_WEIGHT: usize = 64;

impl Parts {
    pub fn apply(&mut self, step: &mut Step, entry: ShardEntry) {
        let ShardEntry::V1 { changes, proposal } = entry;
        self.reconcile(step, changes);
        if !self.runs.admit(&proposal) {
            return;
        }
        self.wake_due(step);
        step.renew_budget();

        let mut outcomes = Vec::new();
        for (index, command) in proposal.commands.into_iter().enumerate() {
            outcomes.extend(self.execute(step, command).map(|outcome| (index, outcome)));
            // The next command must not see a message whose TTL was zero.
            self.wake_due(step);
        }
        step.audit.note_outcomes(&outcomes);
        step.empty_trash();
        let answer = Answer { number: proposal.number, outcomes };
        self.runs.record(proposal.run, &answer);
        step.effects.answer(proposal.run, answer);
    }

    #[inline]
    fn execute(&mut self, step: &mut Step, command: Command) -> Option<Outcome> {
        let Self { queues, schedule, wakeups, .. } = self;
        match command {
            Command::Tick => None,
            Command::Compare(node, seal) => {
                step.effects.dissent.extend(step.audit.contradicts(seal).then_some((node, seal)));
                None
            }
            Command::Enqueue { queues, messages } => self.enqueue(step, &queues, messages),
            Command::Queue(id, command) => queues
                .change(step, wakeups, id, |queue, step| queue.apply(step, command))
                .unwrap_or(Some(Outcome::NoQueue)),
            Command::Hold(hold, message) => schedule.hold(step, wakeups, *hold, message),
            Command::Unschedule(named) => schedule.cancel(step.disk, &named),
            Command::Reschedule(named, due) => schedule.reschedule(step, wakeups, *named, due),
            Command::Commit(vhost, messages) => {
                messages
                    .into_iter()
                    .for_each(|(message, to)| step.outbox.dispatch(step.disk, &vhost, &message, to));
                step.outbox.awaited = step.outbox.next_parcel;
                Some(Outcome::Committed { next: step.outbox.awaited })
            }
            Command::Route { first, destinations } => {
                step.outbox.route(step.disk, step.effects, step.now, first, destinations);
                None
            }
            // The parcels were routed by a node whose catalog was ahead of their sender's.
            Command::Accept { queue: Some(id), .. } if id > queues.newest => {
                Some(Outcome::Accepted { next: 0 })
            }
            Command::Accept { source, queue: Some(id), parcels } => queues
                .change(step, wakeups, id, |queue, step| queue.accept(step, source, parcels))
                .or_else(|| Some(Outcome::Gone { next: queues.graves.taken(step.disk, id, source) })),
            Command::Accept { source, queue: None, parcels } => {
                Some(schedule.accept(step, wakeups, source, parcels))
            }
            Command::Stranded { lane, next } => {
                step.outbox.strand(step.disk, lane, next);
                None
            }
            Command::Delivered { lane, next, full } => {
                step.outbox.delivered(step.disk, lane, next, full);
                None
            }
        }
    }

    fn enqueue(
        &mut self,
        step: &mut Step,
        queues: &[QueueId],
        mut messages: SmallVec<[Message; 1]>,
    ) -> Option<Outcome> {
        let share = |message| step.shared.share(step.disk, message, queues.len());
        let shared: SmallVec<[Option<Content>; 1]> = messages.iter().map(share).collect();
        let mut refused = Vec::new();
        let mut found = false;
        for (turn, id) in queues.iter().enumerate() {
            let own = if turn + 1 == queues.len() { std::mem::take(&mut messages) } else { messages.clone() };
            let publish = |queue: &mut Queue, step: &mut Step| {
                for (index, (message, shared)) in own.into_iter().zip(&shared).enumerate() {
                    if !queue.publish(step, message, shared.clone()) {
                        refused.push(index);
                    }
                }
            };
            match self.queues.change(step, &mut self.wakeups, *id, publish) {
                Some(()) => found = true,
                None => shared.iter().flatten().for_each(|content| step.shared.release(step.disk, content)),
            }
        }
        if found {
            (!refused.is_empty()).then_some(Outcome::Refused(refused))
        } else {
            Some(Outcome::NoQueue)
        }
    }

    #[inline]
    fn wake_due(&mut self, step: &mut Step) {
        while !step.is_spent()
            && let Some((sleeper, until)) = self.wakeups.first_due(step.now)
        {
            match sleeper {
                Sleeper::Queue(id) => {
                    self.queues.visit(step, &mut self.wakeups, id, |queue, step| queue.wake(step, until));
                }
                Sleeper::Exchange(id) => self.schedule.wake(step, &mut self.wakeups, id, until),
            }
            step.spend(WAKE_WEIGHT);
        }
    }

    /// Every run brings the same changes, so only the next one is applied.
    fn reconcile(&mut self, step: &mut Step, changes: Changes) {
        for (number, change) in (changes.first..=u64::MAX).zip(changes.list) {
            if number == self.changes {
                self.changes += 1;
                self.follow(step, change);
            }
        }
    }

    fn follow(&mut self, step: &mut Step, change: ShardChange) {
        let Self { queues, wakeups, .. } = self;
        match change {
            ShardChange::BeginRun(run) => self.runs.begin(run),
            ShardChange::EndRun(run) => {
                self.runs.end(run);
                let served = queues.by_id.values().filter(|queue| queue.serves(run));
                for id in served.map(|queue| queue.id()).collect::<Vec<_>>() {
                    queues.change(step, wakeups, id, |queue, step| queue.end_run(step, run));
                }
            }
            ShardChange::CreateQueue { id, vhost, name, settings } => {
                queues.create(step, wakeups, Queue::new(id, vhost, name, *settings, step.now));
            }
            ShardChange::ConfigureQueue { id, settings } => {
                queues.change(step, wakeups, id, |queue, step| queue.configure(step, *settings));
            }
            ShardChange::DeleteQueue(id) => {
                queues.change(step, wakeups, id, |queue, _| queue.life = Life::Over);
                queues.departed.remove(&id);
            }
            ShardChange::DeleteExchange { id, park } => {
                self.schedule.delete_exchange(step.now, wakeups, id, park)
            }
        }
    }
}
