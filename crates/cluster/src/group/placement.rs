//! Spreads leaders over the nodes, and moves them off a node that is stopping.

use std::time::Duration;

use tokio::time::sleep;

use super::Group;
use crate::NodeName;
use crate::raft::{Metrics, RaftId};
use crate::threads::within;

/// Also the least time for which a leader stays, so that a stopping node is not handed its groups back.
const CHECK_INTERVAL: Duration = Duration::from_secs(1);

/// A transfer that fails stalls its group for an election time-out, so it is not retried soon.
const PAUSE_AFTER_TRANSFER: Duration = Duration::from_secs(5);

const HAND_OVER_TIMEOUT: Duration = Duration::from_millis(500);

/// The order in which nodes should lead a group. Each node comes first for an equal share of the
/// groups, and its share is divided evenly among the others when it fails.
fn succession(members: &[NodeName], group: u32) -> Vec<NodeName> {
    let (group, mut order) = (group as usize, members.to_vec());
    order.rotate_left(group % members.len());
    let heirs = &mut order[1..];
    heirs.rotate_left(group / members.len() % heirs.len().max(1));
    order
}

/// How far the leader knows a follower's log to match its own.
pub(super) fn matched(metrics: &Metrics, follower: RaftId) -> Option<u64> {
    Some(metrics.replication.as_ref()?.get(&follower)?.as_ref()?.index)
}

impl Group {
    pub(super) fn succession(&self) -> impl Iterator<Item = NodeName> + use<> {
        succession(&self.0.peers.members, self.id().number()).into_iter()
    }

    /// Waits until this node leads, and returns the term.
    pub(super) async fn leading(&self) -> u64 {
        let own = Some(self.0.peers.own.node);
        self.leadership().wait_for(|now| now.leader == own).await.map_or(0, |now| now.term)
    }

    /// Hands the group to its first choice of leader, once that one is alive and keeps up.
    pub(super) async fn return_leadership(self) {
        let Some(preferred) = self.succession().next().and_then(|node| self.0.peers.get(node)) else {
            return;
        };
        loop {
            let term = self.leading().await;
            let candidate = self.successor(preferred.node);
            sleep(CHECK_INTERVAL / 2).await;
            let applied = self.applied();
            sleep(CHECK_INTERVAL / 2).await;
            if let Some(candidate) = candidate.filter(|&id| self.successor(id.node) == Some(id))
                && self.0.leadership.borrow().term == term
                && preferred.applied(self.id().number()) >= applied
            {
                _ = self.0.raft.trigger().transfer_leader(candidate).await;
                sleep(PAUSE_AFTER_TRANSFER).await;
            }
        }
    }

    /// Gives the lead to the follower with the longest log, and stands for no further election.
    pub(crate) async fn hand_over(&self) {
        let group = self.clone();
        let handing_over = async move {
            let (raft, own) = (&group.0.raft, group.0.peers.own.node);
            raft.runtime_config().elect(false);
            let mut successors: Vec<_> =
                group.succession().filter_map(|node| group.successor(node)).collect();
            let viable = successors.len() > group.0.peers.members.len() / 2;
            group.metrics(|metrics| successors.sort_by_key(|&id| std::cmp::Reverse(matched(metrics, id))));
            if let Some(&successor) = successors.first().filter(|_| viable) {
                _ = raft.trigger().transfer_leader(successor).await;
                _ = group.leadership().wait_for(|now| now.leader.is_some_and(|node| node != own)).await;
            }
            Ok(())
        };
        _ = within(&self.0.runtime, HAND_OVER_TIMEOUT, handing_over).await;
    }

    /// The id under which a peer could take over, if this node leads.
    fn successor(&self, node: NodeName) -> Option<RaftId> {
        let id = self.0.peers.get(node).filter(|peer| peer.is_responsive())?.id()?;
        self.metrics(|metrics| {
            matched(metrics, id)?;
            metrics.membership_config.voter_ids().find(|&voter| voter == id)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn groups_are_shared_out_evenly_and_so_are_those_of_a_failed_node() {
        let orders: Vec<_> = (0..6).map(|group| succession(&[1, 2, 3], group)).collect();
        assert_eq!(orders, [[1, 2, 3], [2, 3, 1], [3, 1, 2], [1, 3, 2], [2, 1, 3], [3, 2, 1]]);
        assert_eq!(succession(&[7], 5), [7]);
    }
}
