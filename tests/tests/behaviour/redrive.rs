//! Sending dead letters and parked messages on their way again.

use leveret_tests::api::{column, start};
use leveret_tests::*;

#[tokio::test]
async fn a_reason_a_count_and_a_target_choose_what_goes_where_and_the_rest_keep_their_order() {
    let (_vhost, client, api) = start().await;
    client.queue("elsewhere").await;
    client.bound_queue("dead", "amq.fanout", "").await;
    client.queue_with("jobs", table! { "x-dead-letter-exchange": "amq.fanout" }).await;
    for number in 0..3 {
        client.publish("", "jobs", format!("rejected {number}")).await;
        client.get("jobs").await.unwrap().reject().await;
        client.publish("", "jobs", message(format!("expired {number}")).expiring(0)).await;
        client.await_depth("dead", 2 * number + 2).await;
    }

    let progress =
        api.redrive("dead", json!({ "reason": "expired", "count": 2, "target": "elsewhere" })).await;

    assert_eq!((&progress["total"], &progress["moved"]), (&json!(6), &json!(2)));
    assert_eq!(client.consume("elsewhere").await.take(2).await, ["expired 0", "expired 1"]);
    assert_eq!(client.drain("dead").await, ["rejected 0", "rejected 1", "rejected 2", "expired 2"]);
}

#[tokio::test]
async fn a_parked_message_is_parked_again_until_its_route_is_mended() {
    let (_vhost, client, api) = start().await;
    client.delayed_exchange("timers").await;
    client.publish("timers", "key", message("stray").delayed(1)).await;
    eventually("the parking queue", async || client.has_queue("leveret.parked").await).await;
    client.await_depth("leveret.parked", 1).await;

    assert_eq!(api.redrive("leveret.parked", json!({})).await["moved"], 1);
    client.await_depth("leveret.parked", 1).await;
    let parked = api.get("queues/@/leveret.parked/messages").await;
    assert_eq!(column(&parked["items"], "reason"), ["no_route"]);

    client.bound_queue("found", "timers", "key").await;
    api.redrive("leveret.parked", json!({})).await;
    let found = client.consume("found").await.next().await;
    assert_eq!((found.text(), found.header("x-parked-reason")), ("stray", json!(null)));
    assert_eq!(client.depth("leveret.parked").await, 0);
}

#[tokio::test]
async fn parked_messages_are_closed_to_a_user_who_may_read_only_their_origin() {
    let (vhost, admin, api) = start().await;
    admin.queue_with("jobs", table! { "x-message-ttl": 0, "x-dead-letter-exchange": "missing" }).await;
    admin.publish("", "jobs", "secret").await;
    eventually("the parking queue", async || admin.has_queue("leveret.parked").await).await;
    let user = api.user("worker", "management", Some(["^jobs$", ".*", "^jobs$"])).await;

    let client = Client::connect(&user.url(vhost.node(2))).await;
    assert_refused(client.try_consume("leveret.parked", Default::default(), table! {}).await, 403, "parked");
    user.refused(401, "GET", "queues/@/leveret.parked/messages", json!(null), "read access").await;
    user.refused(401, "POST", "queues/@/leveret.parked/redrive", json!({}), "read access").await;
}
