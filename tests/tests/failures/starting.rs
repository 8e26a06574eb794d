//! The command line, and how nodes find each other.

use std::{fs, mem};

use leveret_tests::*;

use crate::majority::assert_turns_clients_away;

const SECRET: &str = "LEVERET_CLUSTER_SECRET";

async fn assert_is_one_cluster(cluster: &Cluster) {
    cluster.ready().await;
    let consumer = cluster[0].client().await;
    consumer.queue("roll call").await;
    for node in cluster.iter() {
        node.client().await.publish("", "roll call", node.id.to_string()).await;
    }
    assert_eq!(consumer.drain("roll call").await, ["1", "2", "3"]);
}

#[tokio::test]
async fn a_single_node_needs_no_settings_and_keeps_its_messages() {
    let cluster = Cluster::unconfigured(1).await;
    let node = &cluster[0];
    node.start().await;
    let client = node.client().await;
    client.queue("orders").await;
    client.publish_all("", "orders", numbered(0..100)).await;

    node.kill();
    node.start().await;

    assert_eq!(node.client().await.drain("orders").await, numbered(0..100));
    node.stop().await;
}

#[tokio::test]
async fn founders_start_in_any_order_and_find_each_other_by_name() {
    let mut cluster = Cluster::stopped().await;
    for node in cluster.iter_mut() {
        node.flags.insert("peers", node.flags["peers"].replace("127.0.0.1", "localhost"));
    }

    cluster[2].spawn();
    assert_turns_clients_away(&cluster[2]).await;
    cluster[0].spawn();
    eventually("node 1 to listen", async || cluster[0].health().await.is_some()).await;
    cluster[1].spawn();

    assert_is_one_cluster(&cluster).await;
}

#[tokio::test]
async fn a_peer_with_the_wrong_secret_makes_no_majority() {
    let mut cluster = Cluster::running().await;
    cluster[2].kill();
    let secret = cluster[2].variables.insert(SECRET.into(), "not-what-the-others-were-told".into()).unwrap();
    cluster[2].spawn();
    eventually("a log to name the cause", async || cluster[2].log().contains("secret")).await;
    assert_turns_clients_away(&cluster[2]).await;

    cluster[1].kill();
    assert_turns_clients_away(&cluster[0]).await;
    assert!(!cluster[2].is_ready().await);
    for node in cluster.iter() {
        assert!(!node.log().contains(&node.variables[SECRET]), "node {} logged its secret", node.id);
    }

    cluster[2].kill();
    cluster[2].variables.insert(SECRET.into(), secret);
    cluster[2].start().await;
    cluster[0].ready().await;
}

#[tokio::test]
async fn settings_come_from_flags_variables_or_a_file() {
    let mut cluster = Cluster::stopped().await;
    let [by_flags, by_variables, by_file] = &mut cluster[..] else { unreachable!() };

    by_flags.variables.insert("LEVERET_NODE_ID".into(), "2".into());
    for (name, value) in mem::take(&mut by_variables.flags) {
        by_variables.variables.insert(format!("LEVERET_{}", name.to_uppercase().replace('-', "_")), value);
    }
    let flags = mem::take(&mut by_file.flags);
    let toml = format!(
        "node-id = 3\ndata-dir = {:?}\namqp-addr = {:?}\nhttp-addr = {:?}\npeers = {:?}\ncluster-secret = {:?}\n",
        flags["data-dir"],
        flags["amqp-addr"],
        flags["http-addr"],
        flags["peers"].split(',').collect::<Vec<_>>(),
        by_file.variables.remove(SECRET).unwrap(),
    );
    fs::write(by_file.path("leveret.toml"), toml).unwrap();
    by_file.flags.insert("config", "leveret.toml".into());

    cluster.start().await;

    assert_is_one_cluster(&cluster).await;
    assert!(cluster.iter().all(|node| node.path("data").is_dir()));
}

#[tokio::test]
async fn a_cluster_node_does_not_start_without_a_secret() {
    let mut cluster = Cluster::stopped().await;
    cluster[0].variables.clear();
    cluster[0].spawn();
    assert!(!cluster[0].exited().await.success());
    assert!(cluster[0].log().to_lowercase().contains("secret"), "{}", cluster[0].log());
}
