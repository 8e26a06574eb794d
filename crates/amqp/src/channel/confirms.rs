//! Answers publishes in the order they came: returns first, then as few confirms as will do.

use std::collections::VecDeque;

use leveret_broker::Verdict;
use leveret_model::message::Message;

use super::call::{BatchNumber, Verdicts};
use crate::gauge::Charge;
use crate::wire::{Envelope, MethodId, Output};

/// Copies of the mandatory messages of a batch, by ascending index.
#[derive(Default)]
pub struct Returnable(Vec<(usize, Message)>);

impl Returnable {
    pub fn new(messages: &[Message], mandatory: &[usize]) -> Self {
        Self(mandatory.iter().filter_map(|&index| Some((index, messages.get(index)?.clone()))).collect())
    }

    pub fn write(&self, channel: u16, verdicts: &Verdicts, output: &mut Output) {
        for (index, verdict) in verdicts {
            if *verdict == Verdict::Unroutable
                && let Ok(position) = self.0.binary_search_by_key(index, |(index, _)| *index)
            {
                // The copy was made before the broker took `BCC` out. The original passed, so this cannot fail.
                let mut message = self.0[position].1.clone();
                let _ = message.admit();
                output.message(channel, Envelope::NoRoute, &message);
            }
        }
    }
}

#[derive(Default)]
pub struct Confirms {
    pub enabled: bool,
    last_tag: u64,
    /// The number of the first of `batches`.
    oldest: BatchNumber,
    batches: VecDeque<Unanswered>,
    batches_with_returnable: usize,
}

struct Unanswered {
    /// How many of its messages get a confirm: all or none.
    confirms: usize,
    returnable: Returnable,
    verdicts: Option<Verdicts>,
    _charge: Charge,
}

impl Confirms {
    pub fn next_batch(&self) -> BatchNumber {
        self.oldest + self.batches.len() as u64
    }

    pub fn expect(&mut self, count: usize, returnable: Returnable, charge: Charge) {
        self.batches_with_returnable += usize::from(!returnable.0.is_empty());
        let confirms = if self.enabled { count } else { 0 };
        self.batches.push_back(Unanswered { confirms, returnable, verdicts: None, _charge: charge });
    }

    /// Without verdicts, the whole batch has been refused.
    pub fn resolve(&mut self, number: BatchNumber, verdicts: Option<Verdicts>) {
        if let Some(batch) = number.checked_sub(self.oldest).and_then(|at| self.batches.get_mut(at as usize))
        {
            let all_refused = || (0..batch.confirms).map(|index| (index, Verdict::Refused)).collect();
            batch.verdicts = Some(verdicts.unwrap_or_else(all_refused));
        }
    }

    /// Writes the answers that no earlier batch holds up.
    pub fn write(&mut self, channel: u16, output: &mut Output) {
        let mut streak = Streak { channel, method: MethodId::ACK, length: 0, last_tag: self.last_tag };
        while let Some(Unanswered { confirms, returnable, verdicts: Some(verdicts), .. }) =
            self.batches.front()
        {
            returnable.write(channel, verdicts, output);
            let mut answered = 0;
            for (index, verdict) in verdicts {
                if *verdict == Verdict::Refused && (answered..*confirms).contains(index) {
                    streak.extend(MethodId::ACK, index - answered, output);
                    streak.extend(MethodId::NACK, 1, output);
                    answered = index + 1;
                }
            }
            streak.extend(MethodId::ACK, confirms - answered, output);
            self.batches_with_returnable -= usize::from(!returnable.0.is_empty());
            self.batches.pop_front();
            self.oldest += 1;
        }
        streak.end(output);
        self.last_tag = streak.last_tag;
    }

    pub fn is_empty(&self) -> bool {
        self.batches.is_empty()
    }

    pub fn may_return(&self) -> bool {
        self.batches_with_returnable > 0
    }

    pub fn unconfirmed(&self) -> u64 {
        self.batches.iter().map(|batch| batch.confirms as u64).sum()
    }
}

/// Consecutive publishes with the same answer, which one frame gives.
struct Streak {
    channel: u16,
    method: MethodId,
    length: usize,
    last_tag: u64,
}

impl Streak {
    fn extend(&mut self, method: MethodId, count: usize, output: &mut Output) {
        if count > 0 && method != self.method {
            self.end(output);
            self.method = method;
        }
        self.length += count;
        self.last_tag += count as u64;
    }

    fn end(&mut self, output: &mut Output) {
        if self.length > 0 {
            output.confirm(self.channel, self.method, self.last_tag, self.length > 1);
            self.length = 0;
        }
    }
}
