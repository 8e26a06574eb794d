//! What a shard's log holds, and what comes of it.

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::audit::Seal;
use super::outbox::{Destination, LaneId, Parcel};
use super::schedule::{Hold, Named};
use crate::ids::{ExchangeId, Name, NodeName, QueueId, RunId, ShardId};
use crate::message::Message;
use crate::queue::{QueueCommand, QueueSettings, RedriveProgress};
use crate::runs::Proposal;
use crate::time::Time;

/// The variant is the machine version: an old entry is always replayed by its old rules.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum ShardEntry {
    V1 {
        /// What the proposer's catalog knows and the shard may not. So no command can overtake the declare, or
        /// the fence, that came before it.
        changes: Changes,
        proposal: Proposal<Command>,
    },
}

/// A stretch of the numbered changes that the catalog has for one shard.
#[derive(Debug, Default, Clone, Serialize, Deserialize)]
pub struct Changes {
    pub first: u64,
    pub list: Vec<ShardChange>,
}

impl Changes {
    pub fn end(&self) -> u64 {
        self.first + self.list.len() as u64
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum ShardChange {
    BeginRun(RunId),
    EndRun(RunId),
    CreateQueue {
        id: QueueId,
        vhost: Name,
        name: Name,
        settings: Box<QueueSettings>,
    },
    ConfigureQueue {
        id: QueueId,
        settings: Box<QueueSettings>,
    },
    DeleteQueue(QueueId),
    /// The messages that it holds go with it, or are parked.
    DeleteExchange {
        id: ExchangeId,
        park: bool,
    },
}

/// The work of putting one message in one queue, as so many bytes of log.
pub const ENQUEUE_WEIGHT: usize = 32;

pub type Destinations = SmallVec<[Destination; 1]>;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Command {
    /// Does nothing, but like any entry it moves time on, and its answer follows everything before it.
    Tick,
    /// The seal of that node's replica.
    Compare(NodeName, Seal),
    /// Each message for each queue.
    Enqueue {
        queues: SmallVec<[QueueId; 2]>,
        messages: SmallVec<[Message; 1]>,
    },
    Queue(QueueId, QueueCommand),
    Hold(Box<Hold>, Message),
    Unschedule(Box<Named>),
    Reschedule(Box<Named>, Time),
    /// A transaction's publishes, which leave through the outbox. Its acks are in the same entry.
    Commit(Name, Vec<(Message, Destinations)>),
    /// Fixes where the outbox's moves go, from move number `first` on.
    Route {
        first: u64,
        destinations: Vec<Destinations>,
    },
    /// Parcels from the front of one lane of the `source` shard's outbox.
    Accept {
        source: ShardId,
        queue: Option<QueueId>,
        parcels: Vec<(u64, Parcel)>,
    },
    /// The lane's target has taken the parcels below `next`, and may have been too `full` for more.
    Delivered {
        lane: LaneId,
        next: u64,
        full: bool,
    },
    /// The lane's queue has ended, and never took the parcels from `next` on. Some of them are parked.
    Stranded {
        lane: LaneId,
        next: u64,
    },
}

impl Command {
    /// Its size in the log, and more where applying it is more work than that suggests.
    pub fn weight(&self) -> usize {
        32 + match self {
            Self::Enqueue { queues, messages } => {
                queues.len() * messages.len() * ENQUEUE_WEIGHT
                    + messages.iter().map(Message::weight).sum::<usize>()
            }
            Self::Queue(_, command) => command.weight(),
            Self::Hold(hold, message) => hold.weight() + message.weight(),
            Self::Unschedule(named) | Self::Reschedule(named, _) => named.weight(),
            Self::Commit(_, messages) => {
                messages.iter().map(|(message, to)| message.weight() + weight_of(to)).sum()
            }
            Self::Route { destinations, .. } => destinations.iter().map(weight_of).sum(),
            Self::Accept { parcels, .. } => parcels.iter().map(|(_, parcel)| parcel.weight()).sum(),
            _ => 0,
        }
    }
}

fn weight_of(destinations: &Destinations) -> usize {
    destinations.iter().map(|destination| 16 + destination.action.weight()).sum()
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Outcome {
    NoQueue,
    /// The indexes of the messages that a full queue refused.
    Refused(Vec<usize>),
    Status {
        ready: u64,
        consumers: u32,
    },
    Removed(u64),
    InUse,
    NotEmpty,
    Got {
        left: u64,
    },
    Empty,
    /// The queue has messages to get, but must first deal with others. Ask again.
    Busy,
    Redriving(RedriveProgress),
    NotHeld,
    /// The message is held by this exchange, which the user may not write to.
    Forbidden(Name),
    /// The transaction's parcels are those below `next`.
    Committed {
        next: u64,
    },
    /// The target has the parcels below `next`.
    Accepted {
        next: u64,
    },
    /// The target has ended, and had taken the parcels below `next`.
    Gone {
        next: u64,
    },
}
