//! The ways that a message can take through the broker, and the body that it has.

use std::sync::LazyLock;
use std::time::Duration;

use rand::rngs::StdRng;
use rand::{RngCore, SeedableRng};

pub type Id = u64;

/// Each has one active consumer at a time, so its order can be seen.
pub const ORDERED: [&str; 3] = ["ordered-0", "ordered-1", "ordered-2"];
pub const SHARED: &str = "shared";
pub const JOBS: &str = "jobs";
pub const BACKLOG: &str = "backlog";
pub const PARKED: &str = "leveret.parked";

pub const LARGEST_BODY: usize = 1 << 20;
const ID_BYTES: usize = size_of::<Id>();

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Flow {
    /// To one of [`ORDERED`], through two exchanges in turn.
    Ordered(usize),
    /// To consumers that come and go, and give some back.
    Shared,
    Fanout,
    /// Held by a delayed exchange.
    Delayed,
    /// The same, with a cancel that races its release.
    Cancellable,
    /// The same, with no route when it is due.
    Unroutable,
    /// Dead-lettered by its TTL.
    Expiring,
    /// Dead-lettered by its consumer.
    Rejected,
    /// Large, and consumed at once.
    Bulk,
    /// Consumed only once the faults are over, so it lives in checkpoints and snapshots.
    Backlog,
    /// Through a binding that was made a moment ago, to a new queue that dead-letters it.
    Bound(u64),
}

impl Flow {
    /// All that need no new binding.
    pub const STANDING: [Self; 12] = [
        Self::Ordered(0),
        Self::Ordered(1),
        Self::Ordered(2),
        Self::Shared,
        Self::Fanout,
        Self::Delayed,
        Self::Cancellable,
        Self::Unroutable,
        Self::Expiring,
        Self::Rejected,
        Self::Bulk,
        Self::Backlog,
    ];

    /// Where a consumer must get it.
    pub fn queues(self) -> &'static [&'static str] {
        match self {
            Self::Ordered(number) => &ORDERED[number..=number],
            Self::Shared => &[SHARED],
            Self::Fanout => &["left", "right"],
            Self::Delayed | Self::Cancellable | Self::Expiring => &["due"],
            Self::Unroutable => &[PARKED],
            Self::Rejected => &[JOBS, "dead"],
            Self::Bulk => &["bulk"],
            Self::Backlog => &[BACKLOG],
            Self::Bound(_) => &["every-key", "new-keys"],
        }
    }

    pub fn waits(self) -> bool {
        matches!(self, Self::Delayed | Self::Cancellable | Self::Unroutable | Self::Expiring)
    }
}

/// The queues that have consumers.
pub fn consumed_queues() -> Vec<&'static str> {
    let flows = Flow::STANDING.into_iter().chain([Flow::Bound(0)]);
    let mut queues: Vec<_> = flows.flat_map(Flow::queues).copied().collect();
    queues.sort_unstable();
    queues.dedup();
    queues
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Message {
    /// Ids rise in the order of sending.
    pub id: Id,
    pub flow: Flow,
    pub size: usize,
    pub wait: Duration,
}

static NOISE: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let mut noise = vec![0; 2 * LARGEST_BODY];
    StdRng::seed_from_u64(0).fill_bytes(&mut noise);
    noise
});

fn noise(id: Id, size: usize) -> Option<&'static [u8]> {
    NOISE[id.wrapping_mul(7919) as usize % LARGEST_BODY..].get(..size.checked_sub(ID_BYTES)?)
}

impl Message {
    /// Its id, and noise that follows from the id.
    pub fn body(&self) -> Vec<u8> {
        [&self.id.to_be_bytes(), noise(self.id, self.size).expect("a size is in range")].concat()
    }
}

/// The id in a body, if the rest is what goes with it.
pub fn identify(body: &[u8]) -> Option<Id> {
    let (id, rest) = body.split_first_chunk()?;
    let id = Id::from_be_bytes(*id);
    (noise(id, body.len())? == rest).then_some(id)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_body_with_any_bit_flipped_no_longer_passes_for_its_message() {
        let body = Message { id: 41, flow: Flow::Bulk, size: 64, wait: Duration::ZERO }.body();
        assert_eq!(identify(&body), Some(41));
        for bit in 0..body.len() * 8 {
            let mut altered = body.clone();
            altered[bit / 8] ^= 1 << (bit % 8);
            assert_ne!(identify(&altered), Some(41));
        }
    }
}
