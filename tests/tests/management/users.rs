use leveret_tests::*;

use crate::api::*;

#[tokio::test]
async fn permissions_hold_over_amqp_on_every_node() {
    let (vhost, guest, admin) = start().await;
    guest.queue("theirs").await;
    let user = admin.user("shop", "", Some(["^shop", "^shop", "^shop"])).await;
    let connect = async |node| Client::connect(&user.url(vhost.node(node))).await;

    let client = connect(0).await;
    client.exchange("shop", "fanout").await;
    client.bound_queue("shop.orders", "shop", "").await;
    client.publish("shop", "", "tea").await;
    assert_eq!(client.drain("shop.orders").await, ["tea"]);

    assert_refused(connect(0).await.try_queue("other", DURABLE, table! {}).await, 403, "configure access");
    assert_refused(connect(1).await.try_publish("", "theirs", "x").await, 403, "write access");
    assert_refused(
        connect(2).await.try_bind("shop.orders", "amq.topic", "#", table! {}).await,
        403,
        "read access",
    );
    assert_refused(connect(2).await.try_bind("theirs", "shop", "", table! {}).await, 403, "write access");
}

#[tokio::test]
async fn deleting_a_user_a_permission_or_a_vhost_closes_the_connections_that_relied_on_it() {
    let (vhost, guest, admin) = start().await;
    for (role, path, code) in
        [("a", "users/@-a", 403), ("b", "permissions/@/@-b", 530), ("c", "vhosts/@", 530)]
    {
        let url = admin.user(role, "", Some([".*"; 3])).await.url(vhost.node(2));
        let client = Client::connect(&url).await;
        guest.queue("unharmed").await;

        admin.expect(204, "DELETE", path, NO_BODY).await;

        client.disconnected().await;
        assert_refused(Client::try_connect(&url).await.map(drop), code, "");
        admin.expect(404, "DELETE", path, NO_BODY).await;
    }
}

#[tokio::test]
async fn a_new_password_replaces_the_old_and_a_copied_hash_works() {
    let (_vhost, _, admin) = start().await;
    let user = admin.user("a", "management", None).await;
    let hash = admin.get("users/@-a").await["password_hash"].clone();

    admin.expect(204, "PUT", "users/@-a", json!({ "password": "other" })).await;
    user.expect(401, "GET", "whoami", NO_BODY).await;
    admin.expect(204, "PUT", "users/@-a", json!({ "password_hash": hash })).await;

    assert_eq!(user.get("whoami").await["tags"], json!(["management"]));
    admin.refused(400, "PUT", "users/@-a", json!({ "password_hash": "c2hvcnQ=" }), "not a salted hash").await;
}

#[tokio::test]
async fn a_vhost_at_its_limit_refuses_queues_and_connections_until_it_is_lifted() {
    let (vhost, client, api) = start().await;
    client.queue("first").await;
    for limit in ["max-queues", "max-connections"] {
        api.expect(204, "PUT", &format!("vhost-limits/@/{limit}"), json!({ "value": 1 })).await;
    }
    assert_eq!(api.get("vhost-limits/@").await[0]["value"], json!({ "max-connections": 1, "max-queues": 1 }));

    assert_refused(client.sibling().await.try_queue("second", DURABLE, table! {}).await, 406, "queue limit");
    api.refused(400, "PUT", "queues/@/second", NO_BODY, "queue limit").await;
    assert_refused(Client::try_connect(&vhost.url(2)).await.map(drop), 530, "connection limit");

    api.expect(204, "DELETE", "vhost-limits/@/max-queues", NO_BODY).await;
    api.expect(204, "PUT", "vhost-limits/@/max-connections", json!({ "value": -1 })).await;
    vhost.client(2).await.queue("second").await;
}
