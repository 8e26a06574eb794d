//! What the clients of a node see when it wakes up to find that its run has ended.

use futures::StreamExt;
use futures::future::join_all;
use leveret_tests::*;
use tokio::time::sleep;

const QUEUES: usize = 16;
const BALLAST: usize = 40;

#[tokio::test]
async fn a_consumer_that_ends_with_its_run_is_closed_and_not_cancelled() {
    let cluster = Cluster::running().await;
    let (sleeper, others) = cluster.split(2);
    let admins = [others[0].client().await, others[1].client().await];
    let mut consumers = Vec::new();
    for number in 0..QUEUES {
        admins[number % 2].queue(&format!("queue-{number}")).await;
        consumers.push(sleeper.client().await);
    }
    let ballast = join_all((0..BALLAST).map(|_| others[0].client())).await;

    // The others commit the subscriptions only once the sleeper can no longer hear of it.
    others.iter().for_each(|node| node.freeze());
    let consume = async |(number, client): (usize, &Client)| {
        let queue = format!("queue-{number}").into();
        let subscribed = client.basic_consume(queue, "".into(), Default::default(), table! {}).await;
        if let Ok(mut consumer) = subscribed {
            assert!(matches!(consumer.next().await, Some(Err(_))), "queue-{number} was cancelled");
        }
    };
    let oversleep = async {
        sleep(millis(300)).await;
        sleeper.freeze();
        others.iter().for_each(|node| node.thaw());
        // These wait for the end of the sleeper's run, and make its shards hear of that before its catalog does.
        let declare = async |(number, client): (usize, &Client)| {
            client.queue_with(&format!("ballast-{number}"), table! { "note": "x".repeat(100_000) }).await;
        };
        join_all(ballast.iter().enumerate().map(declare)).await;
        sleeper.thaw();
    };
    let consumed = join_all(consumers.iter().enumerate().map(consume));
    soon("the consumers to end", async { tokio::join!(consumed, oversleep) }).await;
}
