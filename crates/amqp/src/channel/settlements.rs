//! Acknowledgements on their way to the broker.

use leveret_broker::{Settle, Settlement};

use super::unacked::Run;

#[derive(Default)]
pub struct Settlements(Vec<Entry>);

struct Entry {
    run: Run,
    how: Settlement,
    /// How many publishes of its batch came first. If one of them fails, this must not take effect.
    after: usize,
}

impl Settlements {
    #[inline]
    pub fn push(&mut self, run: Run, how: Settlement, after: usize) {
        if !self
            .0
            .last_mut()
            .is_some_and(|last| last.how == how && last.after == after && last.run.absorb(run))
        {
            self.0.push(Entry { run, how, after });
        }
    }

    pub fn append(&mut self, mut later: Self) {
        self.0.append(&mut later.0);
    }

    /// Takes those that depend on no more than the first `published` messages.
    pub fn take_due(&mut self, published: usize) -> Self {
        let waiting = self.0.split_off(self.0.partition_point(|entry| entry.after <= published));
        Self(std::mem::replace(&mut self.0, waiting))
    }

    pub fn runs(&self) -> impl Iterator<Item = Run> {
        self.0.iter().map(|entry| entry.run)
    }

    /// As few settles as will keep each consumer's order, which is the order of its dead letters.
    pub fn to_settles(&self) -> Vec<Settle> {
        let mut entries: Vec<_> = self.0.iter().collect();
        entries.sort_by_key(|entry| entry.run.consumer);
        let groups =
            entries.chunk_by(|left, right| left.run.consumer == right.run.consumer && left.how == right.how);
        let settle = |group: &[&Entry]| {
            let mut numbers: Vec<_> = group.iter().map(|entry| entry.run.numbers()).collect();
            numbers.dedup_by(|next, kept| {
                let continues = kept.end == next.start;
                if continues {
                    kept.end = next.end;
                }
                continues
            });
            Settle { consumer: group[0].run.consumer, how: group[0].how, numbers }
        };
        groups.map(settle).collect()
    }
}
