use std::collections::BTreeSet;

use leveret_tests::*;

#[tokio::test]
async fn the_default_exchange_routes_by_queue_name() {
    let (_vhost, publisher, consumer) = setup().await;
    consumer.queue("orders").await;
    publisher.publish("", "elsewhere", "coffee").await;
    publisher.publish("", "orders", "tea").await;

    let received = consumer.consume("orders").await.next().await;
    assert_eq!((received.exchange.as_str(), received.routing_key.as_str()), ("", "orders"));
    assert_eq!((received.text(), received.delivery_tag, received.redelivered), ("tea", 1, false));
}

#[tokio::test]
async fn a_direct_exchange_routes_by_the_whole_key() {
    let (_vhost, publisher, consumer) = setup().await;
    consumer.exchange("logs", "direct").await;
    consumer.bound_queue("pager", "logs", "error").await;
    consumer.bound_queue("file", "logs", "error").await;
    consumer.bind("file", "logs", "info").await;

    for key in ["error", "info", "error.disk", "Error"] {
        publisher.publish("logs", key, key).await;
    }
    assert_eq!(consumer.drain("pager").await, ["error"]);
    assert_eq!(consumer.drain("file").await, ["error", "info"]);
}

#[tokio::test]
async fn a_fanout_exchange_gives_each_queue_one_copy() {
    let (_vhost, publisher, consumer) = setup().await;
    consumer.exchange("news", "fanout").await;
    for queue in numbered(0..10) {
        consumer.bound_queue(&queue, "news", "one").await;
        consumer.bind(&queue, "news", "other").await;
    }
    publisher.publish("news", "ignored", "extra").await;
    for queue in numbered(0..10) {
        assert_eq!(consumer.drain(&queue).await, ["extra"]);
    }
}

#[tokio::test]
async fn a_topic_exchange_matches_words_and_wildcards() {
    let (_vhost, publisher, consumer) = setup().await;
    let keys = ["", "a", "a.b", "a.b.c", "a.c", "b.c", "a..c"];
    let cases: [(&str, &[&str]); 7] = [
        ("#", &keys),
        ("*", &["a"]),
        ("a.b", &["a.b"]),
        ("a.*", &["a.b", "a.c"]),
        ("a.#", &["a", "a.b", "a.b.c", "a.c", "a..c"]),
        ("a.*.c", &["a.b.c", "a..c"]),
        ("#.b.#", &["a.b", "a.b.c", "b.c"]),
    ];
    consumer.exchange("events", "topic").await;
    for (pattern, _) in cases {
        consumer.bound_queue(pattern, "events", pattern).await;
    }
    for key in keys {
        publisher.publish("events", key, key).await;
    }
    for (pattern, matches) in cases {
        assert_eq!(consumer.drain(pattern).await, matches, "{pattern}");
    }
}

#[tokio::test]
async fn a_headers_exchange_matches_all_or_any_and_counts_x_headers_only_when_told() {
    let (_vhost, publisher, consumer) = setup().await;
    let cases: [(&str, &[&str]); 4] = [
        ("all", &["both", "everything"]),
        ("any", &["one", "both", "everything"]),
        ("all-with-x", &["everything"]),
        ("any-with-x", &["one", "both", "x", "everything"]),
    ];
    consumer.exchange("files", "headers").await;
    for (mode, _) in cases {
        consumer.queue(mode).await;
        let binding = table! { "x-match": mode, "format": "pdf", "pages": 2, "x-region": "eu" };
        consumer.try_bind(mode, "files", "", binding).await.unwrap();
    }
    let messages = [
        message("bare"),
        message("one").headers(table! { "format": "pdf", "pages": 3 }),
        message("both").headers(table! { "format": "pdf", "pages": 2 }),
        message("x").headers(table! { "x-region": "eu" }),
        message("everything").headers(table! { "format": "pdf", "pages": 2, "x-region": "eu", "more": true }),
    ];
    publisher.publish_all("files", "", messages).await;
    for (mode, matches) in cases {
        assert_eq!(consumer.drain(mode).await, matches, "{mode}");
    }
    assert_refused(consumer.try_bind("all", "files", "", table! { "x-match": "most" }).await, 406, "x-match");
}

#[tokio::test]
async fn a_consistent_hash_exchange_keeps_a_key_in_one_queue_from_any_node() {
    let (_vhost, first, second) = setup().await;
    let queues = ["a", "b", "c"];
    first.exchange("spread", "x-consistent-hash").await;
    for queue in queues {
        first.bound_queue(queue, "spread", "10").await;
    }
    for key in numbered(0..60) {
        tokio::join!(
            first.publish("spread", &key, key.as_str()),
            second.publish("spread", &key, key.as_str())
        );
    }

    let mut total = 0;
    for queue in queues {
        let received = second.drain(queue).await;
        assert!(!received.is_empty(), "{queue} got nothing");
        assert_eq!(BTreeSet::from_iter(&received).len() * 2, received.len(), "a key was split");
        total += received.len();
    }
    assert_eq!(total, 120);
}

#[tokio::test]
async fn cc_and_bcc_add_routing_keys_and_bcc_stays_hidden() {
    let (_vhost, publisher, consumer) = setup().await;
    let queues = ["to", "copy", "blind"];
    for queue in queues {
        consumer.bound_queue(queue, "amq.direct", queue).await;
    }
    for exchange in ["amq.direct", ""] {
        let memo = message("memo").headers(table! { "CC": ["copy", "to"], "BCC": ["blind"] });
        publisher.publish(exchange, "to", memo).await;
        for queue in queues {
            let received = consumer.get(queue).await.unwrap();
            assert_eq!(received.routing_key.as_str(), "to");
            assert_eq!((received.header("CC"), received.header("BCC")), (json!(["copy", "to"]), json!(null)));
            assert_eq!(consumer.depth(queue).await, 0);
        }
    }
}
