//! Starts a group's replica on its thread, and reports who leads it.

use std::collections::BTreeSet;
use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use leveret_store::{Store, stop_process};
use openraft::async_runtime::WatchReceiver;
use tokio::runtime::Handle;
use tokio::sync::{mpsc, watch};
use tokio::time::sleep;

use super::{Group, GroupId, Leadership, Shared};
use crate::clock::Clock;
use crate::net::peer::Peers;
use crate::net::raft_client::Network;
use crate::raft::log::RaftLog;
use crate::raft::machine::Machine;
use crate::raft::{self, Membership, Raft, RaftId};
use crate::{Replica, StartError};

/// Far more than a broker keeps in flight.
const QUEUED_PROPOSALS: usize = 4096;

/// An entry stays in memory for one or two of these, if there is room.
const TRIM_INTERVAL: Duration = Duration::from_secs(1);

/// All that a replica is started from.
pub(crate) struct Seat {
    pub id: GroupId,
    pub thread: usize,
    pub founders: BTreeSet<RaftId>,
    pub store: Arc<Store>,
    pub peers: Arc<Peers>,
    pub clock: Arc<Clock>,
}

impl Seat {
    pub async fn start(self) -> Result<Replica, StartError> {
        let group = self.id;
        self.try_start().await.map_err(|cause| StartError::DamagedGroup { group, cause: cause.to_string() })
    }

    async fn try_start(self) -> Result<Replica, Box<dyn Error + Send + Sync>> {
        let Self { id, thread, founders, store, peers, clock } = self;
        let (mut log, checkpoints) = (RaftLog(store.log(id.number())), store.checkpoints(id.number()));
        let (machine, feed) = Machine::new(log.clone(), checkpoints.clone(), clock.clone());
        log.drop_entries_overtaken_by(machine.position().log_id).await?;
        // Any other directory waits, empty, until a leader takes it on as a learner.
        if founders.contains(&peers.own) {
            log.found(Membership::new_with_defaults(vec![founders], [])).await?;
        }

        let (applied, checkpointed) = (machine.applied.subscribe(), machine.position().index());
        let network = Network { peers: peers.clone(), group: id.number(), thread, resting: Arc::default() };
        let raft = Raft::new(peers.own, raft::config(), network, log.clone(), machine).await?;
        let (proposals, queue) = mpsc::channel(QUEUED_PROPOSALS);
        let group = Group(Arc::new(Shared {
            id,
            raft,
            log: log.0,
            checkpoints,
            peers,
            clock,
            runtime: Handle::current(),
            thread,
            proposals,
            leadership: watch::Sender::default(),
            applied,
            checkpointed: watch::Sender::new(checkpointed),
            is_watched: (id == GroupId::Catalog).into(),
            last_proposal: Default::default(),
            abdicated: watch::Sender::new(None),
        }));
        tokio::spawn(group.clone().report_leadership());
        tokio::spawn(group.clone().forward_proposals(queue));
        tokio::spawn(group.clone().purge_log());
        tokio::spawn(group.clone().trim_log());
        if group.0.peers.members.len() > 1 {
            tokio::spawn(group.clone().replace_lost_leaders());
            tokio::spawn(group.clone().return_leadership());
            tokio::spawn(group.clone().readmit_wiped_nodes());
            tokio::spawn(group.clone().resume_replication());
        }
        Ok(Replica { group, feed })
    }
}

impl Group {
    async fn report_leadership(self) {
        let mut metrics = self.0.raft.server_metrics();
        loop {
            let now = {
                let metrics = metrics.borrow_and_update();
                Leadership {
                    leader: metrics.current_leader.map(|id| id.node),
                    term: metrics.vote.leader_id.term,
                }
            };
            self.0.leadership.send_if_modified(|known| std::mem::replace(known, now) != now);
            if metrics.changed().await.is_err() {
                // A shutdown drops this task along with Raft, so Raft has failed.
                let cause = self.metrics(|metrics| metrics.running_state.clone().err());
                let cause = cause.map_or_else(|| "Raft panicked".into(), |fatal| fatal.to_string());
                stop_process(&format!("replicate {}", self.id()), cause);
            }
        }
    }

    async fn trim_log(self) {
        loop {
            sleep(TRIM_INTERVAL).await;
            self.0.log.trim();
        }
    }

    /// A peer that returns should not have to sit out the pause after the last failed attempt.
    async fn resume_replication(self) {
        let mut changed = self.0.peers.changed.subscribe();
        while changed.changed().await.is_ok() {
            let connected: Vec<_> = self.0.peers.iter().filter_map(|peer| peer.id()).collect();
            _ = self.0.raft.trigger().reset_backoff(connected).await;
        }
    }
}
