use lapin::options::{BasicAckOptions, BasicNackOptions, BasicRecoverOptions};
use leveret_tests::*;

/// The queue `jobs` with the messages "0" to "4".
async fn five_jobs() -> (Vhost, Client, Client) {
    let (vhost, publisher, consumer) = setup().await;
    publisher.queue("jobs").await;
    publisher.publish_all("", "jobs", numbered(0..5)).await;
    (vhost, publisher, consumer)
}

#[tokio::test]
async fn what_a_closed_channel_held_returns_in_order_marked_as_redelivered() {
    let (_vhost, rescuer, consumer) = five_jobs().await;
    let mut jobs = consumer.consume("jobs").await;
    jobs.hold(5).await[2].ack().await;

    consumer.close_channel().await;

    let again = rescuer.consume("jobs").await.hold(4).await;
    assert_eq!(again.iter().map(Received::text).collect::<Vec<_>>(), ["0", "1", "3", "4"]);
    assert!(again.iter().all(|job| job.redelivered));
}

#[tokio::test]
async fn what_a_vanished_client_held_goes_to_the_next_consumer() {
    let (vhost, _, rescuer) = five_jobs().await;
    let mut raw = vhost.raw().await;
    expect!(Basic basic::ConsumeOk, raw.call(method!(Basic basic::Consume { queue: "jobs".into() })).await);
    for _ in 0..5 {
        expect!(Basic basic::Deliver, raw.method().await);
    }
    let mut jobs = rescuer.consume("jobs").await;

    drop(raw);

    assert_eq!(jobs.take(5).await, numbered(0..5));
}

#[tokio::test]
async fn a_multiple_ack_settles_everything_up_to_its_tag_across_queues() {
    let (_vhost, publisher, consumer) = five_jobs().await;
    publisher.queue("chores").await;
    publisher.publish_all("", "chores", ["dishes", "laundry"]).await;
    for queue in ["jobs", "chores", "jobs", "chores", "jobs"] {
        consumer.get(queue).await.unwrap();
    }

    consumer.basic_ack(3, BasicAckOptions { multiple: true }).await.unwrap();
    consumer.close_channel().await;

    publisher.await_depth("jobs", 3).await;
    assert_eq!(publisher.drain("jobs").await, ["2", "3", "4"]);
    assert_eq!(publisher.consume("chores").await.take(1).await, ["laundry"]);
}

#[tokio::test]
async fn a_multiple_ack_of_tag_zero_settles_everything() {
    let (_vhost, publisher, consumer) = five_jobs().await;
    consumer.consume("jobs").await.hold(5).await;
    consumer.basic_ack(0, BasicAckOptions { multiple: true }).await.unwrap();
    consumer.close_channel().await;
    publisher.consume("jobs").await.assert_quiet().await;
}

#[tokio::test]
async fn a_requeued_message_keeps_its_position_and_a_rejected_one_is_gone() {
    let (_vhost, _, consumer) = five_jobs().await;
    let mut held = Vec::new();
    for _ in 0..3 {
        held.push(consumer.get("jobs").await.unwrap());
    }
    held[2].requeue().await;
    held[1].reject().await;
    held[0].requeue().await;
    assert_eq!(consumer.drain("jobs").await, ["0", "2", "3", "4"]);
}

#[tokio::test]
async fn a_multiple_nack_drops_or_requeues_everything_up_to_its_tag() {
    let (_vhost, _, consumer) = five_jobs().await;
    let mut jobs = consumer.consume("jobs").await;
    jobs.hold(5).await;

    consumer.basic_nack(2, BasicNackOptions { multiple: true, requeue: false }).await.unwrap();
    consumer.basic_nack(4, BasicNackOptions { multiple: true, requeue: true }).await.unwrap();

    assert_eq!(jobs.take(2).await, ["2", "3"]);
    jobs.assert_quiet().await;
}

#[tokio::test]
async fn recover_delivers_the_unacknowledged_again() {
    let (_vhost, _, consumer) = five_jobs().await;
    for _ in 0..2 {
        consumer.get("jobs").await.unwrap();
    }
    soon("recover-ok", consumer.basic_recover(BasicRecoverOptions { requeue: true })).await.unwrap();

    let again = consumer.consume("jobs").await.hold(3).await;
    let seen: Vec<_> = again.iter().map(|job| (job.text(), job.redelivered)).collect();
    assert_eq!(seen, [("0", true), ("1", true), ("2", false)]);
}

#[tokio::test]
async fn what_several_consumers_of_a_channel_give_back_at_once_keeps_its_order() {
    for closes in [true, false] {
        let (_vhost, rescuer, holder) = five_jobs().await;
        holder.get("jobs").await.unwrap();
        holder.prefetch(2).await;
        let mut jobs = holder.consume("jobs").await;
        jobs.hold(2).await;
        holder.cancel(&jobs).await;
        holder.get("jobs").await.unwrap();
        holder.get("jobs").await.unwrap();
        let mut waiting = rescuer.consume("jobs").await;

        if closes {
            holder.close_channel().await;
        } else {
            holder.basic_nack(0, BasicNackOptions { multiple: true, requeue: true }).await.unwrap();
        }

        assert_eq!(waiting.take(5).await, numbered(0..5));
    }
}
