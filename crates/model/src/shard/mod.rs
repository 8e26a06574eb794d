//! A shard: the state machine of one Raft group, with its queues, its schedule and its outbox.

mod apply;
mod audit;
mod command;
mod graves;
mod outbox;
mod query;
mod queues;
mod routes;
mod schedule;
mod schedule_id;
mod step;
mod wakeups;

pub use audit::{Dissent, Seal};
pub use command::{Changes, Command, Destinations, ENQUEUE_WEIGHT, Outcome, ShardChange, ShardEntry};
pub(crate) use graves::Taken;
pub use outbox::{Action, Destination, LaneId, Move, Parcel, Route};
pub use query::OutboxReport;
pub use queues::Departed;
pub use routes::Start;
pub use schedule::{Hold, Named, Scheduled, Until};
pub use schedule_id::Slot;
use serde::{Deserialize, Serialize};
pub(crate) use step::Step;
pub use step::{ConsumerEvent, Effects};

use self::audit::Audit;
use self::outbox::Outbox;
use self::queues::Queues;
use self::schedule::Schedule;
use self::wakeups::{Sleeper, Wakeups};
use crate::codec::{decode_stored, encode};
use crate::ids::ShardId;
use crate::queue::SharedMessages;
use crate::runs::Runs;
use crate::stored::{Disk, Owner, Space};
use crate::time::Time;
use leveret_kv::{Change, Storage};

const RECORD: Space = Space::new(Owner::ShardRecord, 0, 0);

pub struct Shard {
    id: ShardId,
    disk: Disk,
    common: Common,
    parts: Parts,
}

/// Everything that a [`Step`] carries.
#[derive(Default, Serialize, Deserialize)]
struct Common {
    now: Time,
    outbox: Outbox,
    shared: SharedMessages,
    audit: Audit,
}

/// Everything that a [`Step`] acts on.
#[derive(Default, Serialize, Deserialize)]
struct Parts {
    /// How many of the catalog's changes have been applied.
    changes: u64,
    runs: Runs<Outcome>,
    queues: Queues,
    schedule: Schedule,
    #[serde(skip)]
    wakeups: Wakeups,
}

impl Shard {
    /// The shard as of its last checkpoint. Only the queues' records are read, not their messages.
    pub fn load(id: ShardId, storage: Box<dyn Storage>) -> Self {
        let disk = Disk::new(storage);
        let (common, mut parts): (Common, Parts) =
            disk.get(RECORD, 0u64).map(|record| decode_stored(&record)).unwrap_or_default();
        parts.queues.load(&disk);
        let queues = parts.queues.by_id.iter().map(|(id, queue)| (Sleeper::Queue(*id), queue.due));
        for (sleeper, due) in queues.chain(parts.schedule.dues()) {
            parts.wakeups.set(sleeper, Time::NEVER, due);
        }
        Self { id, disk, common, parts }
    }

    pub fn apply(&mut self, time: Time, entry: ShardEntry, effects: &mut Effects) {
        self.common.now = self.common.now.max(time); // A new leader's clock may lag the old one's.
        self.common.audit.seal_if_due(self.common.now);
        self.parts.apply(&mut Step::new(&mut self.disk, &mut self.common, effects), entry);
    }

    /// What this replica has done up to a recent entry, for the others to compare.
    pub fn seal(&self) -> Seal {
        self.common.audit.seal
    }

    /// Roughly the memory that a checkpoint would free.
    pub fn unsaved_bytes(&self) -> usize {
        self.disk.growth()
    }

    /// What has changed since the last checkpoint. From now on, storage must answer as if it had been written.
    /// Up to `cache_bytes` of what will be needed soonest stay in memory.
    pub fn checkpoint(&mut self, cache_bytes: usize) -> Vec<Change> {
        let mut checkpoint = self.disk.begin_checkpoint();
        checkpoint.allowance = cache_bytes / 4;
        self.parts.schedule.save(&mut checkpoint);
        checkpoint.allowance += cache_bytes / 4;
        self.common.outbox.save(&mut checkpoint);
        self.common.shared.save(&mut checkpoint);
        checkpoint.allowance += cache_bytes / 2;
        self.parts.queues.save(&mut checkpoint);
        checkpoint.put(RECORD, 0u64, encode(&(&self.common, &self.parts)));
        checkpoint.changes
    }
}
