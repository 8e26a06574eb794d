//! SIGKILL in the middle of releases loses no delayed or dead-lettered message.

use std::cell::Cell;
use std::time::{Duration, Instant};

use leveret_tests::*;
use tokio::time::sleep;

use crate::timers::Timers;

const LONGEST_PAUSE: Duration = millis(1_500);

/// A node deals its new queues out in turn to the shards that it leads, which are eight at most.
const PROBE_QUEUES: usize = 3 * 8;

/// Makes the exchange `probe`, whose confirms need every shard.
async fn declare_probe(cluster: &Cluster) {
    let clients = [cluster[0].client().await, cluster[1].client().await, cluster[2].client().await];
    clients[0].exchange("probe", "fanout").await;
    for (number, client) in (0..PROBE_QUEUES).zip(clients.iter().cycle()) {
        let queue = format!("probe-{number}");
        client.queue_with(&queue, table! { "x-max-length": 1 }).await;
        client.bind(&queue, "probe", "").await;
    }
}

async fn assert_confirms_promptly(client: &Client, since: Instant) {
    client.publish("probe", "", "ping").await;
    assert!(since.elapsed() <= LONGEST_PAUSE, "a confirm took {:?}", since.elapsed());
}

async fn assert_nothing_is_left(client: &Client, due: &mut Inbox) {
    due.assert_quiet().await;
    for queue in ["due", "jobs", "gate"] {
        assert_eq!(client.depth(queue).await, 0, "{queue}");
    }
    assert!(!client.has_queue("leveret.parked").await);
}

#[tokio::test]
async fn killing_each_node_in_turn_loses_repeats_and_hastens_nothing() {
    let cluster = Cluster::running().await;
    let admin = cluster[0].client().await;
    Timers::declare(&admin).await;
    declare_probe(&cluster).await;

    for index in 0..3 {
        let (victim, [first, second]) = cluster.split(index);
        let (consumer, probes) = (first.client().await, [first.client().await, second.client().await]);
        let mut due = consumer.consume("due").await;
        let mut timers = Timers::set(&victim.client().await).await;
        while !timers.are_under_way() {
            timers.receive(&mut due).await.ack().await;
        }

        let killed = Instant::now();
        victim.kill();
        assert!(timers.some_are_not_due(), "the releases were over before the kill");

        let done = Cell::new(false);
        let collect = async {
            while !timers.all_arrived() {
                timers.receive(&mut due).await.ack().await;
            }
            done.set(true);
        };
        let probe = async |client| {
            assert_confirms_promptly(client, killed).await;
            while !done.get() {
                sleep(millis(100)).await;
                assert_confirms_promptly(client, Instant::now()).await;
            }
        };
        tokio::join!(collect, probe(&probes[0]), probe(&probes[1]));

        victim.start().await;
        assert_nothing_is_left(&victim.client().await, &mut due).await;
        consumer.disconnect().await;
    }
}

#[tokio::test]
async fn killing_all_three_loses_repeats_and_hastens_nothing() {
    let cluster = Cluster::running().await;
    let (publisher, watcher) = (cluster[0].client().await, cluster[1].client().await);
    Timers::declare(&publisher).await;
    declare_probe(&cluster).await;
    let mut watched = watcher.consume("due").await;
    let mut timers = Timers::set(&publisher).await;

    // The watcher acknowledges nothing, since no client can tell which of its last acks outlived the cluster.
    let mut unseen = timers.clone();
    while !unseen.are_under_way() {
        unseen.receive(&mut watched).await;
    }
    cluster.kill();
    assert!(timers.some_are_not_due(), "the releases were over before the kill");
    cluster.start().await;

    let consumer = cluster[2].client().await;
    assert_confirms_promptly(&consumer, Instant::now()).await;
    let mut due = consumer.consume("due").await;
    while !timers.all_arrived() {
        timers.receive(&mut due).await.ack().await;
    }
    assert_nothing_is_left(&consumer, &mut due).await;
}
