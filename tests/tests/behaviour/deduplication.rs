//! A queue drops a publish whose `x-deduplication-header` it has seen lately.

use std::time::Instant;

use leveret_tests::api::start;
use leveret_tests::*;

fn order(body: &str) -> Message {
    message(body).deduplicated_by("order-1")
}

#[tokio::test]
async fn a_repeat_from_any_node_is_confirmed_and_reaches_only_queues_that_do_not_deduplicate() {
    let (vhost, first, api) = start().await;
    first.queue_with("once", table! { "x-message-deduplication": true }).await;
    first.bind("once", "amq.fanout", "").await;
    first.bound_queue("all", "amq.fanout", "").await;
    first.publish("amq.fanout", "", order("original")).await;
    assert_eq!(first.drain("once").await, ["original"]);

    let more =
        [order("repeat"), message("other").deduplicated_by("order-2"), message("bare"), message("bare")];
    vhost.client(2).await.publish_all("amq.fanout", "", more.map(Message::mandatory)).await;

    assert_eq!(first.drain("once").await, ["other", "bare", "bare"]);
    assert_eq!(first.depth("all").await, 5);
    assert_eq!(api.get("queues/@/once").await["message_stats"]["deduplicate"], 1);
}

#[tokio::test]
async fn a_policy_sets_the_window_and_repeats_do_not_prolong_it() {
    let (_vhost, client, api) = start().await;
    client.queue("orders").await;
    let definition = json!({ "message-deduplication": true, "cache-ttl": 600 });
    api.expect(201, "PUT", "policies/@/once", json!({ "pattern": "orders", "definition": definition })).await;

    let began = Instant::now();
    eventually("the header to be forgotten", async || {
        client.publish("", "orders", order("tea")).await;
        client.depth("orders").await == 2
    })
    .await;

    assert!(began.elapsed() >= millis(600), "it was forgotten after {:?}", began.elapsed());
}

#[tokio::test]
async fn a_publish_that_a_full_queue_refused_can_be_sent_again() {
    let (_vhost, client, _) = setup().await;
    let arguments =
        table! { "x-message-deduplication": true, "x-max-length": 1, "x-overflow": "reject-publish" };
    client.queue_with("orders", arguments).await;
    client.publish("", "orders", "in the way").await;
    assert!(client.try_publish("", "orders", order("refused")).await.unwrap().is_nack());
    client.purge("orders").await;

    client.publish("", "orders", order("accepted")).await;

    assert_eq!(client.drain("orders").await, ["accepted"]);
}

#[tokio::test]
async fn dead_letters_and_redrives_are_never_taken_for_repeats() {
    let (_vhost, client, api) = start().await;
    client.queue_with("dead", table! { "x-message-deduplication": true }).await;
    client.bind("dead", "amq.fanout", "").await;
    let arguments = table! { "x-message-deduplication": true, "x-dead-letter-exchange": "amq.fanout" };
    client.queue_with("orders", arguments).await;
    client.publish("", "dead", order("known here too")).await;
    client.purge("dead").await;
    client.publish("", "orders", order("tea")).await;

    client.get("orders").await.unwrap().reject().await;
    client.await_depth("dead", 1).await;
    api.redrive("dead", json!({})).await;

    client.await_depth("orders", 1).await;
    assert_eq!(client.drain("orders").await, ["tea"]);
}
