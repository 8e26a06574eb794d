use std::time::{Duration, Instant};

use futures::future::join_all;
use leveret_cluster::{Contact, Unreachable};
use tokio::time::sleep;

use crate::cable::Fault;
use crate::fixture::{Nodes, eventually};

/// Raft's own time-outs cannot replace a leader sooner than this.
const LEASE_AND_TIMEOUT: Duration = Duration::from_millis(1250);

/// Long enough for a purge that is allowed to have happened.
const PURGE_TIME: Duration = Duration::from_secs(1);

#[tokio::test]
async fn a_killed_leader_is_replaced_without_a_timeout_and_leads_again_when_it_returns() {
    let mut nodes = Nodes::three().await;
    for (victim, survivor) in [(1, 3), (2, 1), (3, 2)] {
        nodes.kill(victim).await;
        let killed = Instant::now();
        join_all(nodes.seats(survivor).iter().map(|seat| seat.commit(format!("without {victim}")))).await;
        assert!(killed.elapsed() < LEASE_AND_TIMEOUT);
        eventually("its port refuses", || nodes.cluster(survivor).contact(victim) == Contact::Refused).await;

        nodes.start(&[victim]).await;
        nodes.settle().await;
        nodes.converge().await;
        assert_ne!(nodes.cluster(survivor).contact(victim), Contact::Refused);
    }
}

#[tokio::test]
async fn a_stopping_leader_hands_over_first() {
    let nodes = Nodes::three().await;
    nodes.catalog(1).commit("before").await;
    nodes.cluster(1).shutdown().await;
    assert!(matches!(nodes.catalog(1).leader(), Some(2 | 3)));
    nodes.catalog(2).commit("after").await;
}

#[tokio::test]
async fn two_nodes_of_three_resume_after_all_were_killed() {
    let mut nodes = Nodes::three().await;
    nodes.catalog(2).commit("checkpointed").await;
    nodes.catalog(2).checkpoint().await;
    nodes.catalog(2).commit("only logged").await;
    for node in 1..=3 {
        nodes.kill(node).await;
    }

    nodes.start(&[2, 3]).await;
    join_all(nodes.seats(3).iter().map(|seat| seat.commit("afterwards"))).await;
    nodes.converge().await;
    assert!(nodes.catalog(3).holds(b"checkpointed") && nodes.catalog(3).holds(b"only logged"));
}

#[tokio::test]
async fn a_leader_without_a_majority_passes_no_read_barrier() {
    let mut nodes = Nodes::three().await;
    assert!(nodes.cluster(1).has_majority(Duration::from_secs(3)));
    nodes.kill(2).await;
    nodes.kill(3).await;
    assert_eq!(nodes.catalog(1).group.read_barrier().await, Err(Unreachable));
    eventually("it misses them", || !nodes.cluster(1).has_majority(Duration::from_millis(500))).await;
}

#[tokio::test]
async fn a_follower_that_was_briefly_away_catches_up_from_the_log() {
    let mut nodes = Nodes::three().await;
    nodes.kill(3).await;
    for filler in 0..24 {
        nodes.catalog(1).commit(vec![filler; 1 << 20]).await;
    }
    nodes.catalog(1).checkpoint().await;
    sleep(PURGE_TIME).await;

    nodes.start(&[3]).await;
    eventually("it has caught up", || nodes.catalog(3).machine.lock().payloads.len() >= 24).await;
    nodes.converge().await;
    assert_eq!(nodes.catalog(3).machine.lock().loads, [0]);
}

#[tokio::test]
async fn a_wiped_node_catches_up_from_a_snapshot_and_then_votes() {
    let mut nodes = Nodes::three().await;
    for filler in 0..3 {
        nodes.catalog(1).commit(vec![filler; 6 << 20]).await;
    }
    nodes.converge().await;
    let checkpoints = [nodes.catalog(1).checkpoint().await, nodes.catalog(2).checkpoint().await];
    sleep(PURGE_TIME).await;

    nodes.wipe(3).await;
    nodes.start(&[3]).await;
    nodes.settle().await;
    nodes.converge().await;
    let loads = nodes.catalog(3).machine.lock().loads.clone();
    assert!(matches!(loads[..], [0, snapshot] if checkpoints.contains(&snapshot)), "{loads:?}");

    // The snapshot is its checkpoint now, and without node 1 every group needs its vote.
    nodes.kill(3).await;
    nodes.start(&[3]).await;
    nodes.settle().await;
    nodes.kill(1).await;
    join_all(nodes.seats(3).iter().map(|seat| seat.commit("with the new voter"))).await;
    nodes.converge().await;
    assert_eq!(nodes.catalog(3).machine.lock().loads, loads[1..]);
}

#[tokio::test]
async fn a_wiped_node_does_not_help_a_stale_one_to_forget_a_commit() {
    let mut nodes = Nodes::three().await;
    nodes.kill(3).await;
    nodes.catalog(1).commit("known to 1 and 2").await;
    nodes.kill(1).await;
    nodes.wipe(2).await;

    nodes.start(&[2, 3]).await;
    for _ in 0..3 {
        assert_eq!(nodes.catalog(3).group.read_barrier().await, Err(Unreachable));
    }

    nodes.start(&[1]).await;
    eventually("all have it", || (1..=3).all(|node| nodes.catalog(node).holds(b"known to 1 and 2"))).await;
}

#[tokio::test]
async fn a_silent_leader_is_replaced_and_what_it_took_meanwhile_is_discarded() {
    let nodes = Nodes::three_with_cables().await;
    [2, 3].into_iter().for_each(|other| nodes.between(1, other, Fault::Stalled));
    nodes.catalog(1).group.propose("unheard".into());
    nodes.catalog(2).commit("by the majority").await;
    assert!(
        matches!(nodes.cluster(2).contact(1), Contact::Heard { ago } if ago > Duration::from_millis(500))
    );

    [2, 3].into_iter().for_each(|other| nodes.between(1, other, Fault::None));
    nodes.settle().await;
    nodes.converge().await;
    assert!(nodes.catalog(1).holds(b"by the majority") && !nodes.catalog(1).holds(b"unheard"));
}

#[tokio::test]
async fn a_proposer_is_told_to_resend_when_its_stream_breaks_under_the_same_leader() {
    let nodes = Nodes::three_with_cables().await;
    let before = *nodes.catalog(2).group.leadership().borrow();
    nodes.between(1, 2, Fault::Stalled);
    let flap = async {
        for fault in [Fault::Unplugged, Fault::None] {
            sleep(Duration::from_millis(50)).await;
            nodes.between(1, 2, fault);
        }
    };
    tokio::join!(nodes.catalog(2).commit("lost once"), flap);
    assert_eq!(*nodes.catalog(2).group.leadership().borrow(), before);
}
