use lapin::options::BasicNackOptions;
use leveret_tests::*;

async fn quorum_queue(client: &Client, mut arguments: lapin::types::FieldTable) {
    arguments.insert("x-queue-type".into(), lapin::types::LongString::from("quorum").into());
    client.try_queue("jobs", DURABLE, arguments).await.unwrap();
    client.publish("", "jobs", "poison").await;
}

#[tokio::test]
async fn a_reject_a_nack_and_a_lost_consumer_all_count_towards_the_limit() {
    let (_vhost, publisher, consumer) = setup().await;
    publisher.bound_queue("dead", "amq.fanout", "").await;
    quorum_queue(&publisher, table! { "x-delivery-limit": 2, "x-dead-letter-exchange": "amq.fanout" }).await;
    let mut jobs = consumer.consume("jobs").await;

    jobs.next().await.requeue().await;
    let second = jobs.next().await;
    assert_eq!(second.header("x-delivery-count"), 1);
    second.nack(BasicNackOptions { multiple: false, requeue: true }).await.unwrap();
    assert_eq!(jobs.next().await.header("x-delivery-count"), 2);
    consumer.disconnect().await;

    let dead = publisher.consume("dead").await.next().await;
    assert_eq!(dead.header("x-death")[0]["reason"], "delivery_limit");
    assert_eq!(publisher.depth("jobs").await, 0);
}

#[tokio::test]
async fn a_quorum_queue_gives_up_after_20_redeliveries() {
    let (_vhost, publisher, consumer) = setup().await;
    publisher.bound_queue("dead", "amq.fanout", "").await;
    quorum_queue(&publisher, table! { "x-dead-letter-exchange": "amq.fanout" }).await;
    let mut jobs = consumer.consume("jobs").await;
    for _ in 0..=20 {
        jobs.next().await.requeue().await;
    }
    assert_eq!(publisher.consume("dead").await.take(1).await, ["poison"]);
    jobs.assert_quiet().await;
}

#[tokio::test]
async fn a_classic_queue_or_a_limit_of_minus_one_never_gives_up() {
    let (_vhost, publisher, consumer) = setup().await;
    quorum_queue(&publisher, table! { "x-delivery-limit": -1 }).await;
    publisher.queue("classic").await;
    publisher.publish("", "classic", "poison").await;
    for queue in ["jobs", "classic"] {
        let mut inbox = consumer.consume(queue).await;
        for _ in 0..30 {
            inbox.next().await.requeue().await;
        }
        assert_eq!(inbox.take(1).await, ["poison"]);
    }
}
