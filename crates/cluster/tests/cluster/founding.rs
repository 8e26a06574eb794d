use std::time::Duration;

use leveret_cluster::{Cluster, Config, StartError};
use tokio::time::{sleep, timeout};

use crate::fixture::{Node, Nodes};

async fn refusal(config: Config) -> StartError {
    Cluster::start(config).await.err().expect("the node should not start")
}

#[tokio::test]
async fn founders_wait_for_the_last_of_them_and_survive_being_stopped_meanwhile() {
    let mut nodes = Nodes::planned(3);
    assert!(timeout(Duration::from_secs(1), nodes.start(&[1, 3])).await.is_err());
    nodes.start(&[3, 2, 1]).await;
    nodes.catalog(3).commit("founded").await;
    assert_eq!(nodes.cluster(3).members(), [1, 2, 3]);
}

#[tokio::test]
async fn founders_that_want_different_shards_are_told_so() {
    let nodes = Nodes::planned(3);
    let error = tokio::select! {
        error = refusal(nodes.config(1)) => error,
        error = refusal(Config { shards: 5, ..nodes.config(2) }) => error,
    };
    assert!(matches!(error, StartError::DifferentShards { .. }), "{error}");
}

#[tokio::test]
async fn a_node_with_the_wrong_secret_is_told_nothing() {
    let mut nodes = Nodes::three().await;
    nodes.kill(3).await;
    let stranger = Node::start(Config { secret: Some("coffee".into()), ..nodes.config(3) }).await;
    nodes.catalog(1).commit("private").await;
    stranger.seats[0].group.propose("forged".into());
    sleep(Duration::from_secs(1)).await;

    assert!(!stranger.seats[0].holds(b"private"));
    assert!(!stranger.cluster.has_majority(Duration::MAX));
    assert!(!nodes.catalog(1).holds(b"forged"));
}

#[tokio::test]
async fn a_directory_of_another_cluster_is_told_nothing() {
    let (mut nodes, mut others) = tokio::join!(Nodes::three(), Nodes::three());
    nodes.kill(3).await;
    others.kill(3).await;
    let stranger = Node::start(Config { data_dir: others.config(3).data_dir, ..nodes.config(3) }).await;
    nodes.catalog(1).commit("private").await;
    sleep(Duration::from_secs(1)).await;

    assert!(!stranger.seats[0].holds(b"private"));
    assert!(!stranger.cluster.has_majority(Duration::MAX));
}

#[tokio::test]
async fn a_data_directory_serves_one_process_and_one_node() {
    let mut nodes = Nodes::planned(1);
    nodes.start(&[1]).await;
    assert!(refusal(nodes.config(1)).await.to_string().contains("in use"));

    nodes.kill(1).await;
    let error = refusal(Config { node: 2, peers: [].into(), ..nodes.config(1) }).await;
    assert!(matches!(error, StartError::AnotherNodesDirectory { owner: 1, node: 2, .. }));
}

#[tokio::test]
async fn an_incomplete_configuration_is_refused() {
    let nodes = Nodes::planned(3);
    assert!(matches!(refusal(Config { secret: None, ..nodes.config(1) }).await, StartError::NoSecret));
    assert!(matches!(refusal(nodes.config(4)).await, StartError::NoAddress(4)));

    let mut portless = nodes.config(1);
    portless.peers.insert(2, "localhost".into());
    assert!(matches!(refusal(portless).await, StartError::BadAddress { node: 2, .. }));
}
