//! A requeued message waits before it is delivered again.

use std::time::Instant;

use lapin::options::BasicNackOptions;
use leveret_tests::api::{Api, start};
use leveret_tests::*;

const HOUR: u64 = 3_600_000;

async fn waiting(api: &Api, queue: &str) -> u64 {
    api.get(&format!("queues/@/{queue}")).await["messages_delayed"].as_u64().unwrap()
}

/// Requeues one job again and again, and checks that it stays away for at least each of `waits`.
async fn assert_waits(client: &Client, waits: &[u64]) -> Received {
    client.publish("", "jobs", "job").await;
    let mut jobs = client.consume("jobs").await;
    let mut job = jobs.next().await;
    for (attempt, wait) in (1..).zip(waits) {
        let requeued = Instant::now();
        job.requeue().await;
        job = jobs.next().await;
        assert!(requeued.elapsed() >= millis(*wait), "attempt {attempt} waited {:?}", requeued.elapsed());
        assert_eq!((job.redelivered, job.header("x-delivery-count")), (true, json!(attempt)));
    }
    job
}

#[tokio::test]
async fn the_type_says_whether_a_reject_a_nack_or_a_lost_consumer_makes_a_message_wait() {
    let (_vhost, client, api) = start().await;
    for (kind, ready) in [
        ("disabled", &["rejected", "nacked", "lost"][..]),
        ("failed", &["nacked"]),
        ("returned", &["rejected", "lost"]),
        ("all", &[]),
    ] {
        client.queue_with(kind, table! { "x-delayed-retry-type": kind, "x-delayed-retry-min": HOUR }).await;
        client.publish_all("", kind, ["rejected", "nacked", "lost"]).await;
        let worker = client.sibling().await;
        let mut inbox = worker.consume(kind).await;
        let jobs = inbox.hold(3).await;
        worker.cancel(&inbox).await;

        jobs[0].requeue().await;
        jobs[1].nack(BasicNackOptions { multiple: false, requeue: true }).await.unwrap();
        worker.close_channel().await;

        assert_eq!(client.drain(kind).await, ready, "{kind}");
        assert_eq!(waiting(&api, kind).await, 3 - ready.len() as u64, "{kind}");
    }
}

#[tokio::test]
async fn the_wait_grows_by_the_minimum_until_the_delivery_limit_ends_it() {
    let (_vhost, client, other) = setup().await;
    other.bound_queue("dead", "amq.fanout", "").await;
    let arguments = table! {
        "x-delayed-retry-type": "all", "x-delayed-retry-min": 150,
        "x-delivery-limit": 3, "x-dead-letter-exchange": "amq.fanout",
    };
    other.queue_with("jobs", arguments).await;

    assert_waits(&client, &[150, 300, 450]).await.requeue().await;

    assert_eq!(other.consume("dead").await.next().await.header("x-death")[0]["reason"], "delivery_limit");
}

#[tokio::test]
async fn a_multiplier_makes_the_wait_grow_faster() {
    let (_vhost, client, _) = setup().await;
    let arguments = table! { "x-delayed-retry-type": "all", "x-delayed-retry-min": 50, "x-delayed-retry-multiplier": 3.5 };
    client.queue_with("jobs", arguments).await;
    assert_waits(&client, &[50, 175, 612]).await;
}

#[tokio::test]
async fn a_policy_sets_the_back_off_and_its_maximum_caps_it() {
    let (_vhost, client, api) = start().await;
    client.queue("jobs").await;
    // Without the cap, the second wait would be 100 s, which outlasts the test's patience.
    let definition = json!({
        "delayed-retry-type": "failed", "delayed-retry-min": 100,
        "delayed-retry-multiplier": 1000, "delayed-retry-max": 300,
    });
    api.expect(201, "PUT", "policies/@/retry", json!({ "pattern": "jobs", "definition": definition })).await;
    assert_waits(&client, &[100, 300, 300]).await;
}

#[tokio::test]
async fn jitter_takes_up_to_its_share_off_each_wait() {
    const JOBS: usize = 50;
    let (_vhost, client, _) = setup().await;
    let arguments =
        table! { "x-delayed-retry-type": "all", "x-delayed-retry-min": 1_000, "x-delayed-retry-jitter": 0.5 };
    client.queue_with("jobs", arguments).await;
    client.publish_all("", "jobs", numbered(0..JOBS)).await;
    let worker = client.sibling().await;
    let mut first_round = worker.consume("jobs").await;
    first_round.hold(JOBS).await;
    let mut jobs = client.consume("jobs").await;

    let requeued = Instant::now();
    worker.close_channel().await;

    let mut order = jobs.take(1).await;
    assert!(requeued.elapsed() >= millis(500), "one was back after {:?}", requeued.elapsed());
    order.extend(jobs.take(JOBS - 1).await);
    assert_ne!(order, numbered(0..JOBS), "all waited equally long");
}

#[tokio::test]
async fn a_waiting_message_holds_up_no_other() {
    let (_vhost, publisher, worker) = setup().await;
    worker.queue_with("jobs", table! { "x-delayed-retry-type": "all", "x-delayed-retry-min": HOUR }).await;
    publisher.publish_all("", "jobs", ["hard", "easy"]).await;
    worker.prefetch(1).await;
    let mut jobs = worker.consume("jobs").await;

    jobs.next().await.requeue().await;

    assert_eq!(jobs.take(1).await, ["easy"]);
    jobs.assert_quiet().await;
}
