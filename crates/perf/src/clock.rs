//! Time, as nanoseconds since the Unix epoch.

use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

pub type Nanos = u64;

pub const MILLISECOND: Nanos = 1_000_000;
pub const SECOND: Nanos = 1000 * MILLISECOND;

/// Starts at wall time, so that another process can read our stamps, and never steps.
#[derive(Clone, Copy)]
pub struct Clock {
    origin: Instant,
    wall: Nanos,
}

impl Clock {
    pub fn start() -> Self {
        let wall = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        Self { origin: Instant::now(), wall: nanos(wall) }
    }

    pub fn now(&self) -> Nanos {
        self.wall + nanos(self.origin.elapsed())
    }
}

pub fn nanos(duration: Duration) -> Nanos {
    duration.as_nanos() as Nanos
}

pub fn seconds(time: Nanos) -> f64 {
    time as f64 / SECOND as f64
}
