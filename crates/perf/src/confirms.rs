//! The publishes that await a confirm, which may come in any order.

use std::collections::VecDeque;

use crate::clock::Nanos;

#[derive(Default)]
pub struct Confirms {
    /// Send times from sequence `first` on; `None` once answered.
    sent: VecDeque<Option<Nanos>>,
    first: u64,
    pending: u32,
}

impl Confirms {
    pub fn pending(&self) -> u32 {
        self.pending
    }

    pub fn push(&mut self, sent: Nanos) {
        self.sent.push_back(Some(sent));
        self.pending += 1;
    }

    /// Calls `answered` with the sequence (from 0) and the send time of each publish that `tag` settles.
    pub fn settle(&mut self, tag: u64, multiple: bool, mut answered: impl FnMut(u64, Nanos)) {
        let next = self.first + self.sent.len() as u64;
        let sequences = match (tag, multiple) {
            (0, true) => self.first..next,
            (_, true) => self.first..tag.min(next),
            (_, false) => tag.saturating_sub(1).max(self.first)..tag.min(next),
        };
        for sequence in sequences {
            if let Some(sent) = self.sent[(sequence - self.first) as usize].take() {
                self.pending -= 1;
                answered(sequence, sent);
            }
        }
        while self.sent.front() == Some(&None) {
            self.sent.pop_front();
            self.first += 1;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_publish_is_answered_once_whatever_the_order() {
        let mut confirms = Confirms::default();
        (0..5).for_each(|time| confirms.push(time));
        let mut answered = Vec::new();
        for (tag, multiple) in [(3, false), (3, false), (4, true), (1, false), (99, false)] {
            confirms.settle(tag, multiple, |sequence, _| answered.push(sequence));
        }
        assert_eq!(answered, [2, 0, 1, 3]);
        assert_eq!(confirms.pending(), 1);
    }
}
