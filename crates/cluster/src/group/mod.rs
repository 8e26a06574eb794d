//! One Raft group on this node. Each submodule is a task that looks after one side of it.

mod election;
mod placement;
mod proposer;
mod purge;
mod rejoin;
mod seat;

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use bytes::Bytes;
use leveret_kv::Change;
use leveret_store::{Checkpoints, Log, State};
use openraft::ReadPolicy;
use openraft::async_runtime::WatchReceiver;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::runtime::Handle;
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::timeout;
use tracing::error;

pub(crate) use self::seat::Seat;
use crate::clock::Clock;
use crate::net::peer::{Lane, Peers};
use crate::net::wire::GroupIndex;
use crate::raft::{Metrics, Raft, Vote, encode};
use crate::threads::within;
use crate::{MAX_PAYLOAD, NodeName, Position, Unreachable};

pub(crate) const BARRIER_TIMEOUT: Duration = Duration::from_secs(1);
/// A node that has proposed this recently is likely to again.
const PROPOSING: Duration = Duration::from_millis(100);
const BARRIER_RETRY: Duration = Duration::from_millis(25);

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum GroupId {
    Catalog,
    Shard(u16),
}

impl GroupId {
    /// How the disk and the wire name the group, and its place among the replicas of a node.
    pub fn number(self) -> u32 {
        match self {
            Self::Catalog => 0,
            Self::Shard(shard) => u32::from(shard) + 1,
        }
    }
}

impl fmt::Display for GroupId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Catalog => f.write_str("the catalog"),
            Self::Shard(shard) => write!(f, "shard {shard}"),
        }
    }
}

/// Who leads, as far as this node knows. A leader that is cut off goes on naming itself.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Leadership {
    pub leader: Option<NodeName>,
    pub term: u64,
}

#[derive(Clone)]
pub struct Group(Arc<Shared>);

struct Shared {
    id: GroupId,
    raft: Raft,
    log: Log,
    checkpoints: Checkpoints,
    peers: Arc<Peers>,
    clock: Arc<Clock>,
    runtime: Handle,
    thread: usize,
    proposals: mpsc::Sender<Bytes>,
    leadership: watch::Sender<Leadership>,
    applied: watch::Receiver<u64>,
    /// The index of the last checkpoint written.
    checkpointed: watch::Sender<u64>,
    is_watched: AtomicBool,
    last_proposal: Mutex<Option<Instant>>,
    /// A leader that has shown that it no longer leads, though nobody has replaced it.
    abdicated: watch::Sender<Option<Vote>>,
}

impl Group {
    pub fn id(&self) -> GroupId {
        self.0.id
    }

    /// Sends a payload of up to [`MAX_PAYLOAD`] bytes to the leader, which stamps and appends it.
    ///
    /// Order is kept while the leader stays. A proposal may be lost, so resend the unanswered ones
    /// whenever [`Self::leadership`] fires.
    pub fn propose(&self, payload: Bytes) {
        if payload.len() > MAX_PAYLOAD {
            error!(group = %self.id(), bytes = payload.len(), "dropped a proposal that is too large");
            return;
        }
        *self.0.last_proposal.lock() = Some(Instant::now());
        _ = self.0.proposals.try_send(payload);
    }

    /// Says whether anyone here waits for what other nodes propose. If not, this replica may lag by a few
    /// milliseconds, which costs the cluster much less.
    pub fn set_watched(&self, is_watched: bool) {
        self.0.is_watched.store(is_watched, Relaxed);
    }

    pub(crate) fn is_patient(&self) -> bool {
        !self.0.is_watched.load(Relaxed)
            && self.0.last_proposal.lock().is_none_or(|at| at.elapsed() > PROPOSING)
    }

    /// Fires when the leader or the term changes, and when proposals to the leader were lost.
    pub fn leadership(&self) -> watch::Receiver<Leadership> {
        self.0.leadership.subscribe()
    }

    /// The stamp that an entry would get now, in microseconds since the epoch.
    pub fn now_micros(&self) -> u64 {
        self.0.clock.now_micros()
    }

    /// Writes `changes` and `position` atomically in the background, and then purges the log.
    ///
    /// Reads through `state` see the changes from now on. If a snapshot has replaced `state`, the
    /// group's checkpoint stays as it is. The receiver fires once the write is done.
    pub fn checkpoint(
        &self,
        state: &State,
        position: Position,
        changes: Vec<Change>,
    ) -> oneshot::Receiver<()> {
        let (done, written) = oneshot::channel();
        let (checkpointed, index) = (self.0.checkpointed.clone(), position.index());
        self.0.checkpoints.write(state, encode(&position), changes, move || {
            checkpointed.send_replace(index);
            _ = done.send(());
        });
        written
    }

    /// Waits, for up to a second, until this node has applied all that was committed at the call.
    pub async fn read_barrier(&self) -> Result<(), Unreachable> {
        let group = self.clone();
        within(&self.0.runtime, BARRIER_TIMEOUT, async move {
            let mut leadership = group.leadership();
            loop {
                let leader = leadership.borrow_and_update().leader;
                tokio::select! {
                    answer = group.ask_read_index(leader) => match answer {
                        Ok(index) => return group.wait_applied(index).await,
                        Err(Unreachable) => _ = timeout(BARRIER_RETRY, leadership.changed()).await,
                    },
                    _ = leadership.changed() => {}
                }
            }
        })
        .await
    }

    async fn ask_read_index(&self, leader: Option<NodeName>) -> Result<u64, Unreachable> {
        let Some(peer) = self.0.peers.get(leader.ok_or(Unreachable)?) else { return self.read_index().await };
        let request = GroupIndex { group: self.id().number(), index: 0 };
        let reply = peer.client(Lane::Control).await?.read_index(request).await;
        Ok(reply.map_err(|_| Unreachable)?.into_inner().index)
    }

    /// Has a majority confirm that this node leads. Leases are no proof: followers drop them early.
    pub(crate) async fn read_index(&self) -> Result<u64, Unreachable> {
        let linearizer = self.0.raft.get_read_linearizer(ReadPolicy::ReadIndex).await;
        Ok(linearizer.map_err(|_| Unreachable)?.read_log_id().index())
    }

    pub(crate) fn applied(&self) -> u64 {
        *self.0.applied.borrow()
    }

    pub(crate) async fn wait_applied(&self, index: u64) -> Result<(), Unreachable> {
        self.0.applied.clone().wait_for(|applied| *applied >= index).await.map(drop).map_err(|_| Unreachable)
    }

    pub(crate) fn raft(&self) -> &Raft {
        &self.0.raft
    }

    pub(crate) fn checkpoints(&self) -> &Checkpoints {
        &self.0.checkpoints
    }

    fn metrics<T>(&self, read: impl FnOnce(&Metrics) -> T) -> T {
        read(&self.0.raft.metrics().borrow_watched())
    }
}
