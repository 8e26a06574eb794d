//! Retries, parking and redrives, while the leader of their queue dies.

use std::time::Instant;

use leveret_tests::*;

use crate::leaders::{api, leader_of, sorted};

const PARKED: &str = "leveret.parked";

#[tokio::test]
async fn a_back_off_keeps_its_wait_and_its_count_through_a_kill() {
    const EACH: usize = 100;
    const WAIT: u64 = 1_500;
    let cluster = Cluster::running().await;
    let admin = cluster[0].client().await;
    admin.bound_queue("dead", "amq.fanout", "").await;
    let arguments = table! {
        "x-delayed-retry-type": "failed", "x-delayed-retry-min": WAIT,
        "x-delivery-limit": 1, "x-dead-letter-exchange": "amq.fanout",
    };
    admin.queue_with("jobs", arguments).await;
    admin.publish_all("", "jobs", numbered(0..2 * EACH)).await;
    let (victim, [survivor, _]) = leader_of(&cluster, "jobs").await;
    let (doomed, worker) = (victim.client().await, survivor.client().await);
    doomed.prefetch(EACH as u16).await;
    let mut lost = doomed.consume("jobs").await;
    lost.hold(EACH).await;
    let mut jobs = worker.consume("jobs").await;
    let rejected = jobs.hold(EACH).await;

    let began = Instant::now();
    for (number, job) in rejected.iter().enumerate() {
        job.requeue().await;
        if number == EACH / 2 {
            // The declare is answered after the rejects before it have taken effect.
            assert_eq!(worker.depth("jobs").await, 0);
            victim.kill();
        }
    }

    for _ in 0..2 * EACH {
        let job = jobs.next().await;
        assert!(began.elapsed() >= millis(WAIT), "{} was back after {:?}", job.text(), began.elapsed());
        assert_eq!(job.header("x-delivery-count"), 1);
        job.requeue().await;
    }
    let mut dead = worker.consume("dead").await;
    assert_eq!(sorted(dead.take(2 * EACH).await), sorted(numbered(0..2 * EACH)));
    tokio::join!(dead.assert_quiet(), jobs.assert_quiet());
}

#[tokio::test]
async fn each_message_with_nowhere_to_go_is_parked_once_through_a_kill() {
    const EACH: usize = 400;
    let cluster = Cluster::running().await;
    let admin = cluster[0].client().await;
    admin.queue_with("waiting", table! { "x-dead-letter-exchange": "missing" }).await;
    admin.publish("", "waiting", message("first").expiring(0)).await;
    admin.parked("no_exchange").await;
    let (victim, [survivor, _]) = leader_of(&cluster, PARKED).await;
    let client = survivor.client().await;
    client.delayed_exchange("unbound").await;
    let mut parked = client.consume(PARKED).await;

    let ids = numbered(0..2 * EACH);
    let delays = || (0..).step_by(4).map(|delay: u64| 300 + delay);
    let expiring = ids[..EACH].iter().zip(delays()).map(|(id, delay)| message(id.as_str()).expiring(delay));
    // Named timers are spread over all shards, so the victim leads sources as well as the target.
    let named = |(id, delay): (&String, u64)| {
        message(id.as_str()).headers(table! { "x-delay": delay, "x-schedule-id": id })
    };
    let delayed = ids[EACH..].iter().zip(delays()).map(named);
    let publish = async {
        tokio::join!(client.publish_all("", "waiting", expiring), client.publish_all("unbound", "", delayed))
    };
    let collect = async {
        let mut bodies = parked.take(EACH / 4).await;
        victim.kill();
        bodies.extend(parked.take(ids.len() - bodies.len()).await);
        bodies
    };

    assert_eq!(sorted(tokio::join!(publish, collect).1), sorted(&ids));
    parked.assert_quiet().await;
}

#[tokio::test]
async fn parking_is_logged_with_its_reason_and_a_count_but_not_for_each_message() {
    let lone = Cluster::unconfigured(1).await;
    lone.start().await;
    let client = lone[0].client().await;
    client.queue_with("jobs", table! { "x-message-ttl": 0, "x-dead-letter-exchange": "missing" }).await;
    let lines = || -> Vec<String> {
        lone[0].log().lines().filter(|line| line.contains("nowhere to go")).map(String::from).collect()
    };

    client.publish("", "jobs", "first").await;
    eventually("a warning", async || !lines().is_empty()).await;
    for body in numbered(0..50) {
        client.publish("", "jobs", body).await;
    }
    client.await_depth(PARKED, 51).await;

    let [line] = &lines()[..] else { panic!("expected one line, got {:#?}", lines()) };
    for part in ["WARN", PARKED, r#"vhost="/""#, "no_exchange", "count=1"] {
        assert!(line.contains(part), "{line:?} does not mention {part:?}");
    }
}

#[tokio::test]
async fn a_redrive_moves_each_message_once_and_in_order_through_a_kill() {
    const LETTERS: usize = 3_000;
    let cluster = Cluster::running().await;
    let admin = cluster[0].client().await;
    admin.bound_queue("dead", "amq.fanout", "").await;
    cluster[1].client().await.queue_with("jobs", table! { "x-dead-letter-exchange": "amq.fanout" }).await;
    // Large enough that the job takes several steps.
    let bodies = Vec::from_iter((0..LETTERS).map(|number| format!("{number:2000}")));
    admin.publish_all("", "jobs", bodies.iter().map(|body| message(body.as_str()).expiring(0))).await;
    admin.await_depth("dead", LETTERS as u32).await;
    let (victim, [first, second]) = leader_of(&cluster, "dead").await;
    let (worker, http) = (first.client().await, api(second));
    // Until the worker makes room, the redrive cannot be over.
    let gate =
        json!({ "pattern": "jobs", "definition": { "max-length": 1_000, "overflow": "reject-publish" } });
    http.expect(201, "PUT", "policies/@/gate", gate).await;

    let work = async {
        eventually("the first to come home", async || worker.depth("jobs").await > 0).await;
        victim.kill();
        let mut jobs = worker.consume("jobs").await;
        let received = jobs.take(LETTERS).await;
        assert_eq!(received.iter().zip(&bodies).position(|(got, sent)| got != sent), None);
        jobs.assert_quiet().await;
    };
    let (progress, ()) = tokio::join!(http.redrive("dead", json!({})), work);

    assert_eq!(progress["moved"], LETTERS);
    assert_eq!(worker.depth("dead").await, 0);
}
