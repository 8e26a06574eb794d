//! Elects at once when a group is known to have no leader. Raft's time-outs cover the other cases.
//!
//! Every attempt starts with a pre-vote, so a node that is wrong about the leader disturbs nobody.

use std::future::pending;
use std::time::Duration;

use openraft::async_runtime::WatchReceiver;
use openraft::raft::TransferLeaderRequest;
use tokio::time::sleep;

use super::Group;
use crate::raft::{RaftId, Vote};

/// Nodes campaign in their order of succession, this far apart. The first may lack entries.
const STAGGER: Duration = Duration::from_millis(25);

/// The wait for an attempt to succeed. It doubles, in case a slow disk is what holds up the votes.
const FIRST_PATIENCE: Duration = Duration::from_millis(80);
const ATTEMPTS: u32 = 4;

impl Group {
    pub(super) async fn replace_lost_leaders(self) {
        let mut leadership = self.leadership();
        let mut peers = self.0.peers.changed.subscribe();
        let mut abdicated = self.0.abdicated.subscribe();
        loop {
            let leader = leadership.borrow_and_update().leader;
            tokio::select! {
                biased;
                _ = peers.changed() => {}
                _ = abdicated.changed() => {}
                // One failed round follows another without a leader, which must not reset the patience.
                _ = leadership.wait_for(|now| now.leader.is_some() && now.leader != leader) => {}
                () = self.campaign() => {}
            }
        }
    }

    /// A leader that asks for votes has restarted, perhaps too quickly for its port to refuse us.
    pub(crate) async fn notice_candidate(&self, candidate: &Vote) {
        let vote = self.vote();
        let (leader, candidate) = (vote.leader_id, candidate.leader_id);
        if vote.committed && leader.node_id == candidate.node_id && leader.term < candidate.term {
            self.0.abdicated.send_if_modified(|known| known.replace(vote) != Some(vote));
        }
        self.release_lost_leader().await;
    }

    async fn campaign(&self) {
        let peers = &self.0.peers;
        if self.release_lost_leader().await && peers.is_majority(|peer| peer.id().is_some()) {
            let contenders =
                self.succession().filter(|&node| peers.get(node).is_none_or(|peer| peer.id().is_some()));
            let rank = contenders.take_while(|&node| node != peers.own.node).count() as u32;
            let mut seen = self.vote();
            if rank > 0 {
                sleep(STAGGER * rank).await;
            }
            for attempt in 0..ATTEMPTS {
                if !self.release_lost_leader().await {
                    break;
                }
                // A vote that has just changed belongs to an election that deserves its chance.
                if std::mem::replace(&mut seen, self.vote()) == seen {
                    _ = self.0.raft.trigger().elect(true).await;
                }
                sleep(FIRST_PATIENCE * (1 << attempt)).await;
            }
        }
        pending().await
    }

    /// Returns whether the group lacks a leader, and if so, frees this node to vote for another.
    async fn release_lost_leader(&self) -> bool {
        let vote = self.vote();
        if !vote.committed {
            return true;
        }
        let refuses = self.0.peers.get(vote.leader_id.node_id.node).is_some_and(|peer| {
            peer.refuses() || peer.id().is_some_and(|answering| answering != vote.leader_id.node_id)
        });
        let lost = refuses || *self.0.abdicated.borrow() == Some(vote);
        if lost {
            // A transfer to nobody does nothing but end the lease.
            let to_nobody = TransferLeaderRequest::new(vote, RaftId::default(), None);
            _ = self.0.raft.handle_transfer_leader(to_nobody).await;
        }
        lost
    }

    fn vote(&self) -> Vote {
        let metrics = self.0.raft.server_metrics();
        let metrics = metrics.borrow_watched();
        // After a restart, the vote on disk may still call this node the leader.
        Vote { committed: metrics.current_leader.is_some(), ..metrics.vote }
    }
}
