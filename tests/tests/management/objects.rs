use leveret_tests::*;

use crate::api::*;

#[tokio::test]
async fn a_queue_is_created_once_compared_after_that_and_deleted_once() {
    let (_vhost, client, api) = start().await;
    let name = "a/b %2F+é";
    let path = format!("queues/@/{}", escaped(name));
    let quorum = json!({ "durable": true, "arguments": { "x-queue-type": "quorum" } });

    api.expect(201, "PUT", &path, quorum.clone()).await;
    api.expect(204, "PUT", &path, quorum).await;
    api.refused(400, "PUT", &path, json!({ "durable": false }), "inequivalent arg 'durable'").await;
    client.publish("", name, "tea").await;

    let queue = api.get(&format!("{path}?columns=name,type,delivery_limit,messages")).await;
    assert_eq!(queue, json!({ "name": name, "type": "quorum", "delivery_limit": 20, "messages": 1 }));
    api.refused(400, "DELETE", &format!("{path}?if-empty=true"), NO_BODY, "not empty").await;
    api.expect(204, "DELETE", &format!("{path}/contents"), NO_BODY).await;
    api.expect(204, "DELETE", &format!("{path}?if-empty=true"), NO_BODY).await;
    let missing = api.expect(404, "DELETE", &path, NO_BODY).await;
    assert_eq!(missing, json!({ "error": "Object Not Found", "reason": "Not Found" }));
}

#[tokio::test]
async fn a_binding_is_found_and_deleted_where_its_location_says() {
    let (_vhost, client, api) = start().await;
    client.queue("orders").await;
    let mut locations = Vec::new();
    for (key, arguments) in [("", json!({})), ("a.#/ ~+", json!({})), ("", json!({ "b": 1, "a": "x" }))] {
        let body = json!({ "routing_key": key, "arguments": arguments });
        let answer = api.send("POST", "bindings/@/e/amq.topic/q/orders", body).await;
        assert_eq!(answer.status, 201);
        let location = format!("bindings/@/e/amq.topic/q/{}", answer.location.unwrap());
        let binding = api.get(&location).await;
        assert_eq!((&binding["routing_key"], &binding["arguments"]), (&json!(key), &arguments));
        locations.push(location);
    }
    for location in locations {
        api.expect(204, "DELETE", &location, NO_BODY).await;
    }
    assert_eq!(column(&api.get("queues/@/orders/bindings").await, "source"), [""]);
}

#[tokio::test]
async fn any_node_shows_the_consumers_counts_and_rates_of_another() {
    let (_vhost, client, api) = start().await;
    client.queue("orders").await;
    client.prefetch(2).await;
    let mut inbox = client.consume("orders").await;
    client.publish_all("", "orders", numbered(0..5)).await;
    let _held = inbox.hold(2).await;

    let queue = api.get("queues/@/orders").await;
    let counts =
        ["messages", "messages_ready", "messages_unacknowledged", "consumers"].map(|key| &queue[key]);
    assert_eq!(counts, [5, 3, 2, 1]);
    assert_eq!(queue["consumer_details"], api.get("consumers/@").await);
    let channel = queue["consumer_details"][0]["channel_details"]["name"].as_str().unwrap();
    assert_eq!(api.get(&format!("channels/{}", escaped(channel))).await["messages_unacknowledged"], 2);
    eventually("a publish rate", async || {
        client.publish("", "orders", "more").await;
        api.get("vhosts/@").await["message_stats"]["publish_details"]["rate"].as_f64().unwrap() > 0.0
    })
    .await;
}

#[tokio::test]
async fn a_healthy_cluster_says_so() {
    let (vhost, _, api) = start().await;
    assert_eq!(api.get("nodes?columns=running").await, json!(vec![json!({ "running": true }); 3]));
    assert_eq!(api.get("overview").await["rabbitmq_version"], "4.2.5");
    let port = format!("health/checks/port-listener/{}", vhost.node(1).amqp_addr().port());
    for check in ["aliveness-test/@", "health/checks/node-is-quorum-critical", &port] {
        assert_eq!(api.get(check).await, json!({ "status": "ok" }));
    }
    api.refused(503, "GET", "health/checks/protocol-listener/mqtt", NO_BODY, "nothing listens").await;
}
