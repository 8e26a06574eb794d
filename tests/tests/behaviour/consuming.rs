use lapin::options::{BasicConsumeOptions, BasicGetOptions};
use leveret_tests::*;

#[tokio::test]
async fn get_takes_one_message_and_counts_the_rest() {
    let (_vhost, publisher, consumer) = setup().await;
    consumer.queue("jobs").await;
    assert!(consumer.get("jobs").await.is_none());
    publisher.publish_all("", "jobs", numbered(0..3)).await;

    let got = consumer.basic_get("jobs".into(), BasicGetOptions { no_ack: true }).await.unwrap().unwrap();
    assert_eq!((&got.data[..], got.message_count), (&b"0"[..], 2));

    consumer.disconnect().await;
    assert_eq!(publisher.drain("jobs").await, ["1", "2"]);
}

#[tokio::test]
async fn what_a_no_ack_consumer_received_never_comes_back() {
    let (_vhost, publisher, consumer) = setup().await;
    consumer.queue("events").await;
    consumer.prefetch(1).await;
    let no_ack = BasicConsumeOptions { no_ack: true, ..Default::default() };
    let mut events = consumer.try_consume("events", no_ack, table! {}).await.unwrap();
    publisher.publish_all("", "events", numbered(0..50)).await;

    assert_eq!(events.hold(50).await.iter().map(Received::text).collect::<Vec<_>>(), numbered(0..50));
    consumer.disconnect().await;
    publisher.consume("events").await.assert_quiet().await;
}

#[tokio::test]
async fn consumers_on_different_nodes_take_turns() {
    let (vhost, publisher, consumer) = setup().await;
    publisher.queue("jobs").await;
    let third = vhost.client(2).await;
    let (mut first, mut second) = (consumer.consume("jobs").await, third.consume("jobs").await);

    publisher.publish_all("", "jobs", numbered(0..6)).await;

    let mut shares = [first.take(3).await, second.take(3).await];
    shares.sort();
    assert_eq!(shares, [["0", "2", "4"], ["1", "3", "5"]]);
}

#[tokio::test]
async fn a_cancelled_consumer_gets_no_more_and_may_still_acknowledge() {
    let (_vhost, publisher, consumer) = setup().await;
    publisher.queue("jobs").await;
    publisher.publish("", "jobs", "before").await;
    let mut jobs = consumer.consume("jobs").await;
    let held = jobs.next().await;

    consumer.cancel(&jobs).await;
    publisher.publish("", "jobs", "after").await;
    assert_eq!(publisher.drain("jobs").await, ["after"]);

    held.ack().await;
    consumer.close_channel().await;
    publisher.consume("jobs").await.assert_quiet().await;
}

#[tokio::test]
async fn consumers_are_told_when_their_queue_is_deleted() {
    let (_vhost, admin, consumer) = setup().await;
    admin.queue("jobs").await;
    admin.publish("", "jobs", "job").await;
    let mut jobs = consumer.consume("jobs").await;
    let held = jobs.next().await;

    admin.delete_queue("jobs").await;

    jobs.assert_cancelled().await;
    held.ack().await;
    consumer.queue("jobs").await;
    assert_eq!(consumer.depth("jobs").await, 0);
}

#[tokio::test]
async fn an_exclusive_consumer_shares_its_queue_with_nobody() {
    let (_vhost, first, second) = setup().await;
    let (shared, exclusive) =
        (Default::default(), BasicConsumeOptions { exclusive: true, ..Default::default() });
    first.queue("jobs").await;

    let alone = first.try_consume("jobs", exclusive, table! {}).await.unwrap();
    assert_refused(second.sibling().await.try_consume("jobs", shared, table! {}).await, 403, "exclusive");

    first.cancel(&alone).await;
    let _sharing = second.consume("jobs").await;
    assert_refused(first.try_consume("jobs", exclusive, table! {}).await, 403, "exclusive");
}

#[tokio::test]
async fn a_low_priority_consumer_gets_only_what_the_high_one_has_no_room_for() {
    let (vhost, publisher, spare) = setup().await;
    let preferred = vhost.client(2).await;
    publisher.queue("jobs").await;
    let mut low = spare.consume("jobs").await;
    preferred.prefetch(3).await;
    let mut high =
        preferred.try_consume("jobs", Default::default(), table! { "x-priority": 10 }).await.unwrap();

    publisher.publish_all("", "jobs", numbered(0..5)).await;

    assert_eq!(low.take(2).await, ["3", "4"]);
    assert_eq!(high.take(3).await, ["0", "1", "2"]);
}

#[tokio::test]
async fn a_single_active_consumer_hands_over_when_it_goes() {
    let (vhost, publisher, first) = setup().await;
    let second = vhost.client(2).await;
    publisher.queue_with("jobs", table! { "x-single-active-consumer": true }).await;
    let (mut active, mut waiting) = (first.consume("jobs").await, second.consume("jobs").await);

    publisher.publish_all("", "jobs", numbered(0..4)).await;
    assert_eq!(active.take(2).await, ["0", "1"]);
    waiting.assert_quiet().await;

    first.close_channel().await;
    assert_eq!(waiting.take(2).await, ["2", "3"]);
}

#[tokio::test]
async fn a_consumer_that_holds_a_message_past_its_timeout_loses_it() {
    let (vhost, publisher, rescuer) = setup().await;
    publisher.queue_with("timed", table! { "x-consumer-timeout": 500 }).await;
    publisher.queue("untimed").await;
    publisher.publish("", "untimed", "countdown").await;
    let mut untimed = rescuer.consume("untimed").await;
    let _countdown = untimed.next().await;
    let mut stuck = vhost.raw().await;
    expect!(Basic basic::ConsumeOk, stuck.call(method!(Basic basic::Consume { queue: "timed".into() })).await);

    let began = std::time::Instant::now();
    publisher.publish("", "timed", "job").await;

    stuck.assert_closed(Close::Channel(406), "timed out").await;
    assert!(began.elapsed() >= millis(500));
    assert!(rescuer.consume("timed").await.next().await.redelivered);
    untimed.assert_quiet().await;
}

#[tokio::test]
async fn a_channel_that_deletes_its_consumers_queue_hears_delete_ok_before_the_cancel() {
    let (vhost, client, _) = setup().await;
    client.queue("jobs").await;
    let mut raw = vhost.raw().await;
    expect!(Basic basic::ConsumeOk, raw.call(method!(Basic basic::Consume { queue: "jobs".into() })).await);

    expect!(Queue queue::DeleteOk, raw.call(method!(Queue queue::Delete { queue: "jobs".into() })).await);
    expect!(Basic basic::Cancel, raw.method().await);
}
