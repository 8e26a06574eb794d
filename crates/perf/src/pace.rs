//! How much each connection sends, and when.

use std::{sync::Arc, thread, time::Duration};

use tokio::sync::Notify;

use crate::{
    args::Args,
    clock::{Clock, Nanos, SECOND, nanos},
};

const DEFAULT_DURATION: Duration = Duration::from_secs(10);
const MIN_BEAT: Nanos = 200_000;

/// One connection's part of the work.
#[derive(Clone, Copy)]
pub struct Quota {
    pub count: u64,
    pub until: Nanos,
    pub pace: Option<Pace>,
}

impl Quota {
    pub fn of(count: u64) -> Self {
        Self { count, until: Nanos::MAX, pace: None }
    }

    /// The part of connection `index` out of `connections`.
    pub fn share(args: &Args, start: Nanos, index: u32, connections: u32) -> Self {
        let (index, connections) = (u64::from(index), u64::from(connections));
        let duration = args.duration.or(args.count.is_none().then_some(DEFAULT_DURATION));
        Self {
            count: args.count.unwrap_or(u64::MAX).saturating_sub(index).div_ceil(connections),
            until: duration.map_or(Nanos::MAX, |duration| start + nanos(duration)),
            pace: args.rate.map(|rate| Pace {
                first: start + index * SECOND / u64::from(rate),
                gap: (connections * SECOND) as f64 / f64::from(rate),
            }),
        }
    }

    pub fn allows(&self, done: u64, now: Nanos) -> bool {
        done < self.count && now < self.until
    }
}

/// A fixed timetable. It does not slip when the broker stalls, so a stall shows in every latency it causes.
#[derive(Clone, Copy)]
pub struct Pace {
    first: Nanos,
    gap: f64,
}

impl Pace {
    pub fn time_of(&self, sequence: u64) -> Nanos {
        self.first + (sequence as f64 * self.gap) as Nanos
    }

    /// Beats with the timetable until the handle is dropped. It is a thread because tokio's timers round
    /// up to a millisecond, which would count as the broker's latency.
    pub fn metronome(self, clock: Clock) -> Arc<Notify> {
        let beat = Arc::new(Notify::new());
        let listener = Arc::downgrade(&beat);
        let stride = (MIN_BEAT as f64 / self.gap).ceil() as usize;
        thread::spawn(move || {
            for sequence in (0..).step_by(stride) {
                thread::sleep(Duration::from_nanos(self.time_of(sequence).saturating_sub(clock.now())));
                let Some(listener) = listener.upgrade() else { return };
                listener.notify_one();
            }
        });
        beat
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{args::tests::parse, clock::MILLISECOND};

    #[test]
    fn the_shares_add_up_to_the_count() {
        let args = parse("--count 10").unwrap();
        assert_eq!([0, 1, 2, 3].map(|index| Quota::share(&args, 0, index, 4).count), [3, 3, 2, 2]);
    }

    #[test]
    fn paced_publishers_take_turns() {
        let args = parse("--rate 1000").unwrap();
        let time = |index, sequence| Quota::share(&args, 0, index, 2).pace.unwrap().time_of(sequence);
        assert_eq!([time(0, 0), time(1, 0), time(0, 1), time(1, 1)], [0, 1, 2, 3].map(|n| n * MILLISECOND));
    }

    #[test]
    fn a_count_lifts_the_default_duration() {
        let allows = |line| Quota::share(&parse(line).unwrap(), 0, 0, 1).allows(0, 11 * SECOND);
        assert!(!allows(""));
        assert!(allows("--count 1"));
    }
}
