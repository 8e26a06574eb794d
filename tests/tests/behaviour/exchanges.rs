use lapin::options::{ExchangeDeclareOptions, ExchangeDeleteOptions};
use leveret_tests::*;

#[tokio::test]
async fn a_new_virtual_host_has_the_standard_exchanges() {
    let (_vhost, client, _) = setup().await;
    for name in ["amq.direct", "amq.fanout", "amq.topic", "amq.headers", "amq.match"] {
        assert!(client.has_exchange(name).await, "{name}");
    }
}

#[tokio::test]
async fn an_unequal_redeclare_names_what_differs() {
    let (_vhost, first, second) = setup().await;
    let durable = ExchangeDeclareOptions { durable: true, ..Default::default() };
    first.try_exchange("e", "direct", durable, table! {}).await.unwrap();
    second.try_exchange("e", "direct", durable, table! {}).await.unwrap();
    for (kind, options, arguments, cause) in [
        ("topic", durable, table! {}, "type"),
        ("direct", ExchangeDeclareOptions::default(), table! {}, "durable"),
        ("direct", ExchangeDeclareOptions { auto_delete: true, ..durable }, table! {}, "auto_delete"),
        ("direct", ExchangeDeclareOptions { internal: true, ..durable }, table! {}, "internal"),
        ("direct", durable, table! { "alternate-exchange": "other" }, "alternate-exchange"),
    ] {
        let text = format!("inequivalent arg '{cause}' for exchange 'e'");
        assert_refused(second.sibling().await.try_exchange("e", kind, options, arguments).await, 406, &text);
    }
}

#[tokio::test]
async fn an_unknown_type_is_answered_with_the_known_ones() {
    let (_vhost, client, _) = setup().await;
    let refusal = client.try_exchange("e", "topical", Default::default(), table! {}).await;
    for kind in ["topical", "direct", "fanout", "headers", "x-delayed-message", "x-consistent-hash"] {
        assert_refused(refusal.clone(), 406, kind);
    }
}

#[tokio::test]
async fn an_internal_exchange_takes_messages_from_exchanges_only() {
    let (_vhost, publisher, consumer) = setup().await;
    let internal = ExchangeDeclareOptions { internal: true, ..Default::default() };
    consumer.try_exchange("inner", "fanout", internal, table! {}).await.unwrap();
    consumer.bind_exchange("inner", "amq.fanout", "").await;
    consumer.bound_queue("q", "inner", "").await;

    publisher.publish("amq.fanout", "", "passed on").await;
    assert_refused(publisher.try_publish("inner", "", "direct").await, 403, "internal exchange 'inner'");
    assert_eq!(consumer.drain("q").await, ["passed on"]);
}

#[tokio::test]
async fn an_auto_delete_exchange_goes_with_its_last_binding() {
    let (_vhost, first, second) = setup().await;
    let auto_delete = ExchangeDeclareOptions { auto_delete: true, ..Default::default() };
    first.try_exchange("e", "direct", auto_delete, table! {}).await.unwrap();
    first.bound_queue("one", "e", "key").await;
    first.bound_queue("other", "e", "key").await;

    first.unbind("one", "e", "key").await;
    assert!(second.has_exchange("e").await);
    first.delete_queue("other").await;
    eventually("the exchange to go", async || !second.has_exchange("e").await).await;
}

#[tokio::test]
async fn a_deleted_exchange_takes_its_bindings_with_it() {
    let (_vhost, publisher, consumer) = setup().await;
    consumer.exchange("e", "fanout").await;
    consumer.bound_queue("q", "e", "").await;
    let if_unused = ExchangeDeleteOptions { if_unused: true, ..Default::default() };
    assert_refused(consumer.sibling().await.exchange_delete("e".into(), if_unused).await, 406, "in use");

    consumer.delete_exchange("e").await;
    consumer.exchange("e", "fanout").await;

    publisher.publish("e", "", "unbound").await;
    assert_eq!(consumer.depth("q").await, 0);
}

#[tokio::test]
async fn what_has_no_route_goes_to_the_alternate_exchange_and_is_not_returned() {
    let (_vhost, publisher, consumer) = setup().await;
    consumer.exchange_with("e", "direct", table! { "alternate-exchange": "amq.fanout" }).await;
    consumer.bound_queue("known", "e", "known").await;
    consumer.bound_queue("rest", "amq.fanout", "").await;

    publisher.publish("e", "known", "expected").await;
    publisher.publish("e", "unknown", message("stray").mandatory()).await;

    assert_eq!(consumer.drain("known").await, ["expected"]);
    assert_eq!(consumer.drain("rest").await, ["stray"]);
}

#[tokio::test]
async fn exchanges_bound_to_each_other_pass_a_message_on_once_until_unbound() {
    let (_vhost, publisher, consumer) = setup().await;
    for name in ["top", "left", "right"] {
        consumer.exchange(name, "fanout").await;
    }
    for (source, destination) in [("top", "left"), ("left", "right"), ("right", "top"), ("right", "left")] {
        consumer.bind_exchange(destination, source, "").await;
    }
    consumer.bound_queue("q", "left", "").await;
    consumer.bind("q", "right", "").await;

    publisher.publish("top", "key", "once").await;
    let unbind =
        consumer.exchange_unbind("left".into(), "top".into(), "".into(), Default::default(), table! {});
    unbind.await.unwrap();
    publisher.publish("top", "key", "unbound").await;

    let received = consumer.get("q").await.unwrap();
    assert_eq!((received.text(), received.exchange.as_str()), ("once", "top"));
    assert!(consumer.get("q").await.is_none());
}
