//! The time that entries are stamped with.
//!
//! It runs at the pace of the monotonic clock and only ever steps forward: to a stamp that was
//! applied, and to the latest wall time that a majority of the nodes has reached. Every node keeps
//! it all the time, so a new leader has nothing to catch up on.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Instant, SystemTime};

use parking_lot::Mutex;
use tokio::sync::SetOnce;

use crate::NodeName;

/// A reading older than this no longer speaks for its node.
const READING_LIFE_MICROS: i64 = 2_000_000;

/// A time of day is held as an *offset*: its microseconds less those of our monotonic clock.
pub(crate) struct Clock {
    started: Instant,
    offset: AtomicI64,
    members: usize,
    readings: Mutex<BTreeMap<NodeName, Reading>>,
    agreed: SetOnce<()>,
}

/// A peer's wall clock, read at some moment between two times of our monotonic clock.
#[derive(Clone, Copy)]
pub(crate) struct Reading {
    pub asked_micros: i64,
    pub answered_micros: i64,
    pub wall_micros: i64,
}

impl Reading {
    /// Our own offset if the reading allows it, and otherwise the earliest that it allows.
    fn offset(self, own: i64) -> i64 {
        let earliest = self.wall_micros - self.answered_micros;
        let latest = self.wall_micros - self.asked_micros;
        if (earliest..=latest).contains(&own) { own } else { earliest }
    }
}

/// The latest offset that a majority's wall clocks have reached, if a majority has been read.
fn agreed_offset(own: i64, peers: impl Iterator<Item = Reading>, members: usize) -> Option<i64> {
    let mut offsets: Vec<i64> = peers.map(|reading| reading.offset(own)).chain([own]).collect();
    offsets.sort_unstable_by(|a, b| b.cmp(a));
    offsets.get(members / 2).copied()
}

pub(crate) fn wall_micros() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_micros() as i64)
}

impl Clock {
    pub fn new(members: usize) -> Self {
        let (offset, readings) = Default::default();
        let clock = Self { started: Instant::now(), offset, members, readings, agreed: SetOnce::new() };
        clock.step();
        clock
    }

    pub fn monotonic_micros(&self) -> i64 {
        self.started.elapsed().as_micros() as i64
    }

    /// Until a majority has been read, the best guess is our own wall clock.
    pub fn now_micros(&self) -> u64 {
        let now = self.monotonic_micros() + self.offset.load(Relaxed);
        if self.agreed.initialized() { now as u64 } else { now.max(wall_micros()) as u64 }
    }

    /// Waits until the time is more than a guess.
    pub async fn stamp_micros(&self) -> u64 {
        self.agreed.wait().await;
        self.now_micros()
    }

    pub fn observe_stamp(&self, stamp_micros: u64) {
        self.offset.fetch_max(stamp_micros as i64 - self.monotonic_micros(), Relaxed);
    }

    pub fn observe_peer(&self, node: NodeName, reading: Reading) {
        self.readings.lock().insert(node, reading);
        self.step();
    }

    /// Steps forward to wall time, as far as a majority agrees.
    pub fn step(&self) {
        // In this order, a pause between the two readings errs towards the past.
        let (wall, now) = (wall_micros(), self.monotonic_micros());
        let readings = self.readings.lock();
        let fresh = readings.values().filter(|reading| now - reading.answered_micros < READING_LIFE_MICROS);
        if let Some(offset) = agreed_offset(wall - now, fresh.copied(), self.members) {
            self.offset.fetch_max(offset, Relaxed);
            _ = self.agreed.set(());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOON: i64 = 1_800_000_000_000_000;
    const DAY: i64 = 86_400_000_000;

    /// Peers that are read halfway through a round trip of 400 µs.
    fn agreed(own: i64, peers: &[i64], members: usize) -> Option<i64> {
        let read = |offset| Reading { asked_micros: 0, answered_micros: 400, wall_micros: offset + 200 };
        agreed_offset(own, peers.iter().map(read), members)
    }

    #[test]
    fn healthy_nodes_stamp_their_own_wall_time() {
        assert_eq!(agreed(NOON, &[NOON + 150, NOON - 150], 3), Some(NOON));
        assert_eq!(agreed(NOON, &[NOON - 150], 3), Some(NOON));
        assert_eq!(agreed(NOON, &[], 1), Some(NOON));
    }

    #[test]
    fn one_clock_that_jumps_a_day_moves_nobody() {
        for jump in [DAY, -DAY] {
            assert_eq!(agreed(NOON, &[NOON + jump, NOON], 3), Some(NOON));
            assert_eq!(agreed(NOON + jump, &[NOON, NOON], 3), Some(NOON - 200));
        }
    }

    #[test]
    fn of_two_survivors_that_disagree_the_earlier_counts() {
        assert_eq!(agreed(NOON, &[NOON + DAY], 3), Some(NOON));
        assert_eq!(agreed(NOON + DAY, &[NOON], 3), Some(NOON - 200));
    }

    #[test]
    fn a_minority_agrees_on_nothing() {
        assert_eq!(agreed(NOON, &[], 3), None);
        assert_eq!(agreed(NOON, &[NOON], 5), None);
    }

    #[test]
    fn time_stays_ahead_of_an_applied_stamp_whatever_the_wall_says() {
        let clock = Clock::new(1);
        let tomorrow = (wall_micros() + DAY) as u64;
        clock.observe_stamp(tomorrow);
        clock.step();
        clock.observe_stamp(tomorrow - 1_000_000);
        assert!(clock.now_micros() >= tomorrow);
    }
}
