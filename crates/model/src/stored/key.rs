//! The layout of a shard's keys: a space, then a key that sorts as its value does.

use bytes::Buf;
use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};

use crate::time::Time;

/// The first byte of every key.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) enum Owner {
    ShardRecord,
    QueueRecord,
    Queue,
    Unrouted,
    QueueLane,
    ScheduleLane,
    Holder,
    ScheduleIds,
    Graves,
    SharedMessages,
}

/// The key range of one collection.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Space {
    owner: Owner,
    id: u64,
    part: u64,
}

impl Space {
    pub const PREFIX_BYTES: usize = 17;

    pub const fn new(owner: Owner, id: u64, part: u64) -> Self {
        Self { owner, id, part }
    }

    pub fn start(self) -> Vec<u8> {
        let mut key = Vec::with_capacity(Self::PREFIX_BYTES + 24);
        key.push(self.owner as u8);
        key.extend(self.id.to_be_bytes());
        key.extend(self.part.to_be_bytes());
        key
    }

    /// Longer than any key, and so above them all.
    pub fn end(self) -> Vec<u8> {
        let mut key = self.start();
        key.extend([0xff; 25]);
        key
    }

    pub fn key(self, key: impl Key) -> Vec<u8> {
        let mut bytes = self.start();
        key.put(&mut bytes);
        bytes
    }
}

/// At most 24 bytes. The default is the lowest.
pub(crate) trait Key: Copy + Ord + Default {
    fn put(self, out: &mut Vec<u8>);
    fn take(bytes: &mut &[u8]) -> Self;
}

impl Key for u64 {
    fn put(self, out: &mut Vec<u8>) {
        out.extend(self.to_be_bytes());
    }

    fn take(bytes: &mut &[u8]) -> Self {
        bytes.get_u64()
    }
}

impl Key for Time {
    fn put(self, out: &mut Vec<u8>) {
        self.0.put(out);
    }

    fn take(bytes: &mut &[u8]) -> Self {
        Self(u64::take(bytes))
    }
}

impl<A: Key, B: Key> Key for (A, B) {
    fn put(self, out: &mut Vec<u8>) {
        self.0.put(out);
        self.1.put(out);
    }

    fn take(bytes: &mut &[u8]) -> Self {
        (A::take(bytes), B::take(bytes))
    }
}

/// A fixed-size key for text of any length: the first half of its SHA-256.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Digest(pub u64, pub u64);

impl Digest {
    pub fn of(parts: &[&[u8]]) -> Self {
        let mut hasher = Sha256::new();
        for part in parts {
            hasher.update((part.len() as u32).to_be_bytes());
            hasher.update(part);
        }
        Self::take(&mut hasher.finalize().as_ref())
    }

    /// A number from 0 up to 1, the same on every replica.
    pub fn fraction(self) -> f64 {
        (self.0 >> 11) as f64 / (1u64 << 53) as f64
    }
}

impl Key for Digest {
    fn put(self, out: &mut Vec<u8>) {
        (self.0, self.1).put(out);
    }

    fn take(bytes: &mut &[u8]) -> Self {
        Self(u64::take(bytes), u64::take(bytes))
    }
}
