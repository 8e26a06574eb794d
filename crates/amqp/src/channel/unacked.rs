//! The delivery tags that a client has yet to acknowledge, as runs.

use std::collections::BTreeMap;
use std::ops::Range;

use leveret_model::ids::ConsumerId;

/// Consecutive tags that stand for consecutive deliveries of one consumer.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Run {
    pub consumer: ConsumerId,
    pub first_tag: u64,
    pub first_number: u64,
    pub count: u64,
}

impl Run {
    pub fn numbers(&self) -> Range<u64> {
        self.first_number..self.first_number + self.count
    }

    /// Grows by `next`, if that continues this run.
    #[inline]
    pub fn absorb(&mut self, next: Run) -> bool {
        let continues = self.consumer == next.consumer
            && self.first_tag + self.count == next.first_tag
            && self.first_number + self.count == next.first_number;
        if continues {
            self.count += next.count;
        }
        continues
    }

    fn last_tag(&self) -> u64 {
        self.first_tag + self.count - 1
    }

    fn take_front(&mut self, count: u64) -> Run {
        let front = Run { count, ..*self };
        self.first_tag += count;
        self.first_number += count;
        self.count -= count;
        front
    }
}

/// Keyed by last tag, so that acknowledging in order changes no key.
#[derive(Default)]
pub struct Unacked(BTreeMap<u64, Run>);

#[derive(Debug, PartialEq, Eq)]
pub struct UnknownTag;

impl Unacked {
    pub fn insert(&mut self, mut run: Run) {
        if let Some(last) = self.0.last_entry()
            && let mut joined = *last.get()
            && joined.absorb(run)
        {
            last.remove();
            run = joined;
        }
        self.0.insert(run.last_tag(), run);
    }

    /// Removes `tag`, and with `multiple` all before it; there, 0 means all. An unknown tag removes nothing.
    #[inline]
    pub fn take(&mut self, tag: u64, multiple: bool, mut taken: impl FnMut(Run)) -> Result<(), UnknownTag> {
        if multiple && tag == 0 {
            self.take_all().for_each(taken);
            return Ok(());
        }
        let (&key, run) =
            self.0.range_mut(tag..).next().filter(|(_, run)| run.first_tag <= tag).ok_or(UnknownTag)?;
        let before = run.take_front(tag - run.first_tag);
        let found = run.take_front(1);
        if run.count == 0 {
            self.0.remove(&key);
        }
        if before.count > 0 {
            self.0.insert(before.last_tag(), before);
        }
        while multiple && let Some(earlier) = self.0.first_entry().filter(|entry| *entry.key() < tag) {
            taken(earlier.remove());
        }
        taken(found);
        Ok(())
    }

    pub fn take_all(&mut self) -> impl Iterator<Item = Run> + use<> {
        std::mem::take(&mut self.0).into_values()
    }
}

#[cfg(test)]
mod tests {
    use leveret_model::ids::RunId;
    use rand::rngs::StdRng;
    use rand::{Rng, SeedableRng};

    use super::*;

    fn single(consumer: u64, first_tag: u64, first_number: u64) -> Run {
        Run { consumer: ConsumerId { run: RunId(1), number: consumer }, first_tag, first_number, count: 1 }
    }

    #[test]
    fn one_consumers_deliveries_take_one_entry() {
        let mut unacked = Unacked::default();
        (0..100_000).for_each(|number| unacked.insert(single(7, number + 1, number)));
        assert_eq!(unacked.take_all().collect::<Vec<_>>(), [Run { count: 100_000, ..single(7, 1, 0) }]);
    }

    #[test]
    fn runs_behave_like_a_map_of_single_tags() {
        for seed in 0..50 {
            let mut random = StdRng::seed_from_u64(seed);
            let (mut unacked, mut plain) = (Unacked::default(), BTreeMap::new());
            let (mut last_tag, mut numbers) = (0, [0; 2]);
            for _ in 0..200 {
                let consumer = random.random_range(0..2);
                for _ in 0..random.random_range(0..6) {
                    last_tag += 1;
                    let run = single(consumer as u64, last_tag, numbers[consumer]);
                    numbers[consumer] += 1;
                    unacked.insert(run);
                    plain.insert(last_tag, run);
                }

                let (tag, multiple) = (random.random_range(0..last_tag + 2), random.random_ratio(1, 8));
                let expected = match (tag, multiple) {
                    (0, true) => Ok(0..=u64::MAX),
                    _ if !plain.contains_key(&tag) => Err(UnknownTag),
                    (_, true) => Ok(0..=tag),
                    (_, false) => Ok(tag..=tag),
                };
                let expected =
                    expected.map(|tags| plain.extract_if(tags, |_, _| true).map(|(_, run)| run).collect());
                let mut taken = Vec::new();
                let result = unacked
                    .take(tag, multiple, |mut run| taken.extend((0..run.count).map(|_| run.take_front(1))));
                assert_eq!(result.map(|()| taken), expected, "seed {seed}");
            }
        }
    }
}
