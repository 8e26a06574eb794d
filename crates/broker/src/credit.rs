//! Shares out the memory for deliveries that are on their way to this node's sockets.

use std::time::{Duration, Instant};

const NODE_BYTES: u64 = 48 << 20;
/// More than a publisher may have in flight, so that one consumer keeps up with it.
const MOST_BYTES: u64 = 8 << 20;
const LEAST_BYTES: u64 = 64 << 10;
/// A new consumer has yet to show that it reads.
const FIRST_BYTES: u64 = 1 << 20;
/// A consumer counts as busy for one or two of these after it has asked for credit.
const PERIOD: Duration = Duration::from_secs(1);

pub(crate) struct Credit {
    period: u64,
    period_began: Instant,
    busy: u64,
    busy_before: u64,
}

/// One consumer's credit.
#[derive(Default)]
pub(crate) struct Share {
    pub bytes: u64,
    /// The period in which it was last counted.
    period: Option<u64>,
}

impl Credit {
    pub fn new(now: Instant) -> Self {
        Self { period: 0, period_began: now, busy: 0, busy_before: 0 }
    }

    pub fn renew(&mut self, share: &mut Share, now: Instant) {
        let elapsed = now.duration_since(self.period_began);
        if elapsed >= PERIOD {
            let busy_before = if elapsed < 2 * PERIOD { self.busy } else { 0 };
            *self = Self { period: self.period + 1, period_began: now, busy: 0, busy_before };
        }
        let counted = share.period.replace(self.period);
        self.busy += u64::from(counted != share.period);
        let most = if counted.is_some() { MOST_BYTES } else { FIRST_BYTES };
        share.bytes = (NODE_BYTES / self.busy.max(self.busy_before)).clamp(LEAST_BYTES, most);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn busy_consumers_divide_the_node_and_idle_ones_take_nothing_from_them() {
        let start = Instant::now();
        let mut credit = Credit::new(start);
        let mut shares: Vec<_> = (0..96).map(|_| Share::default()).collect();
        for _ in 0..2 {
            shares.iter_mut().for_each(|share| credit.renew(share, start));
        }
        assert_eq!(shares.iter().map(|share| share.bytes).sum::<u64>(), NODE_BYTES);

        credit.renew(&mut shares[0], start + 2 * PERIOD);
        assert_eq!(shares[0].bytes, MOST_BYTES);
    }
}
