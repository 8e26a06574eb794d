//! "Acknowledge this, schedule that" in a loop. Half a commit would break a chain, or fork it.

use futures::future::join_all;
use leveret_tests::*;

use crate::leaders::{api, leader_of, sorted};

const CHAINS: usize = 9;
const STEPS: usize = 20;

/// For each step: acknowledges it, records it, and schedules the next. It never returns.
async fn work(client: &Client, chain: String) {
    let tx = client.transactional().await;
    let mut steps = tx.consume(&chain).await;
    loop {
        let received = steps.next().await;
        let step: usize = received.text().parse().unwrap();
        received.ack().await;
        tx.send("", "journal", format!("{chain}/{step}")).await;
        if step + 1 < STEPS {
            tx.send("timers", &chain, message((step + 1).to_string()).delayed(1)).await;
        }
        tx.commit().await;
    }
}

/// Runs a worker for each chain until `meanwhile` is done.
async fn working<T>(client: &Client, meanwhile: impl Future<Output = T>) -> T {
    let workers = join_all(numbered(0..CHAINS).into_iter().map(|chain| work(client, chain)));
    tokio::select! {
        outcome = meanwhile => outcome,
        _ = workers => unreachable!("workers do not stop"),
    }
}

#[tokio::test]
async fn a_commit_cut_short_by_the_death_of_its_node_happens_whole_or_not_at_all() {
    let cluster = Cluster::running().await;
    let admin = cluster[0].client().await;
    admin.delayed_exchange("timers").await;
    admin.queue("journal").await;
    // A queue is led by the node that declared it, so only some commits lose their leader too.
    for (chain, node) in numbered(0..CHAINS).into_iter().zip(cluster.iter().cycle()) {
        node.client().await.bound_queue(&chain, "timers", &chain).await;
        admin.publish("", &chain, "0").await;
    }
    let (victim, [first, second]) = leader_of(&cluster, "journal").await;
    let (doomed, heir, reader) = (victim.client().await, first.client().await, second.client().await);
    let mut journal = reader.consume("journal").await;

    let mut entries = working(&doomed, async {
        let entries = journal.take(CHAINS * STEPS / 3).await;
        victim.kill();
        entries
    })
    .await;
    working(&heir, async {
        entries.extend(journal.take(CHAINS * STEPS - entries.len()).await);
        journal.assert_quiet().await;
    })
    .await;

    let expected = (0..CHAINS).flat_map(|chain| (0..STEPS).map(move |step| format!("{chain}/{step}")));
    assert_eq!(sorted(entries), sorted(expected));
    let left = api(second).get("vhosts/@?columns=messages,messages_delayed").await;
    assert_eq!(left, json!({ "messages": 0, "messages_delayed": 0 }));
}
