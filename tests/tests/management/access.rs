use leveret_tests::*;

use crate::api::*;

/// The tag that a route needs, stated apart from the server's own table.
fn tag_for(method: &str, path: &str) -> &'static str {
    match (method, path.split('/').nth(2).unwrap_or_default()) {
        (
            _,
            "users" | "permissions" | "topic-permissions" | "user-limits" | "definitions"
            | "global-parameters",
        ) => "administrator",
        (_, "vhosts") if path.ends_with("{name}") || path.ends_with("permissions") => "administrator",
        ("PUT" | "DELETE", "cluster-name" | "vhost-limits" | "operator-policies") => "administrator",
        ("PUT" | "DELETE", "policies") | (_, "parameters") => "policymaker",
        (_, "nodes") => "monitoring",
        (_, "healthchecks") if path.ends_with("{name}") => "monitoring",
        _ => "management",
    }
}

#[tokio::test]
async fn every_route_turns_away_strangers_users_without_the_tag_and_users_of_another_vhost() {
    let (_vhost, _, admin) = start().await;
    let (_other, _, elsewhere) = start().await;
    let nobody = Api { login: None, ..admin.clone() };
    let guesser = Api { login: Some("guest:wrong".into()), ..admin.clone() };
    let neighbour = elsewhere.user("neighbour", "policymaker,monitoring", Some([".*"; 3])).await;
    let neighbour = Api { login: neighbour.login, ..admin.clone() };
    let mut insiders = Vec::new();
    for tag in ["impersonator", "management", "policymaker", "monitoring"] {
        insiders.push((tag, admin.user(tag, tag, Some([".*"; 3])).await));
    }

    let routes = admin.get("").await;
    assert!(routes.as_array().unwrap().len() > 100);
    for (method, pattern) in column(&routes, "method").into_iter().zip(column(&routes, "path")) {
        let needed = tag_for(method, pattern);
        let segments = pattern.split('/').skip(2).map(|segment| match segment {
            "{vhost}" => "@",
            _ if segment.starts_with('{') => "@-management",
            _ => segment,
        });
        let path = segments.collect::<Vec<_>>().join("/");
        let lacks = |tag: &str| tag == "impersonator" || (needed != "management" && needed != tag);
        let outsiders = insiders.iter().filter(|(tag, _)| lacks(tag)).map(|(_, user)| user);
        for user in
            outsiders.chain([&nobody, &guesser]).chain(pattern.contains("{vhost}").then_some(&neighbour))
        {
            assert_eq!(
                user.send(method, &path, NO_BODY).await.status,
                401,
                "{method} {path} as {:?}",
                user.login
            );
        }
        if let Some((_, user)) = insiders.iter().find(|(tag, _)| *tag == needed) {
            let status = user.send(method, &path, NO_BODY).await.status;
            assert!(![401, 500].contains(&status), "{method} {path} as {needed}: {status}");
        }
    }
}

