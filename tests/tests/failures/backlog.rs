//! A queue with more in it than a shard keeps in its log, and short queues on other shards.

use std::ops::Range;

use leveret_tests::*;

/// 48 MiB in all: a shard checkpoints after 40 MiB at most.
pub const ALL: Range<usize> = 0..3_072;
const BODY_BYTES: usize = 16 << 10;
const SHORT_QUEUES: usize = 16;

fn body(number: usize) -> Vec<u8> {
    format!("{number:7} ").repeat(BODY_BYTES / 8).into_bytes()
}

pub async fn fill(client: &Client) {
    client.exchange("short", "fanout").await;
    for queue in numbered(0..SHORT_QUEUES) {
        client.bound_queue(&queue, "short", "").await;
    }
    client.publish("short", "", "before").await;
    client.queue("backlog").await;
    client.publish_all("", "backlog", ALL.map(|number| message(body(number)))).await;
}

/// Acknowledges `part` of the backlog, which must come next, in order and intact.
pub async fn consume(node: &Node, part: Range<usize>) {
    let client = node.client().await;
    client.prefetch(100).await;
    let mut inbox = client.consume("backlog").await;
    for number in part.clone() {
        let received = inbox.next().await;
        assert!(received.data == body(number), "expected {number}, got {:?}", received.text().get(..8));
        received.ack().await;
    }
    client.close_channel().await;
    node.client().await.await_depth("backlog", u32::try_from(ALL.end - part.end).unwrap()).await;
}

/// The short queues have their message, and still their bindings.
pub async fn assert_short_queues_are_intact(node: &Node) {
    let client = node.client().await;
    client.publish("short", "", "after").await;
    for queue in numbered(0..SHORT_QUEUES) {
        assert_eq!(client.drain(&queue).await, ["before", "after"], "queue {queue}");
    }
}

/// Idle shards checkpoint and purge their logs within about five seconds, and show no sign of it.
pub async fn await_idle_checkpoints() {
    tokio::time::sleep(millis(6_500)).await;
}
