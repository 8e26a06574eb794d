use leveret_tests::*;

use crate::api::*;

#[tokio::test]
async fn a_policy_reaches_a_queue_that_exists_and_leaves_it_when_deleted() {
    let (_vhost, client, api) = start().await;
    client.queue("orders").await;
    client.bound_queue("dead", "amq.fanout", "").await;
    let definition = json!({ "max-length": 2, "dead-letter-exchange": "amq.fanout" });

    api.expect(201, "PUT", "policies/@/short", json!({ "pattern": "^orders$", "definition": definition }))
        .await;
    client.publish_all("", "orders", numbered(0..3)).await;

    client.await_depth("dead", 1).await;
    let queue = api.get("queues/@/orders").await;
    assert_eq!((&queue["policy"], &queue["effective_policy_definition"]), (&json!("short"), &definition));

    api.expect(204, "DELETE", "policies/@/short", NO_BODY).await;
    client.publish("", "orders", "3").await;
    assert_eq!(client.drain("orders").await, numbered(1..4));
}

#[tokio::test]
async fn a_policy_gives_an_exchange_that_exists_an_alternate() {
    let (_vhost, client, api) = start().await;
    client.exchange("shop", "direct").await;
    client.bound_queue("strays", "amq.fanout", "").await;
    let policy = json!({ "pattern": "^shop$", "apply-to": "exchanges", "definition": { "alternate-exchange": "amq.fanout" } });

    api.expect(201, "PUT", "policies/@/catch", policy).await;
    client.publish("shop", "nowhere", "tea").await;

    assert_eq!(client.drain("strays").await, ["tea"]);
    assert_eq!(api.get("exchanges/@/shop").await["policy"], "catch");
}

#[tokio::test]
async fn an_operator_policy_caps_what_arguments_and_policies_ask_for() {
    let (_vhost, client, api) = start().await;
    client.queue_with("orders", table! { "x-max-length": 9 }).await;
    let limit = |length: u32| json!({ "pattern": "", "definition": { "max-length": length } });
    api.expect(201, "PUT", "policies/@/roomy", limit(5)).await;
    api.expect(201, "PUT", "operator-policies/@/cap", limit(2)).await;

    client.publish_all("", "orders", numbered(0..6)).await;

    assert_eq!(client.drain("orders").await, numbered(4..6));
    assert_eq!(api.get("queues/@/orders").await["operator_policy"], "cap");
    assert_eq!(column(&api.get("policies/@").await, "name"), ["roomy"]);
}

#[tokio::test]
async fn a_faulty_policy_is_refused_by_name() {
    let (_vhost, _, api) = start().await;
    for (pattern, definition, cause) in [
        ("(", json!({ "max-length": 1 }), "invalid pattern"),
        ("", json!({ "max-lenght": 1 }), "max-lenght"),
        ("", json!({ "message-ttl": "soon" }), "message-ttl"),
        ("", json!({}), "needs a definition"),
    ] {
        api.refused(
            400,
            "PUT",
            "policies/@/p",
            json!({ "pattern": pattern, "definition": definition }),
            cause,
        )
        .await;
    }
}
