//! A node that cannot reach a majority promises nothing, and sends its clients away.

use leveret_tests::*;

pub async fn assert_turns_clients_away(node: &Node) {
    eventually("readiness to fail", async || node.health().await == Some(503)).await;
    assert!(Client::try_connect(&node.url("/")).await.is_err(), "node {} took a client", node.id);
}

#[tokio::test]
async fn the_last_node_closes_its_clients_until_a_second_is_back() {
    let cluster = Cluster::running().await;
    let client = cluster[0].client().await;
    client.queue("jobs").await;
    client.publish("", "jobs", "job").await;
    client.get("jobs").await.unwrap();

    cluster[1].kill();
    cluster[2].kill();

    client.disconnected().await;
    assert_turns_clients_away(&cluster[0]).await;

    cluster[2].start().await;
    cluster[0].ready().await;
    assert_eq!(cluster[0].client().await.consume("jobs").await.take(1).await, ["job"]);
}

#[tokio::test]
async fn a_node_whose_peers_fall_silent_confirms_nothing_and_recovers_with_them() {
    let cluster = Cluster::running().await;
    let client = cluster[0].client().await;
    for queue in numbered(0..8) {
        client.queue(&queue).await;
    }
    cluster[1].freeze();
    cluster[2].freeze();

    let mut confirms = Vec::new();
    for queue in numbered(0..8) {
        confirms.push(client.send("", &queue, "in doubt").await);
    }
    for confirm in confirms {
        let outcome = soon("the publish to fail", confirm).await;
        assert!(!outcome.is_ok_and(|confirm| confirm.is_ack()), "a minority confirmed a message");
    }
    client.disconnected().await;
    assert_turns_clients_away(&cluster[0]).await;

    cluster[1].thaw();
    cluster[2].thaw();
    cluster[0].ready().await;
    let client = cluster[0].client().await;
    client.queue("afterwards").await;
    client.publish("", "afterwards", "tea").await;
    assert_eq!(client.drain("afterwards").await, ["tea"]);
}
