use lapin::options::{BasicConsumeOptions, BasicQosOptions};
use leveret_tests::*;

/// The queues `a` and `b`, with ten messages each.
async fn two_backlogs() -> (Vhost, Client) {
    let (vhost, publisher, consumer) = setup().await;
    publisher.bound_queue("a", "amq.fanout", "").await;
    publisher.bound_queue("b", "amq.fanout", "").await;
    publisher.publish_all("amq.fanout", "", numbered(0..10)).await;
    (vhost, consumer)
}

async fn receives_exactly(inbox: &mut Inbox, count: usize) -> Vec<Received> {
    let held = inbox.hold(count).await;
    inbox.assert_quiet().await;
    held
}

#[tokio::test]
async fn each_settled_message_makes_room_for_one_more() {
    let (_vhost, consumer) = two_backlogs().await;
    consumer.prefetch(2).await;
    let mut inbox = consumer.consume("a").await;
    let held = receives_exactly(&mut inbox, 2).await;

    held[1].ack().await;
    assert_eq!(receives_exactly(&mut inbox, 1).await[0].text(), "2");
    held[0].reject().await;
    assert_eq!(receives_exactly(&mut inbox, 1).await[0].text(), "3");
}

#[tokio::test]
async fn successive_consumers_keep_their_own_limits() {
    let (_vhost, consumer) = two_backlogs().await;
    consumer.prefetch(4).await;
    let mut first = consumer.consume("a").await;
    consumer.prefetch(2).await;
    let mut second = consumer.consume("b").await;

    receives_exactly(&mut second, 2).await;
    for held in receives_exactly(&mut first, 4).await {
        held.ack().await;
    }
    receives_exactly(&mut first, 4).await;
}

#[tokio::test]
async fn a_higher_limit_meant_for_the_next_consumer_does_not_stick_to_the_first() {
    let (_vhost, consumer) = two_backlogs().await;
    consumer.queue("later").await;
    consumer.prefetch(1).await;
    let mut first = consumer.consume("later").await;
    consumer.prefetch(3).await;
    let mut second = consumer.consume("b").await;

    consumer.publish_all("", "later", numbered(0..5)).await;

    receives_exactly(&mut first, 1).await;
    receives_exactly(&mut second, 3).await;
}

#[tokio::test]
async fn a_running_consumer_follows_a_raise_as_celery_expects() {
    let (_vhost, consumer) = two_backlogs().await;
    consumer.prefetch(1).await;
    let mut countdowns = consumer.consume("a").await;
    for held in 1..=5 {
        countdowns.next().await;
        consumer.prefetch(held + 1).await;
    }
    receives_exactly(&mut countdowns, 1).await;
}

#[tokio::test]
async fn a_global_limit_is_shared_by_the_consumers_of_a_channel() {
    let (_vhost, consumer) = two_backlogs().await;
    consumer.basic_qos(3, BasicQosOptions { global: true }).await.unwrap();
    let mut first = consumer.consume("a").await;
    let held = first.hold(3).await;
    let mut second = consumer.consume("b").await;
    tokio::join!(first.assert_quiet(), second.assert_quiet());

    consumer.cancel(&first).await;
    held[0].ack().await;
    receives_exactly(&mut second, 1).await;

    consumer.basic_qos(5, BasicQosOptions { global: true }).await.unwrap();
    receives_exactly(&mut second, 2).await;
}

#[tokio::test]
async fn with_no_limit_a_consumer_may_hold_a_large_backlog() {
    let (_vhost, publisher, consumer) = setup().await;
    publisher.queue("jobs").await;
    publisher.publish_all("", "jobs", vec![message([0; 4096]); 5_000]).await;
    let mut jobs = consumer.consume("jobs").await;
    receives_exactly(&mut jobs, 5_000).await;
    assert_eq!(publisher.depth("jobs").await, 0);
}

#[tokio::test]
async fn a_no_ack_consumer_waits_while_its_channel_is_at_the_global_limit() {
    let (_vhost, consumer) = two_backlogs().await;
    consumer.basic_qos(1, BasicQosOptions { global: true }).await.unwrap();
    let mut careful = consumer.consume("a").await;
    let held = careful.next().await;
    let no_ack = BasicConsumeOptions { no_ack: true, ..Default::default() };
    let mut carefree = consumer.try_consume("b", no_ack, table! {}).await.unwrap();
    carefree.assert_quiet().await;

    consumer.cancel(&careful).await;
    held.ack().await;
    receives_exactly(&mut carefree, 10).await;
}
