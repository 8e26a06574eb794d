use std::time::{SystemTime, UNIX_EPOCH};

use lapin::types::{AMQPValue, FieldTable};
use leveret_tests::*;

fn dead_letters_to(queue: &str) -> FieldTable {
    table! { "x-dead-letter-exchange": "", "x-dead-letter-routing-key": queue }
}

fn expires_into(queue: &str, ttl: u64) -> FieldTable {
    table! { "x-dead-letter-exchange": "", "x-dead-letter-routing-key": queue, "x-message-ttl": ttl }
}

/// The queue, reason and count of each entry of `x-death`.
fn history(received: &Received) -> serde_json::Value {
    let deaths = received.header("x-death");
    deaths
        .as_array()
        .unwrap()
        .iter()
        .map(|death| json!([death["queue"], death["reason"], death["count"]]))
        .collect()
}

#[tokio::test]
async fn a_rejected_message_tells_where_when_and_why_it_died() {
    let (_vhost, publisher, consumer) = setup().await;
    consumer.queue("dead").await;
    consumer.queue_with("jobs", dead_letters_to("dead")).await;
    consumer.bind("jobs", "amq.direct", "new").await;
    let job = message("job").headers(table! { "mine": 1, "CC": ["copy"] }).expiring(600_000);
    publisher.publish("amq.direct", "new", job).await;

    consumer.get("jobs").await.unwrap().reject().await;

    let dead = publisher.consume("dead").await.next().await;
    assert_eq!((dead.text(), dead.exchange.as_str(), dead.routing_key.as_str()), ("job", "", "dead"));
    assert_eq!(
        (dead.header("mine"), dead.properties.expiration(), dead.redelivered),
        (json!(1), &None, false)
    );
    let time = dead.header("x-death")[0]["time"].as_u64().unwrap();
    assert!(SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs().abs_diff(time) < 60);
    let death = json!({
        "count": 1, "reason": "rejected", "queue": "jobs", "time": time, "exchange": "amq.direct",
        "routing-keys": ["new", "copy"], "original-expiration": "600000",
    });
    assert_eq!(dead.header("x-death"), json!([death]));

    let deaths = dead.properties.headers().as_ref().unwrap().inner()["x-death"].as_array().unwrap();
    let fields = deaths.as_slice()[0].as_field_table().unwrap().inner();
    assert_eq!(
        (&fields["count"], &fields["time"]),
        (&AMQPValue::LongLongInt(1), &AMQPValue::Timestamp(time))
    );
}

#[tokio::test]
async fn a_retry_loop_counts_its_rounds_with_the_newest_death_first() {
    let (_vhost, publisher, consumer) = setup().await;
    consumer.queue_with("jobs", dead_letters_to("retry")).await;
    consumer.queue_with("retry", expires_into("jobs", 20)).await;
    consumer.bind("jobs", "amq.direct", "new").await;
    let mut jobs = consumer.consume("jobs").await;
    publisher.publish("amq.direct", "new", "flaky").await;

    for _ in 0..3 {
        jobs.next().await.reject().await;
    }

    let job = jobs.next().await;
    assert_eq!(history(&job), json!([["retry", "expired", 3], ["jobs", "rejected", 3]]));
    let summary =
        |which| ["queue", "reason", "exchange"].map(|part| job.header(&format!("x-{which}-death-{part}")));
    assert_eq!(summary("first"), ["jobs", "rejected", "amq.direct"]);
    assert_eq!(summary("last"), ["retry", "expired", ""]);
}

