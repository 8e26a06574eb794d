//! Time as the log tells it.

use serde::{Deserialize, Serialize};

/// Microseconds since the epoch. Milliseconds would round a deadline down, and release it early.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Time(pub u64);

/// A span of time, in the unit that AMQP clients use.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Millis(pub u64);

impl Millis {
    /// The longest TTL or delay: ten years.
    pub const LONGEST: Self = Self(315_360_000_000);
}

impl Time {
    pub const NEVER: Self = Self(u64::MAX);

    pub fn after(self, span: Millis) -> Self {
        Self(self.0.saturating_add(span.0.saturating_mul(1000)))
    }

    /// The end of an optional span; no span never ends.
    pub fn deadline(self, span: Option<Millis>) -> Self {
        span.map_or(Self::NEVER, |span| self.after(span))
    }

    pub fn seconds(self) -> u64 {
        self.0 / 1_000_000
    }
}

/// Encodes [`Time::NEVER`] in one byte in place of ten.
pub(crate) mod mostly_never {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    use super::Time;

    pub fn serialize<S: Serializer>(time: &Time, serializer: S) -> Result<S::Ok, S::Error> {
        time.0.wrapping_add(1).serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Time, D::Error> {
        u64::deserialize(deserializer).map(|time| Time(time.wrapping_sub(1)))
    }
}
