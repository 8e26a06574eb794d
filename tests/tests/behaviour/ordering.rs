//! A channel sees its own past, and every node sees what was answered.

use leveret_tests::*;

#[tokio::test]
async fn one_channels_publishes_keep_their_order_across_exchanges() {
    let (_vhost, publisher, consumer) = setup().await;
    consumer.bound_queue("q", "amq.direct", "q").await;
    consumer.bind("q", "amq.topic", "#").await;
    consumer.exchange("outer", "fanout").await;
    consumer.bind_exchange("amq.topic", "outer", "").await;
    consumer.exchange_with("unbound", "direct", table! { "alternate-exchange": "outer" }).await;
    let mut inbox = consumer.consume("q").await;

    let unconfirmed = publisher.plain_sibling().await;
    let exchanges = ["unbound", "", "outer", "amq.direct", "amq.topic"].into_iter().cycle();
    for (body, exchange) in numbered(0..2_000).into_iter().zip(exchanges) {
        unconfirmed.send(exchange, "q", body).await;
    }
    assert_eq!(inbox.take(2_000).await, numbered(0..2_000));
}

#[tokio::test]
async fn get_declare_purge_and_delete_see_the_channels_unconfirmed_publishes() {
    let (_vhost, client, _) = setup().await;
    let channel = client.plain_sibling().await;
    for queue in numbered(0..8) {
        channel.queue(&queue).await;
        channel.send("", &queue, "got").await;
        assert_eq!(channel.drain(&queue).await, ["got"]);
        channel.send("", &queue, "counted").await;
        assert_eq!(channel.depth(&queue).await, 1);
        channel.send("", &queue, "purged").await;
        assert_eq!(channel.purge(&queue).await, 2);
        channel.send("", &queue, "deleted").await;
        assert_eq!(channel.delete_queue(&queue).await, 1);
    }
}

#[tokio::test]
async fn a_publish_is_routed_by_the_bindings_of_its_moment() {
    let (vhost, _, consumer) = setup().await;
    let mut raw = vhost.raw().await;
    let declare = Raw::method_frame(1, method!(Queue queue::Declare { queue: "q".into(), nowait: true }));
    raw.write(&[Raw::publication("q", "too early"), declare, Raw::publication("q", "in time")].concat())
        .await;
    expect!(Channel channel::CloseOk, raw.call(method!(Channel channel::Close { reply_code: 200 })).await);
    assert_eq!(consumer.drain("q").await, ["in time"]);
}

#[tokio::test]
async fn closing_a_connection_drains_its_publishes_and_acks() {
    let (vhost, _, observer) = setup().await;
    observer.queue("in").await;
    observer.queue("out").await;
    observer.publish("", "in", "job").await;
    let mut raw = vhost.raw().await;
    expect!(Basic basic::GetOk, raw.call(method!(Basic basic::Get { queue: "in".into() })).await);

    let publishes = Raw::publication("out", "result").repeat(1_000);
    let ack = Raw::method_frame(1, method!(Basic basic::Ack { delivery_tag: 1 }));
    let close = Raw::method_frame(0, method!(Connection connection::Close { reply_code: 200 }));
    raw.write(&[publishes, ack, close].concat()).await;
    expect!(Connection connection::CloseOk, raw.method().await);

    assert_eq!(observer.depth("out").await, 1_000);
    observer.consume("in").await.assert_quiet().await;
}

#[tokio::test]
async fn a_client_that_exits_without_closing_loses_no_publish() {
    let (vhost, _, consumer) = setup().await;
    consumer.queue("q").await;
    let mut raw = vhost.raw().await;
    for body in numbered(0..1_000) {
        raw.write(&Raw::publication("q", &body)).await;
    }
    raw.hang_up().await;
    assert_eq!(consumer.consume("q").await.take(1_000).await, numbered(0..1_000));
}

#[tokio::test]
async fn an_answered_declare_bind_or_unbind_holds_on_every_node_at_once() {
    let vhost = Vhost::create().await;
    let clients = [vhost.client(0).await, vhost.client(1).await, vhost.client(2).await];
    for (round, name) in numbered(0..24).iter().enumerate() {
        let [admin, first, second] = [0, 1, 2].map(|offset| &clients[(round + offset) % 3]);
        let publish =
            async |body| tokio::join!(first.publish(name, "", body), second.publish(name, "", body));

        // With a route already there, a stale node has no reason to look for a newer one.
        admin.exchange(name, "fanout").await;
        admin.bound_queue("witness", name, "").await;
        publish("before").await;
        admin.bound_queue(name, name, "").await;
        publish("bound").await;
        admin.unbind(name, name, "").await;
        publish("after").await;

        assert_eq!(first.drain(name).await, ["bound", "bound"]);
    }
}
