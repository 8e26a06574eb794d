//! Time-to-live of messages and queues.

use std::time::Instant;

use leveret_tests::*;
use tokio::time::sleep;

/// Makes `waiting`, with the TTL given, whose dead letters reach the inbox returned.
async fn delay_queue(client: &Client, ttl: u64) -> Inbox {
    client.bound_queue("due", "amq.fanout", "").await;
    client
        .queue_with("waiting", table! { "x-message-ttl": ttl, "x-dead-letter-exchange": "amq.fanout" })
        .await;
    client.consume("due").await
}

#[tokio::test]
async fn an_expired_message_with_no_dead_letter_exchange_is_dropped() {
    let (_vhost, publisher, consumer) = setup().await;
    consumer.queue("q").await;
    publisher.publish_all("", "q", [message("brief").expiring(100), message("lasting")]).await;
    consumer.await_depth("q", 1).await;
    assert_eq!(consumer.drain("q").await, ["lasting"]);
    assert!(!consumer.has_queue("leveret.parked").await);
}

#[tokio::test]
async fn a_delay_queue_releases_in_order_and_never_early() {
    let (_vhost, publisher, consumer) = setup().await;
    let mut due = delay_queue(&consumer, 500).await;
    let began = Instant::now();
    let first_release = async { (due.take(1).await, began.elapsed()) };

    let ((), (first, waited)) =
        tokio::join!(publisher.publish_all("", "waiting", numbered(0..50)), first_release);

    assert!(waited >= millis(500), "released after {waited:?}");
    assert_eq!([first, due.take(49).await].concat(), numbered(0..50));
}

#[tokio::test]
async fn a_short_expiration_overtakes_a_long_one_ahead_of_it() {
    let (_vhost, publisher, consumer) = setup().await;
    let mut due = delay_queue(&consumer, 3_600_000).await;
    let messages = [message("hour"), message("later").expiring(1_000), message("sooner").expiring(100)];
    publisher.publish_all("", "waiting", messages).await;

    assert_eq!(due.take(2).await, ["sooner", "later"]);
    assert_eq!(consumer.drain("waiting").await, ["hour"]);
}

#[tokio::test]
async fn the_queues_ttl_cuts_a_longer_expiration_short() {
    let (_vhost, publisher, consumer) = setup().await;
    let mut due = delay_queue(&consumer, 100).await;
    publisher.publish("", "waiting", message("hour").expiring(3_600_000)).await;
    assert_eq!(due.take(1).await, ["hour"]);
}

#[tokio::test]
async fn a_held_message_does_not_expire_and_a_requeue_keeps_its_deadline() {
    let (_vhost, publisher, consumer) = setup().await;
    let mut due = delay_queue(&consumer, 1_500).await;
    let mut waiting = consumer.consume("waiting").await;
    publisher.publish("", "waiting", "late").await;
    let held = waiting.next().await;
    sleep(millis(1_500)).await;
    due.assert_quiet().await;

    held.requeue().await;

    assert_eq!(due.take(1).await, ["late"]);
    waiting.assert_quiet().await;
}

#[tokio::test]
async fn a_ttl_of_zero_reaches_only_a_waiting_consumer() {
    let (_vhost, publisher, consumer) = setup().await;
    let mut due = delay_queue(&consumer, 0).await;
    publisher.publish("", "waiting", "unheard").await;
    let mut waiting = consumer.consume("waiting").await;
    publisher.publish("", "waiting", "heard").await;

    assert_eq!(waiting.take(1).await, ["heard"]);
    assert_eq!(due.take(1).await, ["unheard"]);
}

#[tokio::test]
async fn a_queue_expires_unless_consumed_polled_or_redeclared() {
    let (_vhost, client, observer) = setup().await;
    let expiring = || table! { "x-expires": 2_000 };
    client.queue_with("consumed", expiring()).await;
    let inbox = client.consume("consumed").await;
    for queue in ["polled", "redeclared", "inspected", "published to"] {
        client.queue_with(queue, expiring()).await;
    }

    // Looking at a queue renews it, so a mandatory publish does the looking.
    eventually("the unused queue to expire", async || {
        client.get("polled").await;
        client.queue_with("redeclared", expiring()).await;
        client.depth("inspected").await;
        let confirm = client.try_publish("", "published to", message("").mandatory()).await.unwrap();
        confirm.take_message().is_some()
    })
    .await;
    for queue in ["polled", "redeclared", "inspected", "consumed"] {
        assert!(observer.has_queue(queue).await, "{queue}");
    }

    client.cancel(&inbox).await;
    eventually("the abandoned queue to expire", async || {
        let confirm = client.try_publish("", "consumed", message("").mandatory()).await.unwrap();
        confirm.take_message().is_some()
    })
    .await;
    assert!(!observer.has_queue("consumed").await);
}
