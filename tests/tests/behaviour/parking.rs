//! What has nowhere to go is kept in `leveret.parked`.

use lapin::options::{BasicNackOptions, ExchangeDeclareOptions};
use leveret_tests::*;

/// The queue that the message came from, and the exchange and routing key that it was bound for.
fn journey(parked: &Received) -> serde_json::Value {
    ["queue", "exchange", "routing-key"].map(|part| parked.header(&format!("x-parked-{part}"))).into()
}

#[tokio::test]
async fn a_dead_letter_whose_exchange_is_missing_is_parked() {
    let (_vhost, publisher, consumer) = setup().await;
    consumer.queue_with("jobs", table! { "x-dead-letter-exchange": "misspelled" }).await;
    publisher.publish("", "jobs", message("job").headers(table! { "mine": 1 })).await;
    assert!(!consumer.has_queue("leveret.parked").await);

    consumer.get("jobs").await.unwrap().reject().await;

    let parked = publisher.parked("no_exchange").await;
    assert_eq!((parked.text(), parked.header("mine")), ("job", json!(1)));
    assert_eq!(journey(&parked), json!(["jobs", "misspelled", "jobs"]));
    assert_eq!(parked.header("x-death")[0]["reason"], "rejected");
}

#[tokio::test]
async fn a_dead_letter_with_no_route_is_parked_and_jams_nothing() {
    let (_vhost, publisher, consumer) = setup().await;
    consumer
        .queue_with("waiting", table! { "x-message-ttl": 1, "x-dead-letter-exchange": "amq.direct" })
        .await;
    consumer.bind("waiting", "amq.fanout", "").await;
    consumer.bound_queue("due", "amq.direct", "known").await;

    publisher.publish("amq.fanout", "unknown", "stray").await;
    publisher.publish("amq.fanout", "known", "routed").await;

    assert_eq!(consumer.consume("due").await.take(1).await, ["routed"]);
    assert_eq!(journey(&consumer.parked("no_route").await), json!(["waiting", "amq.direct", "unknown"]));
    assert_eq!(consumer.depth("leveret.parked").await, 0);
}

#[tokio::test]
async fn a_message_that_expires_in_a_circle_is_parked() {
    let (_vhost, publisher, consumer) = setup().await;
    for (queue, next) in [("ping", "pong"), ("pong", "ping")] {
        let arguments =
            table! { "x-message-ttl": 1, "x-dead-letter-exchange": "", "x-dead-letter-routing-key": next };
        consumer.queue_with(queue, arguments).await;
    }
    publisher.publish("", "ping", "ball").await;

    assert_eq!(journey(&consumer.parked("cycle").await), json!(["pong", "", "ping"]));
    consumer.consume("leveret.parked").await.assert_quiet().await;
}

#[tokio::test]
async fn a_message_past_its_delivery_limit_with_no_dead_letter_exchange_is_parked() {
    let (_vhost, publisher, consumer) = setup().await;
    consumer.queue_with("jobs", table! { "x-delivery-limit": 1 }).await;
    publisher.publish("", "jobs", "poison").await;
    for _ in 0..2 {
        consumer.get("jobs").await.unwrap().requeue().await;
    }
    let parked = publisher.parked("delivery_limit").await;
    assert_eq!((parked.text(), parked.header("x-parked-queue")), ("poison", json!("jobs")));
    assert_eq!(consumer.depth("jobs").await, 0);
}

#[tokio::test]
async fn an_expiring_queue_sends_on_what_is_due_and_parks_the_rest() {
    let (_vhost, publisher, consumer) = setup().await;
    consumer.bound_queue("due", "amq.fanout", "").await;
    publisher
        .queue_with("waiting", table! { "x-expires": 2_000, "x-dead-letter-exchange": "amq.fanout" })
        .await;
    let messages = [message("not due").expiring(3_600_000), message("due").expiring(500)];
    publisher.publish_all("", "waiting", messages).await;

    let parked = consumer.parked("queue_expired").await;

    assert_eq!((parked.text(), parked.header("x-parked-queue")), ("not due", json!("waiting")));
    assert_eq!(parked.properties.expiration(), &None);
    assert_eq!(consumer.drain("due").await, ["due"]);
}

#[tokio::test]
async fn a_delayed_message_with_no_route_when_due_is_parked() {
    let (_vhost, publisher, consumer) = setup().await;
    consumer.delayed_exchange("timers").await;
    publisher.publish("timers", "unknown", message("stray").delayed(50)).await;
    assert_eq!(journey(&consumer.parked("no_route").await), json!([null, "timers", "unknown"]));
}

#[tokio::test]
async fn the_messages_of_a_delayed_exchange_that_deletes_itself_are_parked() {
    let (_vhost, publisher, consumer) = setup().await;
    let auto_delete = ExchangeDeclareOptions { auto_delete: true, ..Default::default() };
    let arguments = table! { "x-delayed-type": "direct" };
    consumer.try_exchange("timers", "x-delayed-message", auto_delete, arguments).await.unwrap();
    consumer.bound_queue("due", "timers", "key").await;
    publisher.publish("timers", "key", message("orphan").delayed(3_600_000)).await;

    consumer.delete_queue("due").await;

    assert_eq!(journey(&consumer.parked("exchange_auto_deleted").await), json!([null, "timers", "key"]));
}

#[tokio::test]
async fn a_dead_letter_that_waits_for_a_full_queue_is_parked_when_that_is_deleted() {
    let (_vhost, publisher, consumer) = setup().await;
    consumer.queue_with("full", table! { "x-max-length": 1, "x-overflow": "reject-publish" }).await;
    consumer.bind("full", "amq.fanout", "").await;
    publisher.queue_with("jobs", table! { "x-dead-letter-exchange": "amq.fanout" }).await;
    publisher.publish_all("", "jobs", ["arrived", "waiting"]).await;
    for _ in 0..2 {
        publisher.get("jobs").await.unwrap();
    }
    // One nack, so that both are routed by the time that the first arrives.
    publisher.basic_nack(0, BasicNackOptions { multiple: true, requeue: false }).await.unwrap();
    consumer.await_depth("full", 1).await;

    consumer.delete_queue("full").await;

    assert_eq!(consumer.parked("no_queue").await.text(), "waiting");
}

#[tokio::test]
async fn only_a_policy_that_names_the_parking_queue_removes_parked_messages() {
    let (_vhost, client, api) = api::start().await;
    let keep_none = async |name: &str, pattern: &str| {
        let policy = json!({ "pattern": pattern, "definition": { "max-length": 0 } });
        api.expect(201, "PUT", &format!("policies/@/{name}"), policy).await;
    };
    client.queue_with("jobs", table! { "x-dead-letter-exchange": "missing" }).await;
    keep_none("everything", ".*").await;
    client.publish_all("", "jobs", ["first", "second"]).await;
    eventually("the parking queue", async || client.has_queue("leveret.parked").await).await;
    client.await_depth("leveret.parked", 2).await;

    keep_none("parking", "parked$").await;

    client.await_depth("leveret.parked", 0).await;
}
