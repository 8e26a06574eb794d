//! Well-formed requests that break a rule.

use lapin::options::{BasicConsumeOptions, ExchangeDeclareOptions};
use leveret_tests::*;

#[tokio::test]
async fn a_missing_queue_is_named_in_rabbitmqs_words() {
    let (vhost, client, _) = setup().await;
    let text = format!("NOT_FOUND - no queue 'q' in vhost '{}'", vhost.name);
    assert_refused(client.sibling().await.try_inspect("q").await, 404, &text);
    assert_refused(client.sibling().await.try_bind("q", "amq.direct", "", table! {}).await, 404, &text);
    assert_refused(client.sibling().await.basic_get("q".into(), Default::default()).await, 404, &text);
    assert_refused(client.sibling().await.queue_purge("q".into(), Default::default()).await, 404, &text);
    assert_refused(client.try_consume("q", BasicConsumeOptions::default(), table! {}).await, 404, &text);
}

#[tokio::test]
async fn a_missing_exchange_is_named_in_rabbitmqs_words() {
    let (vhost, client, _) = setup().await;
    let text = format!("NOT_FOUND - no exchange 'e' in vhost '{}'", vhost.name);
    client.queue("q").await;
    assert_refused(client.sibling().await.try_bind("q", "e", "", table! {}).await, 404, &text);
    assert_refused(client.try_publish("e", "", "lost").await, 404, &text);
}

#[tokio::test]
async fn a_mistake_closes_its_own_channel_only() {
    let (_vhost, publisher, consumer) = setup().await;
    consumer.queue("orders").await;
    let mut orders = consumer.consume("orders").await;

    assert_refused(consumer.sibling().await.try_inspect("missing").await, 404, "missing");

    publisher.publish("", "orders", "tea").await;
    assert_eq!(orders.take(1).await, ["tea"]);
}

#[tokio::test]
async fn the_default_exchange_cannot_be_declared_deleted_or_bound() {
    let (_vhost, client, _) = setup().await;
    client.queue("q").await;
    let declare = client.sibling().await.try_exchange("", "direct", Default::default(), table! {}).await;
    assert_refused(declare, 403, "default exchange");
    let delete = client.sibling().await.exchange_delete("".into(), Default::default()).await;
    assert_refused(delete, 403, "default exchange");
    assert_refused(client.try_bind("q", "", "q", table! {}).await, 403, "default exchange");
}

#[tokio::test]
async fn names_that_start_with_amq_are_reserved() {
    let (_vhost, first, second) = setup().await;
    assert_refused(first.try_queue("amq.mine", DURABLE, table! {}).await, 403, "amq.");
    let options = ExchangeDeclareOptions::default();
    assert_refused(second.try_exchange("amq.mine", "direct", options, table! {}).await, 403, "amq.");
}

#[tokio::test]
async fn settling_an_unknown_tag_is_406() {
    let vhost = Vhost::create().await;
    for settle in [
        method!(Basic basic::Ack { delivery_tag: 9 }),
        method!(Basic basic::Nack { delivery_tag: 9 }),
        method!(Basic basic::Reject { delivery_tag: 9 }),
    ] {
        let mut raw = vhost.raw().await;
        raw.send(1, settle).await;
        raw.assert_closed(Close::Channel(406), "PRECONDITION_FAILED - unknown delivery tag 9").await;
    }
}

#[tokio::test]
async fn acknowledging_twice_is_406() {
    let (vhost, publisher, _) = setup().await;
    publisher.queue("jobs").await;
    publisher.publish("", "jobs", "job").await;
    let mut raw = vhost.raw().await;
    expect!(Basic basic::GetOk, raw.call(method!(Basic basic::Get { queue: "jobs".into() })).await);

    raw.send(1, method!(Basic basic::Ack { delivery_tag: 1 })).await;
    raw.send(1, method!(Basic basic::Ack { delivery_tag: 1 })).await;

    raw.assert_closed(Close::Channel(406), "unknown delivery tag 1").await;
}

#[tokio::test]
async fn a_consumer_tag_cannot_be_used_twice_on_a_channel() {
    let (vhost, client, _) = setup().await;
    client.queue("jobs").await;
    let mut raw = vhost.raw().await;
    let consume = method!(Basic basic::Consume { queue: "jobs".into(), consumer_tag: "twin".into() });
    expect!(Basic basic::ConsumeOk, raw.call(consume.clone()).await);
    raw.send(1, consume).await;
    raw.assert_closed(Close::Connection(530), "twin").await;
}

#[tokio::test]
async fn immediate_prefetch_size_and_recover_without_requeue_are_not_implemented() {
    let vhost = Vhost::create().await;
    let immediate = Raw::method_frame(1, method!(Basic basic::Publish { immediate: true }));
    let empty_content = Raw::frame(Raw::HEADER, 1, &[0, 60, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0]);
    for (bytes, cause) in [
        ([immediate, empty_content].concat(), "immediate"),
        (Raw::frame(Raw::METHOD, 1, &[0, 60, 0, 10, 0, 0, 4, 0, 0, 0, 0]), "prefetch_size"),
        (Raw::method_frame(1, method!(Basic basic::Recover { requeue: false })), "requeue"),
    ] {
        let mut raw = vhost.raw().await;
        raw.write(&bytes).await;
        raw.assert_closed(Close::Connection(540), cause).await;
    }
}

#[tokio::test]
async fn a_bad_queue_argument_is_named_and_makes_no_queue() {
    let (_vhost, client, _) = setup().await;
    for (arguments, cause) in [
        (table! { "x-message-ttl": -1 }, "x-message-ttl"),
        (table! { "x-message-ttl": "soon" }, "x-message-ttl"),
        (table! { "x-expires": 0 }, "x-expires"),
        (table! { "x-max-length": -1 }, "x-max-length"),
        (table! { "x-max-length-bytes": "many" }, "x-max-length-bytes"),
        (table! { "x-max-priority": 256 }, "x-max-priority"),
        (table! { "x-overflow": "explode" }, "x-overflow"),
        (table! { "x-dead-letter-exchange": 7 }, "x-dead-letter-exchange"),
        (table! { "x-dead-letter-routing-key": "alone" }, "x-dead-letter-routing-key"),
    ] {
        assert_refused(client.sibling().await.try_queue("q", DURABLE, arguments).await, 406, cause);
    }
    assert!(!client.has_queue("q").await);
}

#[tokio::test]
async fn an_expiration_that_is_no_decimal_number_is_406() {
    let (_vhost, client, _) = setup().await;
    client.queue("q").await;
    for expiration in ["soon", "-1", "1.5"] {
        let bad = message("").with(|properties| properties.with_expiration(expiration.into()));
        assert_refused(client.sibling().await.try_publish("", "q", bad).await, 406, "expiration");
    }
    assert_eq!(client.depth("q").await, 0);
}

#[tokio::test]
async fn of_several_unequal_arguments_the_one_that_rabbitmq_would_name_is_named() {
    let (_vhost, client, _) = setup().await;
    for (arguments, named) in [
        (table! { "x-message-ttl": 60_000, "x-expires": 60_000 }, "x-expires"),
        (table! { "x-max-length": 1, "x-dead-letter-exchange": "" }, "x-dead-letter-exchange"),
    ] {
        client.queue_with(named, arguments).await;
        let redeclared = client.sibling().await.try_queue(named, Default::default(), table! {}).await;
        assert_refused(redeclared, 406, &format!("inequivalent arg '{named}'"));
    }
}
