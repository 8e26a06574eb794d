//! Which messages are owed, which came, and which came twice.

use rustc_hash::FxHashMap;

/// A fan-out owes one copy of a message to each queue; anything else owes only copy 0.
#[derive(Default)]
pub struct Ledger {
    owed: u64,
    settled: u64,
    doubled: u64,
    seen: CopySet,
    /// Nacked, and so far not delivered. The broker may do either with these.
    excused: CopySet,
}

impl Ledger {
    pub fn expect(&mut self, copies: u64) {
        self.owed = self.owed.saturating_add(copies);
    }

    #[inline]
    pub fn arrive(&mut self, id: u64, copy: u32) {
        if self.seen.insert(id, copy) {
            self.settled += 1;
        } else if !self.excused.remove(id, copy) {
            self.doubled += 1;
        }
    }

    pub fn excuse(&mut self, id: u64, copy: u32) {
        if self.seen.insert(id, copy) {
            self.settled += 1;
            self.excused.insert(id, copy);
        }
    }

    pub fn missing(&self) -> u64 {
        self.owed.saturating_sub(self.settled)
    }

    pub fn doubled(&self) -> u64 {
        self.doubled
    }
}

/// A sparse bitmap. A publisher's ids are consecutive, so 64 of them share an entry.
#[derive(Default)]
struct CopySet(FxHashMap<(u64, u32), u64>);

impl CopySet {
    #[inline]
    fn insert(&mut self, id: u64, copy: u32) -> bool {
        !self.set(id, copy, true)
    }

    fn remove(&mut self, id: u64, copy: u32) -> bool {
        self.set(id, copy, false)
    }

    #[inline]
    fn set(&mut self, id: u64, copy: u32, present: bool) -> bool {
        let (word, bit) = (self.0.entry((id / 64, copy)).or_default(), 1 << (id % 64));
        let was_present = *word & bit != 0;
        *word = if present { *word | bit } else { *word & !bit };
        was_present
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_double_does_not_hide_a_loss() {
        let mut ledger = Ledger::default();
        ledger.expect(3);
        [0, 64, 64].into_iter().for_each(|id| ledger.arrive(id, 0));
        assert_eq!((ledger.missing(), ledger.doubled()), (1, 1));
    }

    #[test]
    fn the_copies_of_a_fan_out_are_not_doubles() {
        let mut ledger = Ledger::default();
        ledger.expect(2);
        ledger.arrive(7, 0);
        ledger.arrive(7, 1);
        assert_eq!((ledger.missing(), ledger.doubled()), (0, 0));
    }

    #[test]
    fn a_nacked_message_may_come_once_or_never_and_hides_no_loss() {
        let mut ledger = Ledger::default();
        ledger.expect(3);
        ledger.excuse(0, 0);
        ledger.excuse(1, 0);
        ledger.arrive(1, 0);
        assert_eq!((ledger.missing(), ledger.doubled()), (1, 0));
        ledger.arrive(1, 0);
        assert_eq!(ledger.doubled(), 1);
    }
}
