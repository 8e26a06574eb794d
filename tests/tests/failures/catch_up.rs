//! A node that is too far behind for the log gets a snapshot, and is then a full member.

use leveret_tests::*;

use crate::backlog;

/// Node 3 serves everything, and makes the majority with node 2 alone.
async fn assert_node_3_stands_in_for_node_1(cluster: &Cluster) {
    cluster[0].kill();
    backlog::consume(&cluster[2], backlog::ALL).await;
    backlog::assert_short_queues_are_intact(&cluster[2]).await;
}

#[tokio::test]
async fn a_wiped_node_rejoins_by_itself() {
    let cluster = Cluster::running().await;
    backlog::fill(&cluster[0].client().await).await;
    backlog::await_idle_checkpoints().await;

    cluster[2].kill();
    cluster[2].wipe();
    cluster[2].start().await;

    assert_node_3_stands_in_for_node_1(&cluster).await;
}

#[tokio::test]
async fn a_node_that_was_down_during_heavy_traffic_catches_up() {
    let cluster = Cluster::running().await;
    cluster[2].kill();
    backlog::fill(&cluster[0].client().await).await;

    cluster[2].start().await;

    assert_node_3_stands_in_for_node_1(&cluster).await;
}

#[tokio::test]
async fn a_node_that_was_frozen_during_heavy_traffic_drops_its_old_clients_and_catches_up() {
    let cluster = Cluster::running().await;
    let (publisher, stale) = (cluster[0].client().await, cluster[2].client().await);
    stale.try_queue("exclusive", EXCLUSIVE, table! {}).await.unwrap();
    cluster[2].freeze();
    backlog::fill(&publisher).await;
    eventually("the others to give up on node 3", async || !publisher.has_queue("exclusive").await).await;

    cluster[2].thaw();
    stale.disconnected().await;
    cluster[2].ready().await;

    assert_node_3_stands_in_for_node_1(&cluster).await;
}
