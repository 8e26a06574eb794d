//! Batches one run's commands for one group, numbers the batches, and keeps them until they are answered.

use std::collections::VecDeque;

use bytes::Bytes;
use leveret_model::ids::RunId;
use leveret_model::runs::{Answer, Proposal};
use tokio::sync::oneshot;

/// Enough to overlap the network, the disk and applying. More would only make the batches smaller.
const MAX_IN_FLIGHT: usize = 3;
/// A batch ends with the submission that takes it past this.
const BATCH_BYTES: usize = 1 << 20;

/// The outcomes of a submission's commands, by index. A command that simply worked has none.
pub(crate) type Outcomes<O> = Vec<(usize, O)>;

/// Commands that go into one entry together. With none, it only waits for those before it.
pub(crate) struct Submission<C, O> {
    pub run: RunId,
    pub commands: Vec<C>,
    pub weight: usize,
    /// Dropped if the run ends first.
    pub reply: Option<oneshot::Sender<Outcomes<O>>>,
}

impl<C, O> actix::Message for Submission<C, O> {
    type Result = ();
}

struct Flight<O> {
    number: u64,
    payload: Bytes,
    /// Each with the range of its commands.
    replies: Vec<(std::ops::Range<usize>, oneshot::Sender<Outcomes<O>>)>,
}

pub(crate) struct Proposer<C, O> {
    pub run: RunId,
    next_number: u64,
    waiting: VecDeque<Submission<C, O>>,
    /// Something in `waiting` must go as soon as there is room.
    is_urgent: bool,
    in_flight: VecDeque<Flight<O>>,
}

impl<C, O> Proposer<C, O> {
    pub fn new(run: RunId) -> Self {
        Self { run, next_number: 0, waiting: VecDeque::new(), is_urgent: false, in_flight: VecDeque::new() }
    }

    pub fn submit(&mut self, submission: Submission<C, O>) {
        if !submission.commands.is_empty() || !self.waiting.is_empty() {
            self.defer(submission);
            return self.hurry();
        }
        match (submission.reply, self.in_flight.back_mut()) {
            (Some(reply), Some(last)) => last.replies.push((0..0, reply)),
            (Some(reply), None) => _ = reply.send(Vec::new()),
            (None, _) => {}
        }
    }

    /// Keeps it for the next proposal, but is no reason to make one.
    pub fn defer(&mut self, submission: Submission<C, O>) {
        self.waiting.push_back(submission);
    }

    pub fn hurry(&mut self) {
        self.is_urgent = !self.waiting.is_empty();
    }

    pub fn can_send(&self) -> bool {
        self.is_urgent && self.in_flight.len() < MAX_IN_FLIGHT
    }

    pub fn is_idle(&self) -> bool {
        self.waiting.is_empty() && self.in_flight.is_empty()
    }

    /// The number of the first proposal that has no answer yet.
    pub fn unanswered(&self) -> u64 {
        self.in_flight.front().map_or(self.next_number, |flight| flight.number)
    }

    pub fn in_flight(&self) -> impl Iterator<Item = &Bytes> {
        self.in_flight.iter().map(|flight| &flight.payload)
    }

    /// Makes the next proposal: of what is waiting, or `empty`.
    pub fn send(&mut self, empty: bool, encode: impl FnOnce(Proposal<C>) -> Bytes) -> Bytes {
        let (mut commands, mut replies, mut weight) = (Vec::new(), Vec::new(), 0);
        while let Some(mut next) = self.waiting.pop_front_if(|_| !empty && weight < BATCH_BYTES) {
            let start = commands.len();
            commands.append(&mut next.commands);
            replies.extend(next.reply.map(|reply| (start..commands.len(), reply)));
            weight += next.weight;
        }
        self.hurry();
        let number = self.next_number;
        let payload = encode(Proposal { run: self.run, number, seen: self.unanswered(), commands });
        self.next_number += 1;
        self.in_flight.push_back(Flight { number, payload: payload.clone(), replies });
        payload
    }

    pub fn answer(&mut self, answer: Answer<O>) {
        let Some(flight) = self.in_flight.pop_front_if(|flight| flight.number == answer.number) else {
            return;
        };
        let mut outcomes = answer.outcomes.into_iter().peekable();
        for (range, reply) in flight.replies {
            let up_to_its_end = std::iter::from_fn(|| outcomes.next_if(|(index, _)| *index < range.end));
            let its_own =
                up_to_its_end.filter_map(|(index, outcome)| Some((index.checked_sub(range.start)?, outcome)));
            _ = reply.send(its_own.collect());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    type Letters = Proposer<char, char>;

    fn submit(proposer: &mut Letters, commands: &str) -> oneshot::Receiver<Outcomes<char>> {
        let (reply, outcomes) = oneshot::channel();
        proposer.submit(Submission {
            run: RunId(1),
            commands: commands.chars().collect(),
            weight: 1,
            reply: Some(reply),
        });
        outcomes
    }

    fn send(proposer: &mut Letters) -> Bytes {
        proposer.send(false, |proposal| String::from_iter(proposal.commands).into())
    }

    #[test]
    fn submissions_share_an_entry_and_each_gets_its_own_outcomes() {
        let mut proposer = Letters::new(RunId(1));
        let mut first = submit(&mut proposer, "ab");
        proposer.submit(Submission { run: RunId(1), commands: vec!['c'], weight: 1, reply: None });
        let mut last = submit(&mut proposer, "de");
        assert_eq!(send(&mut proposer), "abcde");

        proposer.answer(Answer { number: 0, outcomes: vec![(1, 'B'), (2, 'C'), (4, 'E')] });
        assert_eq!(first.try_recv(), Ok(vec![(1, 'B')]));
        assert_eq!(last.try_recv(), Ok(vec![(1, 'E')]));
        assert!(proposer.is_idle());
    }

    #[test]
    fn a_deferred_submission_rides_with_the_next_and_a_barrier_sends_it() {
        for (next, entry) in [("b", "ab"), ("", "a")] {
            let mut proposer = Letters::new(RunId(1));
            proposer.defer(Submission { run: RunId(1), commands: vec!['a'], weight: 1, reply: None });
            assert!(!proposer.can_send());
            let _outcomes = submit(&mut proposer, next);
            assert!(proposer.can_send());
            assert_eq!(send(&mut proposer), entry);
        }
    }

    #[test]
    fn an_empty_submission_waits_for_those_before_it_and_costs_no_entry() {
        let mut proposer = Letters::new(RunId(1));
        assert_eq!(submit(&mut proposer, "").try_recv(), Ok(vec![]));

        let _publish = submit(&mut proposer, "a");
        send(&mut proposer);
        let mut barrier = submit(&mut proposer, "");
        assert!(!proposer.can_send() && barrier.try_recv().is_err());

        proposer.answer(Answer { number: 0, outcomes: vec![(0, 'A')] });
        assert_eq!(barrier.try_recv(), Ok(vec![]));
    }
}
