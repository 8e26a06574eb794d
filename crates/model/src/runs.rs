//! Exactly-once proposals. A run numbers what it proposes to a group and resends the unanswered; the group applies
//! only the next number, and keeps outcomes until the run has seen them.

use std::collections::{BTreeMap, VecDeque};

use serde::{Deserialize, Serialize};

use crate::ids::RunId;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Proposal<C> {
    pub run: RunId,
    pub number: u64,
    /// The run has the answers to all proposals below this number.
    pub seen: u64,
    pub commands: Vec<C>,
}

/// What became of a proposal. A command that simply worked has no outcome.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Answer<O> {
    pub number: u64,
    /// By the command's index.
    pub outcomes: Vec<(usize, O)>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Runs<O>(BTreeMap<RunId, Progress<O>>);

#[derive(Clone, Serialize, Deserialize)]
struct Progress<O> {
    next: u64,
    unseen: VecDeque<Answer<O>>,
}

impl<O> Default for Runs<O> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<O: Clone> Runs<O> {
    pub(crate) fn begin(&mut self, run: RunId) {
        self.0.insert(run, Progress { next: 0, unseen: VecDeque::new() });
    }

    pub(crate) fn end(&mut self, run: RunId) {
        self.0.remove(&run);
    }

    pub fn is_live(&self, run: RunId) -> bool {
        self.0.contains_key(&run)
    }

    /// Whether to apply the proposal. If so, its answer must then be recorded.
    pub(crate) fn admit<C>(&mut self, proposal: &Proposal<C>) -> bool {
        let Some(progress) = self.0.get_mut(&proposal.run) else { return false };
        while progress.unseen.pop_front_if(|answer| answer.number < proposal.seen).is_some() {}
        let is_next = proposal.number == progress.next;
        progress.next += u64::from(is_next);
        is_next
    }

    pub(crate) fn record(&mut self, run: RunId, answer: &Answer<O>) {
        if let Some(progress) = self.0.get_mut(&run).filter(|_| !answer.outcomes.is_empty()) {
            progress.unseen.push_back(answer.clone());
        }
    }

    /// The answers from number `from` on, for a run whose replica skipped them by installing a snapshot.
    pub fn answers(&self, run: RunId, from: u64) -> Vec<Answer<O>> {
        let Some(progress) = self.0.get(&run) else { return Vec::new() };
        let answer = |number| {
            let kept = progress.unseen.iter().find(|answer| answer.number == number);
            kept.cloned().unwrap_or(Answer { number, outcomes: Vec::new() })
        };
        (from..progress.next).map(answer).collect()
    }
}
