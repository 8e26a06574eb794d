//! Sends dead letters back to where they died, a step at a time. The job is replicated state, so it survives a
//! failover, and each message leaves through the outbox exactly once.

use serde::{Deserialize, Serialize};

use super::Queue;
use super::ready::Place;
use crate::ids::Name;
use crate::message::{Fate, Message};
use crate::shard::{Outcome, Route, Step};

#[derive(Debug, Default, Clone, PartialEq, Serialize, Deserialize)]
pub struct Redrive {
    pub filter: RedriveFilter,
    /// The most messages to move.
    pub count: Option<u64>,
    /// A queue for all of them, in place of their origins.
    pub target: Option<Name>,
}

#[derive(Debug, Default, Clone, PartialEq, Serialize, Deserialize)]
pub struct RedriveFilter {
    pub origin: Option<Name>,
    pub reason: Option<Name>,
}

#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct RedriveProgress {
    /// Counts the queue's redrives.
    pub number: u64,
    /// How many messages were ready when it began.
    pub total: u64,
    pub examined: u64,
    pub moved: u64,
    pub done: bool,
}

#[derive(Serialize, Deserialize)]
pub(super) struct RedriveJob {
    request: Redrive,
    next: Place,
    /// Messages that came after the job began stay, or one that fails again would go round for ever.
    end: u64,
    pub progress: RedriveProgress,
}

impl RedriveFilter {
    pub fn matches(&self, fate: Option<&Fate>) -> bool {
        let matches =
            |wanted: &Option<Name>, actual: Option<&str>| wanted.is_none() || wanted.as_deref() == actual;
        matches(&self.origin, fate.map(Fate::origin))
            && matches(&self.reason, fate.map(|fate| fate.reason.as_str()))
    }
}

impl Redrive {
    /// The message as it leaves, and its way; `None` if it stays.
    fn way_back(&self, message: &Message) -> Option<(Message, Route)> {
        let fate = message.fate();
        if !self.filter.matches(fate.as_ref()) {
            return None;
        }
        let home = fate.as_ref().and_then(|fate| fate.queue.as_deref().filter(|_| !fate.retries_route));
        let route = match self.target.as_deref().or(home) {
            Some(queue) => Route::Queue { name: queue.into() },
            None => Route::Again { queue: fate?.queue.map(Name::from) },
        };
        Some((message.redriven(matches!(route, Route::Queue { .. })), route))
    }
}

impl Queue {
    pub(super) fn begin_redrive(&mut self, step: &Step, request: Redrive) -> Option<Outcome> {
        let last = self.redrive.as_ref().map(|job| job.progress);
        if last.is_some_and(|progress| !progress.done) {
            return Some(Outcome::InUse);
        }
        let number = last.map_or(0, |progress| progress.number) + 1;
        let progress = RedriveProgress { number, total: self.ready.len(), ..RedriveProgress::default() };
        self.redrive =
            Some(Box::new(RedriveJob { request, next: Place::FRONT, end: self.next_position, progress }));
        self.wake_by(step.now);
        Some(Outcome::Redriving(progress))
    }

    pub(super) fn continue_redrive(&mut self, step: &mut Step) {
        let Some(mut job) = self.redrive.take_if(|job| !job.progress.done) else { return };
        while !job.progress.done && !step.is_spent() {
            self.redrive_some(step, &mut job);
        }
        if !job.progress.done {
            self.wake_by(step.now);
        }
        self.redrive = Some(job);
    }

    fn redrive_some(&mut self, step: &mut Step, job: &mut RedriveJob) {
        let mut bytes = 0;
        let mut batch = Vec::new();
        for (place, queued) in self.ready.iter_from(step.disk, job.next) {
            bytes += queued.content.weight();
            batch.push(place);
            if place.position >= job.end || bytes > 256 << 10 {
                break;
            }
        }
        step.spend(bytes);
        job.progress.done = batch.is_empty();

        for place in batch {
            if job.request.count.is_some_and(|count| job.progress.moved >= count) {
                job.progress.done = true;
                return;
            }
            if place.position >= job.end {
                job.next = Place { position: u64::MAX, ..place };
                return;
            }
            job.next = place.next();
            job.progress.examined += 1;
            // Each message is taken out, even to stay: only then can the ones behind it leave.
            let queued = self.ready.remove(step.disk, place).expect("the messages ahead of it are loose");
            match job.request.way_back(&step.shared.read(step.disk, &queued.content).into_history()) {
                Some((message, route)) => {
                    job.progress.moved += 1;
                    step.release(&queued.content);
                    step.send(&self.vhost, message, route);
                }
                None => {
                    step.disk.grow(queued.content.footprint());
                    self.restore(place, queued);
                }
            }
        }
    }
}
