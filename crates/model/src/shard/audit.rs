//! How replicas find out that they differ. Each folds what it does into a hash, and all seal that at the same
//! entries. Every node then puts its seal in the log, where the others compare it with their own.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::Outcome;
use crate::codec::encode;
use crate::ids::NodeName;
use crate::time::{Millis, Time};

/// Each seal costs every node an entry.
const SEAL_INTERVAL: Millis = Millis(2_000);

/// The hash of all that a replica did before the entry with this stamp.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Seal {
    pub time: Time,
    pub hash: u64,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Audit {
    hash: u64,
    pub seal: Seal,
}

impl Audit {
    /// Every step can be undone, so one difference stays in the hash for good.
    #[inline]
    pub fn note(&mut self, facts: impl IntoIterator<Item = u64>) {
        for fact in facts {
            self.hash =
                (self.hash.rotate_left(23) ^ fact).wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        }
    }

    pub fn note_outcomes(&mut self, outcomes: &[(usize, Outcome)]) {
        if !outcomes.is_empty() {
            self.note(encode(&outcomes).iter().map(|byte| u64::from(*byte)));
        }
    }

    /// An idle shard makes no new seal, and so stays idle.
    pub fn seal_if_due(&mut self, now: Time) {
        if self.hash != self.seal.hash && now >= self.seal.time.after(SEAL_INTERVAL) {
            self.seal = Seal { time: now, hash: self.hash };
        }
    }

    pub fn contradicts(&self, other: Seal) -> bool {
        other.time == self.seal.time && other.hash != self.seal.hash
    }
}

/// The nodes that contradict this replica's latest seal, by what they have instead.
#[derive(Default)]
pub struct Dissent(BTreeMap<Seal, BTreeSet<NodeName>>);

impl Dissent {
    /// Whether a majority now agrees against this replica. Until then, the other node may be the one that is wrong.
    pub fn outvotes(&mut self, node: NodeName, seal: Seal, members: usize) -> bool {
        self.0.retain(|other, _| other.time == seal.time);
        let nodes = self.0.entry(seal).or_default();
        nodes.insert(node);
        nodes.len() > members / 2
    }
}
