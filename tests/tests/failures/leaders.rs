//! Finds the node whose death disturbs a queue most.

use leveret_tests::api::Api;
use leveret_tests::*;

pub fn api(node: &Node) -> Api {
    Api::guest(node, "%2F")
}

/// The node that leads the queue's shard, and the two others.
pub async fn leader_of<'a>(cluster: &'a Cluster, queue: &str) -> (&'a Node, [&'a Node; 2]) {
    let mut leader = None;
    eventually("the queue to have a leader", async || {
        let name = api(&cluster[0]).get(&format!("queues/@/{queue}")).await["node"].clone();
        leader = cluster.iter().position(|node| name == format!("leveret@{}", node.id));
        leader.is_some()
    })
    .await;
    cluster.split(leader.unwrap())
}

pub fn sorted(bodies: impl IntoIterator<Item: Into<String>>) -> Vec<String> {
    let mut bodies: Vec<_> = bodies.into_iter().map(Into::into).collect();
    bodies.sort();
    bodies
}
