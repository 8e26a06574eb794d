use leveret_tests::*;

#[tokio::test]
async fn publishes_appear_in_order_on_commit_and_never_after_a_rollback() {
    let (_vhost, publisher, consumer) = setup().await;
    consumer.queue("orders").await;
    let mut orders = consumer.consume("orders").await;
    let tx = publisher.transactional().await;

    tx.send("", "orders", "abandoned").await;
    tx.tx_rollback().await.unwrap();
    for body in numbered(0..20) {
        tx.send("", "orders", body).await;
    }
    orders.assert_quiet().await;

    tx.commit().await;
    assert_eq!(orders.take(20).await, numbered(0..20));
}

#[tokio::test]
async fn a_commit_moves_a_message_from_one_queue_to_others() {
    let (_vhost, publisher, worker) = setup().await;
    for queue in ["in", "out", "audit"] {
        publisher.queue(queue).await;
    }
    publisher.publish("", "in", "raw").await;
    let tx = worker.transactional().await;

    tx.get("in").await.unwrap().ack().await;
    tx.send("", "out", "cooked").await;
    tx.send("", "audit", "done").await;
    tx.commit().await;

    assert_eq!(tx.depth("out").await, 1);
    tx.close_channel().await;
    assert_eq!(publisher.consume("audit").await.take(1).await, ["done"]);
    publisher.consume("in").await.assert_quiet().await;
}

#[tokio::test]
async fn an_ack_that_was_rolled_back_or_never_committed_does_not_count() {
    let (_vhost, publisher, worker) = setup().await;
    publisher.queue("jobs").await;
    publisher.publish_all("", "jobs", ["rolled back", "uncommitted"]).await;
    let tx = worker.transactional().await;

    tx.get("jobs").await.unwrap().ack().await;
    tx.tx_rollback().await.unwrap();
    tx.commit().await;
    tx.get("jobs").await.unwrap().ack().await;
    assert_eq!(tx.depth("jobs").await, 0);
    tx.close_channel().await;

    assert_eq!(publisher.consume("jobs").await.take(2).await, ["rolled back", "uncommitted"]);
}

#[tokio::test]
async fn a_channel_has_confirms_or_transactions_but_not_both() {
    let (_vhost, confirming, other) = setup().await;
    assert_refused(confirming.tx_select().await, 406, "confirm");
    assert_refused(other.transactional().await.confirm_select(Default::default()).await, 406, "tx");
}

#[tokio::test]
async fn commit_and_rollback_need_a_transaction() {
    let (_vhost, client, _) = setup().await;
    assert_refused(client.plain_sibling().await.tx_commit().await, 406, "not transactional");
    assert_refused(client.plain_sibling().await.tx_rollback().await, 406, "not transactional");
}

#[tokio::test]
async fn a_message_committed_to_a_full_queue_waits_for_room() {
    let (_vhost, client, consumer) = setup().await;
    client.queue_with("full", table! { "x-max-length": 1, "x-overflow": "reject-publish" }).await;
    let channel = client.transactional().await;
    for body in ["first", "second"] {
        channel.send("", "full", body).await;
    }
    channel.commit().await;

    assert_eq!(client.depth("full").await, 1);
    assert_eq!(consumer.consume("full").await.take(2).await, ["first", "second"]);
}

#[tokio::test]
async fn a_commit_fails_whole_if_an_exchange_has_gone_since_the_publish() {
    let (_vhost, client, other) = setup().await;
    client.queue("orders").await;
    client.exchange("doomed", "fanout").await;
    let tx = client.transactional().await;
    tx.send("", "orders", "tea").await;
    tx.send("doomed", "", "cake").await;
    assert_eq!(tx.depth("orders").await, 0);
    other.delete_exchange("doomed").await;

    assert_refused(soon("a refusal", tx.tx_commit()).await, 404, "doomed");
    assert_eq!(other.depth("orders").await, 0);
}
