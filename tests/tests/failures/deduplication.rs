//! A publisher that has lost its node cannot know what was stored, and sends it all again.

use leveret_tests::*;

use crate::leaders::leader_of;

const ORDERS: usize = 900;

#[tokio::test]
async fn resending_after_the_loss_of_ones_node_or_of_all_repeats_nothing() {
    let cluster = Cluster::running().await;
    cluster[0].client().await.queue_with("orders", table! { "x-message-deduplication": true }).await;
    let (victim, [first, second]) = leader_of(&cluster, "orders").await;
    let orders =
        Vec::from_iter(numbered(0..ORDERS).iter().map(|id| message(id.as_str()).deduplicated_by(id)));

    let doomed = victim.client().await;
    doomed.publish_all("", "orders", orders[..ORDERS / 3].to_vec()).await;
    for order in &orders[ORDERS / 3..2 * ORDERS / 3] {
        doomed.send("", "orders", order.clone()).await;
    }
    victim.kill();

    let client = first.client().await;
    client.publish_all("", "orders", orders.clone()).await;
    assert_eq!(client.depth("orders").await, ORDERS as u32);
    assert_eq!(client.consume("orders").await.take(ORDERS).await, numbered(0..ORDERS));
    client.disconnect().await;

    first.kill();
    second.kill();
    cluster.start().await;
    let client = victim.client().await;
    client.publish_all("", "orders", orders).await;
    assert_eq!(client.depth("orders").await, 0);
}
