//! The faults, as a schedule knows them. The nemesis carries them out.

use std::fmt;
use std::ops::Range;
use std::time::Duration;

use crate::lab::Need;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Kill,
    KillMajority,
    KillAll,
    Restart,
    Freeze,
    /// The node wakes up to clients whose run has ended.
    LongFreeze,
    KillInCheckpoint,
    KillInSnapshot,
    KillInRejoin,
    Isolate,
    Halves,
    OneWay,
    Bridge,
    Flap,
    PacketLoss,
    SlowLink,
    PowerCut,
    PowerCutAll,
    FullDisk,
    Wipe,
    Truncate,
    FlipBit,
    ClockForward,
    ClockBack,
}

/// Whom a fault may strike.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Victims {
    One,
    /// The largest one.
    Minority,
    Majority,
    All,
    /// One of the minority that may lose its data in this schedule.
    Fragile,
    /// The one node whose clock may be wrong in this schedule.
    Skewed,
}

pub struct Recipe {
    pub kind: Kind,
    pub victims: Victims,
    pub need: Option<Need>,
    /// One of these spans is drawn, and then a length from it.
    pub lengths_ms: &'static [Range<u64>],
}

const BRIEF: Range<u64> = 50..700;
/// An election takes up to 1.8 s of silence, and the end of a run 3 s.
const MIDDLING: Range<u64> = 1_500..3_600;
const LONG: Range<u64> = 3_600..5_000;

const fn brief(kind: Kind, victims: Victims, need: Option<Need>) -> Recipe {
    Recipe { kind, victims, need, lengths_ms: &[BRIEF] }
}

const fn lingering(kind: Kind, victims: Victims, need: Option<Need>) -> Recipe {
    Recipe { kind, victims, need, lengths_ms: &[BRIEF, MIDDLING, LONG] }
}

pub const RECIPES: &[Recipe] = &[
    brief(Kind::Kill, Victims::One, None),
    brief(Kind::KillMajority, Victims::Majority, None),
    brief(Kind::KillAll, Victims::All, None),
    brief(Kind::Restart, Victims::One, None),
    lingering(Kind::Freeze, Victims::One, None),
    Recipe { kind: Kind::LongFreeze, victims: Victims::One, need: None, lengths_ms: &[LONG] },
    brief(Kind::KillInCheckpoint, Victims::One, None),
    brief(Kind::KillInSnapshot, Victims::Fragile, None),
    brief(Kind::KillInRejoin, Victims::Fragile, None),
    lingering(Kind::Isolate, Victims::One, Some(Need::Network)),
    lingering(Kind::Halves, Victims::Minority, Some(Need::Network)),
    lingering(Kind::OneWay, Victims::One, Some(Need::Network)),
    lingering(Kind::Bridge, Victims::One, Some(Need::Network)),
    lingering(Kind::Flap, Victims::One, Some(Need::Network)),
    lingering(Kind::PacketLoss, Victims::One, Some(Need::Network)),
    lingering(Kind::SlowLink, Victims::One, Some(Need::Network)),
    brief(Kind::PowerCut, Victims::One, Some(Need::Disks)),
    brief(Kind::PowerCutAll, Victims::All, Some(Need::Disks)),
    brief(Kind::FullDisk, Victims::One, Some(Need::Disks)),
    brief(Kind::Wipe, Victims::Fragile, None),
    brief(Kind::Truncate, Victims::Fragile, None),
    brief(Kind::FlipBit, Victims::Fragile, None),
    lingering(Kind::ClockForward, Victims::Skewed, Some(Need::Clock)),
    lingering(Kind::ClockBack, Victims::Skewed, Some(Need::Clock)),
];

#[derive(Debug, Clone, PartialEq)]
pub struct Fault {
    pub kind: Kind,
    /// By index, from 0.
    pub victims: Vec<usize>,
    pub spared: Vec<usize>,
    /// After the fault before it began.
    pub gap: Duration,
    /// Whether it then waits a little for confirms to flow, so that it does not strike an idle cluster.
    pub awaits_flow: bool,
    pub length: Duration,
    /// Seeds the choices that are left, such as which bit to flip.
    pub seed: u64,
}

impl fmt::Display for Fault {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{:?}", self.kind)?;
        self.victims.iter().try_for_each(|index| write!(out, " {}", index + 1))
    }
}
