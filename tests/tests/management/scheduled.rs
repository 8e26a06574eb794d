use leveret_tests::*;

use crate::api::*;

fn in_an_hour() -> u64 {
    epoch_millis() + 3_600_000
}

fn held(id: &str, due: u64) -> Message {
    message(id).scheduled(id, due)
}

#[tokio::test]
async fn the_schedule_is_listed_in_due_order_over_all_shards() {
    let (_vhost, client, api) = start().await;
    let start = in_an_hour();
    let due = |number: u64| start + number / 4;
    for number in (0..40).rev() {
        let exchange = if number % 2 == 0 { "amq.direct" } else { "amq.topic" };
        client.publish(exchange, &format!("k{}", number % 10), held(&number.to_string(), due(number))).await;
    }
    let list = async |query: &str| -> Vec<u64> {
        let items = api.walk(&format!("scheduled/@?limit=3&{query}")).await;
        let mut numbers: Vec<_> = column(&items, "id").iter().map(|id| id.parse().unwrap()).collect();
        assert!(numbers.iter().map(|number| due(*number)).is_sorted());
        numbers.sort();
        numbers
    };

    assert_eq!(list("").await, Vec::from_iter(0..40));
    assert_eq!(list("exchange=amq.direct").await, Vec::from_iter((0..40).step_by(2)));
    assert_eq!(list("routing_key=k7").await, [7, 17, 27, 37]);
    assert_eq!(list(&format!("from={}&to={}", due(8), due(15))).await, Vec::from_iter(8..16));
    assert_eq!(api.get("exchanges/@/amq.topic").await["messages_delayed"], 20);
    let totals = api.get("vhosts/@?columns=messages,messages_delayed").await;
    assert_eq!(totals, json!({ "messages": 0, "messages_delayed": 40 }));
}

#[tokio::test]
async fn a_held_message_is_cancelled_or_moved_by_its_id() {
    let (_vhost, client, api) = start().await;
    client.delayed_exchange("later").await;
    client.bound_queue("orders", "later", "").await;
    let due = in_an_hour();
    client.publish("later", "", held("paid", due)).await;
    client.publish("later", "", message("unnamed").delayed(7_200_000)).await;
    assert_eq!(api.get("scheduled/@/paid").await["deliver_at"], due);

    api.expect(204, "DELETE", "scheduled/@/paid", NO_BODY).await;
    api.expect(404, "DELETE", "scheduled/@/paid", NO_BODY).await;
    let unnamed = format!("scheduled/@/{}", column(&api.get("scheduled/@").await["items"], "id")[0]);
    api.refused(400, "PUT", &unnamed, json!({ "deliver_at": due * 1000 }), "10 years").await;
    api.expect(204, "PUT", &unnamed, json!({ "deliver_at": 0 })).await;

    client.await_depth("orders", 1).await;
    assert_eq!(client.drain("orders").await, ["unnamed"]);
    api.expect(404, "GET", &unnamed, NO_BODY).await;
}

#[tokio::test]
async fn on_the_default_exchange_a_user_sees_only_what_is_held_for_their_queues() {
    let (_vhost, client, admin) = start().await;
    for queue in ["mine", "theirs"] {
        client.publish("", queue, held(queue, in_an_hour())).await;
    }
    let user = admin.user("reader", "management", Some(["", "", "^(mine|amq)"])).await;

    assert_eq!(column(&user.get("scheduled/@").await["items"], "id"), ["mine"]);
    user.refused(401, "GET", "scheduled/@/theirs", NO_BODY, "read access").await;
}
