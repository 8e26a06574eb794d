//! A node that returns with an empty disk has a new Raft id. The leader takes that on as a learner,
//! and gives it the old id's vote once it has caught up.

use std::collections::BTreeSet;
use std::time::Duration;

use openraft::{ChangeMembers, EmptyNode};
use tokio::time::sleep;
use tracing::info;

use super::Group;
use super::placement::matched;
use crate::raft::{Membership, RaftId};

const CHECK_INTERVAL: Duration = Duration::from_millis(250);

#[derive(Debug, PartialEq, Eq)]
enum Step {
    AddLearner(RaftId),
    RemoveLearner(RaftId),
    SetVoters(BTreeSet<RaftId>),
}

/// Works from the membership alone, so a new leader finishes what the last one began.
fn next_step(
    membership: &Membership,
    answering: &[RaftId],
    caught_up: impl Fn(RaftId) -> bool,
) -> Option<Step> {
    let configs = membership.get_joint_config();
    let voters = configs.last()?;
    if configs.len() > 1 {
        return Some(Step::SetVoters(voters.clone()));
    }
    let superseded = |id: &RaftId| answering.iter().any(|now| now.node == id.node && now != id);
    if let Some(learner) = membership.non_write_voter_ids().find(superseded) {
        return Some(Step::RemoveLearner(learner));
    }
    if let Some(stranger) = answering.iter().find(|id| membership.get_node(id).is_none()) {
        return Some(Step::AddLearner(*stranger));
    }
    let ready = membership.non_write_voter_ids().find(|id| answering.contains(id) && caught_up(*id))?;
    let others = voters.iter().copied().filter(|voter| voter.node != ready.node);
    Some(Step::SetVoters(others.chain([ready]).collect()))
}

impl Group {
    /// Whether the group counts on this node's vote, and on no earlier one of it. Until then, it cannot stand in
    /// for another node that fails.
    pub fn is_voter(&self) -> bool {
        self.metrics(|metrics| {
            let stored = &metrics.membership_config;
            matches!(&stored.membership().get_joint_config()[..], [voters] if voters.contains(&metrics.id))
                && stored.log_id().is_some_and(|log_id| log_id.index <= self.applied())
        })
    }

    pub(super) async fn readmit_wiped_nodes(self) {
        loop {
            self.leading().await;
            let applied = self.applied();
            sleep(CHECK_INTERVAL).await;
            let answering: Vec<_> = self.0.peers.iter().filter_map(|peer| peer.id()).collect();
            let step = self.metrics(|metrics| {
                let caught_up = |id| matched(metrics, id) >= Some(applied);
                next_step(metrics.membership_config.membership(), &answering, caught_up)
            });
            if let Some(step) = step {
                self.take(step).await;
            }
        }
    }

    /// A step that fails is worked out again at the next check.
    async fn take(&self, step: Step) {
        let (raft, group) = (&self.0.raft, self.id());
        match step {
            Step::AddLearner(id) => _ = raft.add_learner(id, EmptyNode {}, false).await,
            Step::RemoveLearner(id) => {
                _ = raft.change_membership(ChangeMembers::RemoveNodes([id].into()), false).await
            }
            Step::SetVoters(voters) => {
                if raft.change_membership(ChangeMembers::ReplaceAllVoters(voters), false).await.is_ok() {
                    info!(%group, "a node that lost its data has caught up, and votes again");
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const A: RaftId = RaftId { node: 1, directory: 10 };
    const B: RaftId = RaftId { node: 2, directory: 20 };
    const C: RaftId = RaftId { node: 3, directory: 30 };
    const WIPED: RaftId = RaftId { node: 3, directory: 31 };
    const WIPED_AGAIN: RaftId = RaftId { node: 3, directory: 32 };

    fn founders_and(learners: &[RaftId]) -> Membership {
        Membership::new_with_defaults(vec![[A, B, C].into()], learners.iter().copied())
    }

    #[test]
    fn a_wiped_node_votes_only_once_it_has_caught_up() {
        assert_eq!(next_step(&founders_and(&[]), &[B, C], |_| true), None);
        assert_eq!(next_step(&founders_and(&[]), &[B, WIPED], |_| true), Some(Step::AddLearner(WIPED)));
        assert_eq!(next_step(&founders_and(&[WIPED]), &[B, WIPED], |_| false), None);
        let promotion = Some(Step::SetVoters([A, B, WIPED].into()));
        assert_eq!(next_step(&founders_and(&[WIPED]), &[B, WIPED], |_| true), promotion);
    }

    #[test]
    fn a_learner_that_is_wiped_again_is_forgotten() {
        let step = next_step(&founders_and(&[WIPED]), &[B, WIPED_AGAIN], |_| true);
        assert_eq!(step, Some(Step::RemoveLearner(WIPED)));
    }

    #[test]
    fn a_promotion_cut_short_is_finished() {
        let joint = Membership::new_with_defaults(vec![[A, B, C].into(), [A, B, WIPED].into()], []);
        assert_eq!(next_step(&joint, &[], |_| false), Some(Step::SetVoters([A, B, WIPED].into())));
    }
}
