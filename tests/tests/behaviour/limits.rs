//! Length limits, and the three things that a full queue can do.

use leveret_tests::*;

/// Makes `full`, which holds two messages and dead-letters to `dead`, and returns which of four were taken.
async fn overfill(publisher: &Client, overflow: &str) -> Vec<bool> {
    publisher.bound_queue("dead", "amq.fanout", "").await;
    let arguments =
        table! { "x-max-length": 2, "x-overflow": overflow, "x-dead-letter-exchange": "amq.fanout" };
    publisher.queue_with("full", arguments).await;
    let mut taken = Vec::new();
    for body in numbered(0..4) {
        taken.push(publisher.try_publish("", "full", body).await.unwrap().is_ack());
    }
    taken
}

#[tokio::test]
async fn drop_head_dead_letters_the_oldest() {
    let (_vhost, publisher, consumer) = setup().await;
    assert_eq!(overfill(&publisher, "drop-head").await, [true; 4]);
    assert_eq!(consumer.drain("full").await, ["2", "3"]);

    let dead = consumer.consume("dead").await.hold(2).await;
    assert_eq!([dead[0].text(), dead[1].text()], ["0", "1"]);
    assert_eq!(dead[0].header("x-death")[0]["reason"], "maxlen");
}

#[tokio::test]
async fn reject_publish_nacks_the_newest_until_there_is_room() {
    let (_vhost, publisher, consumer) = setup().await;
    assert_eq!(overfill(&publisher, "reject-publish").await, [true, true, false, false]);
    assert_eq!(consumer.drain("full").await, ["0", "1"]);
    consumer.consume("dead").await.assert_quiet().await;

    publisher.publish("", "full", "fits").await;
    assert_eq!(consumer.drain("full").await, ["fits"]);
}

#[tokio::test]
async fn reject_publish_dlx_nacks_the_newest_and_dead_letters_it() {
    let (_vhost, publisher, consumer) = setup().await;
    assert_eq!(overfill(&publisher, "reject-publish-dlx").await, [true, true, false, false]);
    assert_eq!(consumer.drain("full").await, ["0", "1"]);
    assert_eq!(consumer.consume("dead").await.take(2).await, ["2", "3"]);
}

#[tokio::test]
async fn a_queue_that_refuses_a_message_does_not_keep_it_from_others() {
    let (_vhost, publisher, consumer) = setup().await;
    consumer.queue_with("full", table! { "x-max-length": 1, "x-overflow": "reject-publish" }).await;
    consumer.bind("full", "amq.fanout", "").await;
    consumer.bound_queue("roomy", "amq.fanout", "").await;

    publisher.publish("amq.fanout", "", "first").await;
    assert!(publisher.try_publish("amq.fanout", "", "second").await.unwrap().is_nack());
    assert_eq!(consumer.consume("roomy").await.take(2).await, ["first", "second"]);
}

#[tokio::test]
async fn a_byte_limit_counts_bodies() {
    let (_vhost, publisher, consumer) = setup().await;
    consumer.queue_with("q", table! { "x-max-length-bytes": 10 }).await;
    let bodies =
        ["aaaa", "bbbb", "cc", "dddd"].map(|body| message(body).headers(table! { "not": "counted" }));
    publisher.publish_all("", "q", bodies).await;
    assert_eq!(consumer.drain("q").await, ["bbbb", "cc", "dddd"]);
}

#[tokio::test]
async fn a_length_limit_counts_ready_messages_only() {
    let (_vhost, publisher, consumer) = setup().await;
    consumer.queue_with("q", table! { "x-max-length": 2 }).await;
    publisher.publish("", "q", "held").await;
    let _held = consumer.get("q").await.unwrap();
    publisher.publish_all("", "q", numbered(0..3)).await;
    assert_eq!(consumer.drain("q").await, ["1", "2"]);
}

#[tokio::test]
async fn a_full_queues_nack_has_the_requeue_flag_as_in_rabbitmq() {
    let (vhost, client, _) = setup().await;
    client.queue_with("full", table! { "x-max-length": 0, "x-overflow": "reject-publish" }).await;
    let mut raw = vhost.raw().await;
    expect!(Confirm confirm::SelectOk, raw.call(method!(Confirm confirm::Select {})).await);
    raw.write(&Raw::publication("full", "tea")).await;
    let nack = expect!(Basic basic::Nack, raw.method().await);
    assert_eq!((nack.delivery_tag, nack.multiple, nack.requeue), (1, false, true));
}

#[tokio::test]
async fn a_requeued_message_goes_to_a_waiting_consumer_before_the_limit_can_drop_it() {
    let (_vhost, publisher, consumer) = setup().await;
    consumer.queue_with("tight", table! { "x-max-length": 0 }).await;
    let mut inbox = consumer.consume("tight").await;
    publisher.publish("", "tight", "tea").await;
    inbox.next().await.requeue().await;
    assert_eq!(inbox.take(1).await, ["tea"]);
}
