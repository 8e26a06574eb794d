//! When to send a heartbeat, and when to give up on a client.

use std::time::Duration;

use crate::wire::FRAME_OVERHEAD;

/// Two heartbeat intervals.
const SILENT_TICKS_ALLOWED: u8 = 4;

#[derive(Default)]
pub struct Heartbeat {
    silent_ticks: u8,
    written_bytes: u64,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Tick {
    Rest,
    Send,
    GiveUp,
}

impl Heartbeat {
    pub fn tick_period(heartbeat_seconds: u16) -> Option<Duration> {
        (heartbeat_seconds > 0).then(|| Duration::from_secs(heartbeat_seconds.into()) / 2)
    }

    pub fn heard(&mut self) {
        self.silent_ticks = 0;
    }

    /// Silence counts only while we are `listening`.
    pub fn tick(&mut self, listening: bool, written_bytes: u64) -> Tick {
        self.silent_ticks = if listening { self.silent_ticks.saturating_add(1) } else { 0 };
        let lately = written_bytes - std::mem::replace(&mut self.written_bytes, written_bytes);
        // Our last heartbeat alone is no reason to skip the next.
        match lately > FRAME_OVERHEAD as u64 {
            _ if self.silent_ticks > SILENT_TICKS_ALLOWED => Tick::GiveUp,
            true => Tick::Rest,
            false => Tick::Send,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_client_is_dropped_after_two_whole_intervals_of_silence() {
        let mut heartbeat = Heartbeat::default();
        let ticks = [100, 100, 108, 116, 124].map(|written_bytes| heartbeat.tick(true, written_bytes));
        assert_eq!(ticks, [Tick::Rest, Tick::Send, Tick::Send, Tick::Send, Tick::GiveUp]);
    }

    #[test]
    fn a_pause_in_our_reading_is_not_the_clients_silence() {
        let mut heartbeat = Heartbeat::default();
        assert!((0..100).all(|_| heartbeat.tick(false, 0) == Tick::Send));
        assert_eq!(heartbeat.tick(true, 0), Tick::Send);
    }
}
