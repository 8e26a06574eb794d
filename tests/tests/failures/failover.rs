//! To the clients of the other nodes, a node's death is a pause.

use futures::future::join_all;
use leveret_tests::*;

/// Enough to be led by every node.
const QUEUES: usize = 16;

#[tokio::test]
async fn survivors_keep_what_they_hold_and_inherit_what_the_dead_node_held() {
    let cluster = Cluster::running().await;
    let (doomed, publisher, survivor) =
        (cluster[0].client().await, cluster[1].client().await, cluster[2].client().await);
    doomed.try_queue("theirs", EXCLUSIVE, table! {}).await.unwrap();
    survivor.try_queue("ours", EXCLUSIVE, table! {}).await.unwrap();
    let mut consumers = Vec::new();
    for queue in numbered(0..QUEUES) {
        publisher.bound_queue(&queue, "amq.fanout", "").await;
        publisher.publish_all("", &queue, ["orphaned", "kept"]).await;
        doomed.get(&queue).await.unwrap();
        let mut inbox = survivor.consume(&queue).await;
        consumers.push((inbox.next().await, inbox));
    }

    cluster[0].kill();
    publisher.publish("amq.fanout", "", "new").await;

    for (kept, inbox) in &mut consumers {
        let arrivals = inbox.hold(2).await;
        let mut seen: Vec<_> = arrivals.iter().map(|job| (job.text(), job.redelivered)).collect();
        seen.sort();
        assert_eq!(seen, [("new", false), ("orphaned", true)]);
        kept.ack().await;
    }
    eventually("the dead node's exclusive queue to go", async || !publisher.has_queue("theirs").await).await;
    assert!(publisher.has_queue("ours").await);
    join_all(consumers.iter_mut().map(|(_, inbox)| inbox.assert_quiet())).await;

    survivor.close_channel().await;
    for queue in numbered(0..QUEUES) {
        publisher.await_depth(&queue, 2).await;
        assert!(!publisher.drain(&queue).await.contains(&"kept".to_owned()), "an ack was lost");
    }
}

#[tokio::test]
async fn a_stream_of_publishes_arrives_once_and_in_order_whichever_node_dies() {
    const MESSAGES: usize = 300;
    let cluster = Cluster::running().await;
    let admin = cluster[0].client().await;
    for queue in numbered(0..QUEUES) {
        admin.bound_queue(&queue, "amq.fanout", "").await;
        admin.bind(&queue, "amq.topic", "#").await;
    }

    for index in 0..3 {
        let (victim, [first, second]) = cluster.split(index);
        let (publisher, consumer) = (first.client().await, second.client().await);
        let publish = async {
            let mut confirms = Vec::new();
            for (number, exchange) in (0..MESSAGES).zip(["amq.fanout", "amq.topic"].into_iter().cycle()) {
                confirms.push(publisher.send(exchange, "key", number.to_string()).await);
                // The pace spreads the stream over the kill, which finds messages at every stage.
                tokio::time::sleep(millis(3)).await;
                if number == MESSAGES / 2 {
                    victim.kill();
                }
            }
            for confirm in confirms {
                assert!(soon("a confirm", confirm).await.unwrap().is_ack());
            }
        };
        let consume = async |queue: String| {
            let mut inbox = consumer.consume(&queue).await;
            assert_eq!(inbox.take(MESSAGES).await, numbered(0..MESSAGES), "queue {queue}");
            inbox.assert_quiet().await;
        };
        tokio::join!(publish, join_all(numbered(0..QUEUES).into_iter().map(consume)));

        consumer.disconnect().await;
        victim.start().await;
    }
}
