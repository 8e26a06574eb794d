//! Transactions that schedule and cancel.

use std::time::Instant;

use leveret_tests::api::{column, start};
use leveret_tests::*;
use tokio::time::sleep;

fn in_an_hour(id: &str) -> Message {
    message(id).scheduled(id, epoch_millis() + 3_600_000)
}

#[tokio::test]
async fn an_ack_a_cancel_and_a_new_timer_take_effect_at_the_commit_and_not_after_a_rollback() {
    let (_vhost, client, api) = start().await;
    client.queue("payments").await;
    client.publish("", "payments", "paid").await;
    client.publish("amq.direct", "", in_an_hour("close order")).await;
    let held = async || api.get("scheduled/@").await["items"].clone();
    let tx = client.transactional().await;
    let payment = tx.get("payments").await.unwrap();
    let hand_over = async || {
        tx.basic_ack(payment.delivery_tag, Default::default()).await.unwrap();
        tx.send("leveret.cancel", "close order", "").await;
        tx.send("amq.direct", "", in_an_hour("ask for a review")).await;
    };

    hand_over().await;
    tx.tx_rollback().await.unwrap();
    tx.commit().await;
    hand_over().await;
    assert_eq!(tx.depth("payments").await, 0);
    assert_eq!(column(&held().await, "id"), ["close order"]);

    tx.commit().await;
    assert_eq!(column(&held().await, "id"), ["ask for a review"]);
    tx.close_channel().await;
    assert_eq!(client.depth("payments").await, 0);
}

#[tokio::test]
async fn a_delay_counts_from_the_commit() {
    let (_vhost, publisher, consumer) = setup().await;
    consumer.delayed_exchange("timers").await;
    consumer.bound_queue("due", "timers", "").await;
    let mut due = consumer.consume("due").await;
    let tx = publisher.transactional().await;
    tx.send("timers", "", message("timer").delayed(300)).await;
    sleep(millis(300)).await;

    let committed = Instant::now();
    tx.commit().await;

    assert_eq!(due.take(1).await, ["timer"]);
    assert!(committed.elapsed() >= millis(300));
}

#[tokio::test]
async fn within_a_transaction_the_last_word_on_an_id_stands() {
    let (_vhost, client, api) = start().await;
    let tx = client.transactional().await;
    tx.send("amq.direct", "", in_an_hour("cancelled")).await;
    tx.send("leveret.cancel", "cancelled", "").await;
    tx.send("leveret.cancel", "kept", "").await;
    tx.send("amq.direct", "old", in_an_hour("kept")).await;
    tx.send("amq.direct", "new", in_an_hour("kept")).await;
    tx.commit().await;

    assert_eq!(column(&api.get("scheduled/@").await["items"], "routing_key"), ["new"]);
}
