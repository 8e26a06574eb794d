//! Decides what to ask of the source, and what to acknowledge there.
//!
//! A delivery that is handed back counts towards a quorum queue's delivery limit, so as few as possible are: one
//! message goes ahead alone before the rest stream, and a stream is brought to rest before it is cancelled.

use std::collections::BTreeSet;

const MAX_WINDOW: usize = 2_000;
/// About how much the source should have under way.
const WINDOW_BYTES: usize = 32 << 20;
/// The window where no first message can show the size of the others.
const BLIND_WINDOW: u64 = 100;

#[derive(Clone, Copy, PartialEq)]
pub enum Reading {
    Get,
    GetThenConsume,
    Consume,
}

#[derive(Debug, PartialEq)]
pub enum Request {
    Get,
    Consume { prefetch: u16 },
    Cancel,
    Ack { tag: u64, multiple: bool },
}

#[derive(PartialEq)]
enum Phase {
    Getting,
    Consuming,
    Cancelling,
    Cancelled,
}

/// Both channels are new and messages are forwarded in order, so a delivery's tag is its publish sequence.
pub struct Intake {
    goal: u64,
    reading: Reading,
    phase: Phase,
    window: u64,
    gets: u64,
    received: u64,
    unconfirmed: BTreeSet<u64>,
    confirmed: Vec<u64>,
    /// How many were acknowledged.
    pub moved: u64,
    winding_down: bool,
    dry: bool,
    halted: bool,
}

impl Intake {
    pub fn new(goal: u64, reading: Reading) -> Self {
        Self {
            goal,
            reading,
            phase: Phase::Getting,
            window: BLIND_WINDOW,
            gets: 0,
            received: 0,
            unconfirmed: BTreeSet::new(),
            confirmed: Vec::new(),
            moved: 0,
            winding_down: false,
            dry: false,
            halted: false,
        }
    }

    pub fn forwarded(&mut self, bytes: usize) {
        self.skipped();
        self.unconfirmed.insert(self.received);
        if self.received == 1 && self.phase == Phase::Getting {
            self.window = (WINDOW_BYTES / bytes).clamp(1, MAX_WINDOW) as u64;
        }
    }

    pub fn skipped(&mut self) {
        self.gets = self.gets.saturating_sub(1);
        self.received += 1;
    }

    pub fn found_empty(&mut self) {
        self.gets = self.gets.saturating_sub(1);
        self.dry = true;
    }

    /// Neither broker has sent anything for a while. Messages may have expired since they were counted.
    pub fn idle(&mut self) {
        self.dry |= self.phase == Phase::Consuming && self.unconfirmed.is_empty();
    }

    pub fn cancelled(&mut self) {
        self.phase = Phase::Cancelled;
    }

    /// Takes what is under way, and no more.
    pub fn wind_down(&mut self) {
        self.winding_down = true;
    }

    /// Some message stays behind, so no acknowledgement may cover others.
    pub fn halt(&mut self) {
        self.halted = true;
    }

    pub fn answered(&mut self, tag: u64, multiple: bool, stored: bool) {
        let first = if multiple { 0 } else { tag };
        let answered = self.unconfirmed.extract_if(first..=tag, |_| true);
        self.confirmed.extend(answered.filter(|_| stored));
    }

    pub fn unconfirmed(&self) -> usize {
        self.unconfirmed.len()
    }

    pub fn is_done(&self) -> bool {
        let at_rest = matches!(self.phase, Phase::Getting | Phase::Cancelled) && self.gets == 0;
        at_rest && !self.wants_more() && self.unconfirmed.is_empty()
    }

    pub fn requests(&mut self) -> Vec<Request> {
        let mut requests = Vec::new();
        if self.phase == Phase::Consuming && !self.wants_more() {
            let is_full = self.received - self.moved >= self.window;
            if !(is_full || self.dry || self.halted || self.received >= self.goal) {
                // With acknowledgements held back, the window fills and deliveries cease.
                return requests;
            }
            self.phase = Phase::Cancelling;
            requests.push(Request::Cancel);
        }
        requests.extend(self.acknowledgements());
        while self.phase == Phase::Getting && self.wants_more() {
            let window = if self.moved == 0 { 1 } else { self.window };
            let asked = self.received + self.gets;
            if self.reading == Reading::Consume || (self.reading == Reading::GetThenConsume && self.moved > 0)
            {
                self.phase = Phase::Consuming;
                requests.push(Request::Consume { prefetch: self.window as u16 });
            } else if asked - self.moved < window && asked < self.goal {
                self.gets += 1;
                requests.push(Request::Get);
            } else {
                break;
            }
        }
        requests
    }

    pub fn acknowledgements(&mut self) -> Vec<Request> {
        let Some(&last) = self.confirmed.iter().max() else { return Vec::new() };
        self.moved += self.confirmed.len() as u64;
        let confirmed = self.confirmed.drain(..);
        if self.halted || self.unconfirmed.first().is_some_and(|first| *first < last) {
            confirmed.map(|tag| Request::Ack { tag, multiple: false }).collect()
        } else {
            vec![Request::Ack { tag: last, multiple: true }]
        }
    }

    fn wants_more(&self) -> bool {
        let stopped = self.winding_down || self.dry || self.halted || self.phase == Phase::Cancelled;
        !stopped && self.received < self.goal
    }
}

#[cfg(test)]
mod tests {
    use super::{Request::*, *};

    /// The first message has moved, and the window is four.
    fn streaming() -> Intake {
        let mut intake = Intake::new(100, Reading::GetThenConsume);
        assert_eq!(intake.requests(), [Get]);
        intake.forwarded(WINDOW_BYTES / 4);
        assert_eq!(intake.requests(), []);
        intake.answered(1, false, true);
        assert_eq!(intake.requests(), [Ack { tag: 1, multiple: true }, Consume { prefetch: 4 }]);
        (0..3).for_each(|_| intake.forwarded(1));
        intake
    }

    #[test]
    fn no_acknowledgement_covers_a_message_that_is_unconfirmed_or_refused() {
        let mut intake = streaming();
        intake.answered(3, false, true);
        assert_eq!(intake.requests(), [Ack { tag: 3, multiple: false }]);
        intake.answered(2, false, false);
        intake.halt();
        intake.answered(4, true, true);
        assert_eq!(intake.requests(), [Cancel, Ack { tag: 4, multiple: false }]);
        assert_eq!(intake.moved, 3);
    }

    #[test]
    fn an_interrupted_stream_is_cancelled_only_once_nothing_more_can_be_under_way() {
        let mut intake = streaming();
        intake.wind_down();
        intake.answered(4, true, true);
        assert_eq!(intake.requests(), []);
        intake.forwarded(1);
        assert_eq!(intake.requests(), [Cancel, Ack { tag: 4, multiple: true }]);
        intake.cancelled();
        assert!(!intake.is_done());
        intake.answered(5, false, true);
        assert!(intake.is_done());
    }
}
