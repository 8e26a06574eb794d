//! A clock that stands still while this process does. A node that was stopped or starved has heard
//! nothing in that time, which says nothing about its peers.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

pub(crate) const TICK: Duration = Duration::from_millis(100);

/// The most that one gap between ticks counts for.
const LONGEST_GAP: Duration = Duration::from_millis(200);

pub(crate) struct AwakeClock(Mutex<(Instant, Duration)>);

impl AwakeClock {
    pub fn starting_at(now: Instant) -> Self {
        Self(Mutex::new((now, Duration::ZERO)))
    }

    /// Call this every [`TICK`], from the thread that listens to peers.
    pub fn tick(&self, now: Instant) {
        let awake = self.read(now);
        *self.0.lock() = (now, awake);
    }

    pub fn read(&self, now: Instant) -> Duration {
        let (ticked, awake) = *self.0.lock();
        awake + now.saturating_duration_since(ticked).min(LONGEST_GAP)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_minute_spent_stopped_counts_as_a_moment() {
        let start = Instant::now();
        let clock = AwakeClock::starting_at(start);
        (1..=10).for_each(|tick| clock.tick(start + TICK * tick));
        assert_eq!(clock.read(start + TICK * 10), TICK * 10);

        let resumed = start + Duration::from_secs(60);
        assert_eq!(clock.read(resumed), TICK * 10 + LONGEST_GAP);
        clock.tick(resumed);
        assert_eq!(clock.read(resumed + TICK), TICK * 11 + LONGEST_GAP);
    }
}
