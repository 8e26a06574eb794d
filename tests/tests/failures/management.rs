use leveret_tests::*;

#[tokio::test]
async fn nodes_import_their_definitions_before_they_are_ready_and_again_without_harm() {
    let mut cluster = Cluster::stopped().await;
    let file = cluster[0].path("definitions.json");
    let definitions =
        json!({ "queues": [{ "vhost": "/", "name": "orders" }, { "vhost": "/", "name": "mail" }] });
    std::fs::write(&file, definitions.to_string()).unwrap();
    cluster.iter_mut().for_each(|node| _ = node.flags.insert("definitions", file.display().to_string()));
    cluster.start().await;
    let client = cluster[1].client().await;
    client.publish("", "orders", "tea").await;
    client.delete_queue("mail").await;
    client.queue_with("mail", table! { "x-max-length": 5 }).await;

    cluster[0].stop().await;
    cluster[0].start().await;

    assert_eq!(cluster[0].client().await.drain("orders").await, ["tea"]);
    assert!(cluster[0].log().contains("inequivalent arg 'x-max-length'"));
}

#[tokio::test]
async fn definitions_that_cannot_be_imported_stop_the_node_and_name_the_cause() {
    let mut lone = Cluster::unconfigured(1).await;
    let node = &mut lone[0];
    node.flags.insert("definitions", "definitions.json".into());
    for (text, cause) in [
        ("{\n\"queues\": [,", "line 2"),
        (r#"{"queues": [{"vhost": "shop", "name": "q"}]}"#, "vhost shop not found"),
    ] {
        std::fs::write(node.path("definitions.json"), text).unwrap();
        node.spawn();
        assert!(!node.exited().await.success());
        assert!(node.log().contains(cause), "{}", node.log());
    }
}

#[tokio::test]
async fn the_api_shows_a_dead_node_and_answers_503_without_a_majority() {
    let cluster = Cluster::running().await;
    let ask = async |path| http::as_guest("GET", &cluster[0], path).await;

    cluster[2].kill();
    assert_eq!(ask("/api/nodes/leveret@3?columns=running").await.body, r#"{"running":false}"#);
    assert_eq!(ask("/api/health/checks/node-is-quorum-critical").await.status, 503);

    cluster[1].kill();
    assert_eq!(http::as_guest("PUT", &cluster[0], "/api/queues/%2F/orders").await.status, 503);
}
