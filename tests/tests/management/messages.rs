use leveret_tests::*;

use crate::api::*;

#[tokio::test]
async fn what_is_published_comes_back_with_its_properties() {
    let (_vhost, client, api) = start().await;
    client.queue("orders").await;
    let properties = json!({ "headers": { "a": [1, "b"] }, "delivery_mode": 2, "timestamp": 1_700_000_000, "type": "order" });
    let publish = |key: &str| json!({ "routing_key": key, "payload": "/wA=", "payload_encoding": "base64", "properties": properties });
    for (key, routed) in [("orders", true), ("nowhere", false)] {
        assert_eq!(
            api.expect(200, "POST", "exchanges/@/amq.default/publish", publish(key)).await,
            json!({ "routed": routed })
        );
    }
    api.refused(400, "POST", "exchanges/@/amq.default/publish", publish(&"k".repeat(256)), "255 bytes").await;

    for (ackmode, redelivered) in [("ack_requeue_true", false), ("ack_requeue_false", true)] {
        let got =
            api.expect(200, "POST", "queues/@/orders/get", json!({ "count": 5, "ackmode": ackmode })).await;
        assert_eq!(column(&got, "payload"), ["/wA="]);
        assert_eq!((&got[0]["properties"], &got[0]["redelivered"]), (&properties, &json!(redelivered)));
    }
    assert_eq!(client.depth("orders").await, 0);
}

#[tokio::test]
async fn browsing_changes_neither_order_nor_flags_nor_counts() {
    let (_vhost, client, api) = start().await;
    client.queue("orders").await;
    client.publish_all("", "orders", numbered(0..25)).await;

    assert_eq!(column(&api.walk("queues/@/orders/messages?limit=10").await, "payload"), numbered(0..25));

    assert_eq!(api.get("queues/@/orders").await["message_stats"]["deliver_get"], 0);
    assert_eq!(api.get("queues/@/orders/messages").await["items"][0]["redelivered"], false);
    assert_eq!(client.drain("orders").await, numbered(0..25));
}

#[tokio::test]
async fn large_bodies_are_cut_between_characters_and_make_short_pages() {
    let (_vhost, client, api) = start().await;
    client.queue("large").await;
    client.publish_all("", "large", vec!["é".repeat(600_000); 10]).await;

    let page = api.get("queues/@/large/messages?truncate=5").await;

    assert!(page["items"].as_array().unwrap().len() < 10 && page["next"].is_string());
    assert_eq!((&page["items"][0]["payload"], &page["items"][0]["truncated"]), (&json!("éé"), &json!(true)));
    let whole = api.get("queues/@/large/messages?truncate=none&limit=1").await;
    assert_eq!(column(&whole["items"], "payload")[0].len(), 1_200_000);
}

#[tokio::test]
async fn a_redrive_sends_dead_letters_back_to_where_each_died() {
    let (_vhost, client, api) = start().await;
    client.bound_queue("dead", "amq.fanout", "").await;
    for queue in ["orders", "mail", "bills"] {
        client.queue_with(queue, table! { "x-dead-letter-exchange": "amq.fanout" }).await;
        client.publish("", queue, queue).await;
        client.get(queue).await.unwrap().reject().await;
    }
    client.await_depth("dead", 3).await;
    let path = "queues/@/dead/redrive";
    api.expect(404, "GET", path, NO_BODY).await;
    api.refused(400, "POST", path, json!({ "orign": "mail" }), "orign").await;
    api.refused(404, "POST", path, json!({ "target": "nowhere" }), "nowhere").await;
    assert_eq!(column(&api.walk("queues/@/dead/messages?origin=mail").await, "reason"), ["rejected"]);

    for (request, moved) in [(json!({ "origin": "mail" }), 1), (json!({}), 2)] {
        assert_eq!(api.redrive("dead", request).await["moved"], moved);
    }

    for queue in ["orders", "mail", "bills"] {
        client.await_depth(queue, 1).await;
        assert_eq!(client.drain(queue).await, [queue]);
    }
    assert_eq!(client.depth("dead").await, 0);
}
