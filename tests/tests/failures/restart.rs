use leveret_tests::*;

use crate::backlog;

#[tokio::test]
async fn a_backlog_past_its_checkpoints_survives_the_restart_of_one_node_and_of_all() {
    let cluster = Cluster::running().await;
    backlog::fill(&cluster[0].client().await).await;
    backlog::consume(&cluster[1], 0..500).await;

    cluster[2].kill();
    cluster[2].start().await;
    backlog::consume(&cluster[2], 500..1_000).await;

    cluster.kill();
    cluster.start().await;
    backlog::consume(&cluster[0], 1_000..1_500).await;

    for node in cluster.iter() {
        node.stop().await;
    }
    cluster.start().await;
    backlog::consume(&cluster[1], 1_500..backlog::ALL.end).await;
    backlog::assert_short_queues_are_intact(&cluster[2]).await;
}

#[tokio::test]
async fn a_checkpoint_keeps_what_was_declared_delayed_or_held_and_forgets_what_was_deleted() {
    let cluster = Cluster::running().await;
    assert_eq!(http::as_guest("PUT", &cluster[0], "/api/vhosts/shop").await.status, 201);
    let client = Client::connect(&cluster[0].url("shop")).await;
    let priorities = || table! { "x-max-priority": 5 };
    client.try_queue("jobs", DURABLE, priorities()).await.unwrap();
    client.publish_all("", "jobs", ["acknowledged", "held", "ready"]).await;
    client.get("jobs").await.unwrap().ack().await;
    client.get("jobs").await.unwrap();
    client.delayed_exchange("timers").await;
    client.bound_queue("due", "timers", "key").await;
    client
        .publish_all("timers", "key", [3_600_000, 9_000].map(|delay| message("timer").delayed(delay)))
        .await;
    client.try_queue("exclusive", EXCLUSIVE, table! {}).await.unwrap();
    client.queue("deleted").await;
    client.delete_queue("deleted").await;
    backlog::await_idle_checkpoints().await;

    cluster.kill();
    cluster.start().await;

    let client = Client::connect(&cluster[1].url("shop")).await;
    assert_refused(client.sibling().await.try_queue("jobs", DURABLE, table! {}).await, 406, "x-max-priority");
    client.try_queue("jobs", DURABLE, priorities()).await.unwrap();
    client.await_depth("jobs", 2).await;
    let jobs = client.consume("jobs").await.hold(2).await;
    let jobs: Vec<_> = jobs.iter().map(|job| (job.text(), job.redelivered)).collect();
    assert_eq!(jobs, [("held", true), ("ready", false)]);
    let mut due = client.consume("due").await;
    assert_eq!(due.next().await.header("x-delay"), -9_000);
    due.assert_quiet().await;
    assert!(!client.has_queue("deleted").await);
    eventually("the exclusive queue to go", async || !client.has_queue("exclusive").await).await;
}

#[tokio::test]
async fn a_node_that_is_asked_to_stop_says_so_to_its_clients_and_hands_back_their_messages() {
    let cluster = Cluster::running().await;
    let survivor = cluster[1].client().await;
    survivor.queue("jobs").await;
    survivor.publish("", "jobs", "job").await;
    let mut raw = Raw::open(&cluster[0], "/", Raw::TUNING).await;
    expect!(Basic basic::GetOk, raw.call(method!(Basic basic::Get { queue: "jobs".into() })).await);

    let told = async move { raw.assert_closed(Close::Connection(320), "CONNECTION_FORCED").await };
    tokio::join!(cluster[0].stop(), told);

    assert!(survivor.consume("jobs").await.next().await.redelivered);
}