#[tokio::test]
async fn a_dead_letter_keeps_its_routing_keys_unless_the_queue_names_one() {
    let (_vhost, publisher, consumer) = setup().await;
    consumer.queue_with("jobs", table! { "x-message-ttl": 0, "x-dead-letter-exchange": "amq.direct" }).await;
    for key in ["jobs", "copy", "blind"] {
        consumer.bound_queue(&format!("dead {key}"), "amq.direct", key).await;
    }
    publisher.publish("", "jobs", message("job").headers(table! { "CC": ["copy"], "BCC": ["blind"] })).await;

    for key in ["jobs", "copy"] {
        let dead = consumer.consume(&format!("dead {key}")).await.next().await;
        assert_eq!((dead.routing_key.as_str(), dead.header("BCC")), ("jobs", json!(null)));
        assert_eq!(dead.header("x-death")[0]["routing-keys"], json!(["jobs", "copy"]));
    }
}

#[tokio::test]
async fn a_dead_letter_may_go_to_an_exchange_of_any_type() {
    let (_vhost, publisher, consumer) = setup().await;
    consumer.queue("dead").await;
    let mut dead = consumer.consume("dead").await;
    for kind in ["direct", "fanout", "topic", "headers", "x-consistent-hash"] {
        consumer.exchange(kind, kind).await;
        consumer.bind("dead", kind, "1").await;
        let arguments =
            table! { "x-message-ttl": 0, "x-dead-letter-exchange": kind, "x-dead-letter-routing-key": "1" };
        consumer.queue_with(kind, arguments).await;
        publisher.publish("", kind, kind).await;
        assert_eq!(dead.take(1).await, [kind]);
    }
}

#[tokio::test]
async fn a_message_climbs_down_a_ladder_of_28_delay_queues() {
    let (_vhost, publisher, consumer) = setup().await;
    let level = |number| format!("level-{number}");
    consumer.exchange(&level(0), "topic").await;
    consumer.bound_queue("due", &level(0), "#").await;
    for number in 1..=28 {
        let name = level(number);
        consumer.exchange(&name, "topic").await;
        consumer
            .queue_with(&name, table! { "x-message-ttl": 1, "x-dead-letter-exchange": level(number - 1) })
            .await;
        consumer.bind(&name, &name, "#").await;
    }

    publisher.publish_all(&level(28), "task", numbered(0..10)).await;

    let mut due = consumer.consume("due").await;
    assert_eq!(due.next().await.header("x-death").as_array().unwrap().len(), 28);
    assert_eq!(due.take(9).await, numbered(1..10));
}

#[tokio::test]
async fn a_client_that_republishes_with_the_old_headers_starts_afresh() {
    let (_vhost, publisher, consumer) = setup().await;
    consumer.queue("jobs").await;
    consumer.queue_with("second", expires_into("jobs", 1)).await;
    consumer.queue_with("first", expires_into("second", 1)).await;
    let mut jobs = consumer.consume("jobs").await;

    let mut attempt = message("job");
    for _ in 0..3 {
        publisher.publish("", "first", attempt).await;
        let job = jobs.next().await;
        assert_eq!(job.header("x-last-death-queue"), "second");
        attempt = message("job").with(|_| job.properties.clone());
    }
    assert!(!consumer.has_queue("leveret.parked").await);
}

#[tokio::test]
async fn dead_letters_wait_in_order_for_a_full_target_and_hold_up_no_other() {
    let (_vhost, publisher, consumer) = setup().await;
    consumer.queue_with("full", table! { "x-max-length": 2, "x-overflow": "reject-publish" }).await;
    consumer.bind("full", "amq.fanout", "").await;
    consumer.bound_queue("roomy", "amq.fanout", "").await;
    consumer.queue_with("jobs", table! { "x-message-ttl": 0, "x-dead-letter-exchange": "amq.fanout" }).await;

    publisher.publish_all("", "jobs", numbered(0..10)).await;

    assert_eq!(consumer.consume("roomy").await.take(10).await, numbered(0..10));
    consumer.await_depth("full", 2).await;
    publisher.delete_queue("jobs").await;
    let mut full = consumer.consume("full").await;
    assert_eq!(full.take(10).await, numbered(0..10));
    full.assert_quiet().await;
}
