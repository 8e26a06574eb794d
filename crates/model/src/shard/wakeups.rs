//! The one index by due time. Each queue and exchange keeps its own deadlines in storage, and only its earliest
//! here.

use std::collections::BTreeSet;

use crate::ids::{ExchangeId, QueueId};
use crate::time::Time;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Sleeper {
    Queue(QueueId),
    Exchange(ExchangeId),
}

#[derive(Default)]
pub(super) struct Wakeups(BTreeSet<(Time, Sleeper)>);

impl Wakeups {
    #[inline]
    pub fn set(&mut self, sleeper: Sleeper, old: Time, new: Time) {
        if old != new {
            self.0.remove(&(old, sleeper));
            if new != Time::NEVER {
                self.0.insert((new, sleeper));
            }
        }
    }

    pub fn next_due(&self) -> Time {
        self.0.first().map_or(Time::NEVER, |(due, _)| *due)
    }

    /// Who is due first, and how far it may go before it is another's turn.
    #[inline]
    pub fn first_due(&self, now: Time) -> Option<(Sleeper, Time)> {
        let (_, sleeper) = self.0.first().filter(|(due, _)| *due <= now)?;
        Some((*sleeper, self.0.iter().nth(1).map_or(now, |(next, _)| now.min(*next))))
    }
}
