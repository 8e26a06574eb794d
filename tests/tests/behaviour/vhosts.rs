use leveret_tests::*;

#[tokio::test]
async fn virtual_hosts_share_nothing() {
    let (_ours, we, _) = setup().await;
    let (_theirs, they, _) = setup().await;
    we.bound_queue("orders", "amq.fanout", "").await;
    assert!(!they.has_queue("orders").await);
    they.bound_queue("orders", "amq.fanout", "").await;

    we.publish("amq.fanout", "", "ours").await;

    assert_eq!((we.depth("orders").await, they.depth("orders").await), (1, 0));
}

#[tokio::test]
async fn creating_a_virtual_host_again_keeps_what_is_in_it() {
    let (vhost, client, _) = setup().await;
    client.queue("orders").await;
    let reply = http::as_guest("PUT", vhost.node(1), &format!("/api/vhosts/{}", vhost.name)).await;
    assert_eq!(reply.status, 204);
    assert!(vhost.has_queue("orders").await);
}

#[tokio::test]
async fn without_the_password_no_virtual_host_is_made() {
    let vhost = Vhost::create().await;
    for login in [None, Some("guest:wrong")] {
        let reply = http::request("PUT", vhost.node(0).http_addr(), "/api/vhosts/unmade", login).await;
        assert_eq!(reply.unwrap().status, 401);
    }
    assert_refused(Client::try_connect(&vhost.node(0).url("unmade")).await.map(drop), 530, "unmade");
}