#[tokio::test]
async fn whatever_needs_a_permission_over_amqp_needs_it_over_http() {
    let (_vhost, client, admin) = start().await;
    client.delayed_exchange("later").await;
    client.bound_queue("orders", "later", "key").await;
    client.bind_exchange("amq.fanout", "later", "key").await;
    client.publish("", "orders", "tea").await;
    client
        .publish(
            "later",
            "key",
            message("held").headers(table! { "x-delay": 600_000, "x-schedule-id": "id" }),
        )
        .await;
    let users = [
        ("configure", admin.user("a", "management", Some(["", ".*", ".*"])).await),
        ("write", admin.user("b", "management", Some([".*", "", ".*"])).await),
        ("read", admin.user("c", "management", Some([".*", ".*", ""])).await),
    ];
    let operations = [
        ("configure", "PUT", "queues/@/new"),
        ("configure", "DELETE", "queues/@/orders"),
        ("configure", "PUT", "exchanges/@/new"),
        ("configure", "DELETE", "exchanges/@/later"),
        ("configure", "GET", "aliveness-test/@"),
        ("read", "DELETE", "queues/@/orders/contents"),
        ("read", "POST", "queues/@/orders/get"),
        ("read", "GET", "queues/@/orders/messages"),
        ("read", "GET", "queues/@/orders/redrive"),
        ("read write", "POST", "queues/@/orders/redrive"),
        ("write", "POST", "exchanges/@/later/publish"),
        ("read write", "POST", "bindings/@/e/amq.direct/q/orders"),
        ("read write", "POST", "bindings/@/e/amq.direct/e/later"),
        ("read write", "DELETE", "bindings/@/e/later/q/orders/key"),
        ("read write", "DELETE", "bindings/@/e/later/e/amq.fanout/key"),
        ("read", "GET", "scheduled/@/id"),
        ("write", "PUT", "scheduled/@/id"),
        ("write", "DELETE", "scheduled/@/id"),
    ];
    for (needs, method, path) in operations {
        let body = match (method, path.rsplit('/').next().unwrap()) {
            ("POST", "get") => json!({ "count": 1, "ackmode": "ack_requeue_false" }),
            ("POST", "publish") => json!({ "routing_key": "key", "payload": "" }),
            ("PUT", "id") => json!({ "deliver_at": 0 }),
            _ => NO_BODY,
        };
        for (lacked, user) in users.iter().filter(|(lacked, _)| needs.contains(lacked)) {
            user.refused(401, method, path, body.clone(), &format!("{lacked} access")).await;
        }
    }
    assert_eq!(users[2].1.get("scheduled/@").await["items"], json!([]));
    assert_eq!(column(&admin.get("scheduled/@").await["items"], "id"), ["id"]);
    assert_eq!(client.drain("orders").await, ["tea"]);
}

#[tokio::test]
async fn lists_show_a_user_nothing_of_other_vhosts() {
    let (_vhost, client, admin) = start().await;
    let (_other, _, elsewhere) = start().await;
    client.bound_queue("orders", "amq.fanout", "").await;
    let _inbox = client.consume("orders").await;
    for kind in ["policies", "operator-policies"] {
        admin
            .expect(
                201,
                "PUT",
                &format!("{kind}/@/p"),
                json!({ "pattern": "", "definition": { "max-length": 9 } }),
            )
            .await;
    }
    admin.expect(204, "PUT", "vhost-limits/@/max-queues", json!({ "value": 9 })).await;
    let neighbour = elsewhere.user("neighbour", "policymaker", Some([".*"; 3])).await;

    let name = format!("\"{}\"", admin.vhost);
    for list in "vhosts queues exchanges bindings policies operator-policies vhost-limits connections channels consumers".split(' ') {
        assert!(admin.get(list).await.to_string().contains(&name), "{list}");
        assert!(!neighbour.get(list).await.to_string().contains(&name), "{list}");
    }
    assert_eq!(neighbour.get("overview").await["object_totals"]["queues"], 0);
}

#[tokio::test]
async fn only_its_owner_or_an_administrator_closes_a_connection() {
    let (vhost, _, admin) = start().await;
    let owner = admin.user("owner", "management", Some([".*"; 3])).await;
    let peer = admin.user("peer", "management", Some([".*"; 3])).await;
    let monitor = admin.user("monitor", "monitoring", None).await;
    let client = Client::connect(&owner.url(vhost.node(2))).await;
    let path = format!("connections/{}", escaped(column(&owner.get("connections").await, "name")[0]));

    peer.expect(404, "DELETE", &path, NO_BODY).await;
    peer.expect(401, "DELETE", "connections/username/@-owner", NO_BODY).await;
    assert_eq!(monitor.get(&path).await["channels"], 1);
    monitor.expect(401, "DELETE", &path, NO_BODY).await;
    client.queue("still-open").await;
    owner.expect(204, "DELETE", &path, NO_BODY).await;

    client.disconnected().await;
}

#[tokio::test]
async fn a_form_on_another_site_changes_nothing() {
    let (_vhost, _, api) = start().await;
    for header in [("origin", "https://elsewhere.example"), ("sec-fetch-site", "cross-site")] {
        assert_eq!(api.send_bytes("PUT", "queues/@/orders", header, Vec::new()).await.status, 403);
    }
    let own = format!("http://{}", api.address);
    assert_eq!(api.send_bytes("PUT", "queues/@/orders", ("origin", &own), Vec::new()).await.status, 201);
}
