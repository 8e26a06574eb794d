//! `x-deliver-at`, `x-schedule-id` and `leveret.cancel`.

use std::pin::pin;

use futures::StreamExt;
use lapin::Event;
use lapin::types::{AMQPValue, FieldTable};
use leveret_tests::api::{column, start};
use leveret_tests::*;

const HOUR: u64 = 3_600_000;
const YEAR: u64 = 365 * 24 * HOUR;

fn at(body: &str, time: u64) -> Message {
    message(body).headers(table! { "x-deliver-at": time })
}

#[tokio::test]
async fn any_exchange_holds_a_message_until_its_time() {
    let (_vhost, publisher, consumer) = setup().await;
    consumer.delayed_exchange("timers").await;
    consumer.queue("due").await;
    let named = ["amq.direct", "amq.fanout", "amq.headers", "amq.topic", "timers"];
    for exchange in named {
        consumer.bind("due", exchange, "due").await;
    }
    let mut due = consumer.consume("due").await;

    let time = epoch_millis() + 700;
    for exchange in [""].into_iter().chain(named) {
        publisher.publish_all(exchange, "due", [at("too late", time + HOUR), at(exchange, time)]).await;
    }

    for _ in 0..=named.len() {
        let timer = due.next().await;
        assert!(epoch_millis() >= time, "{:?} released it early", timer.exchange);
        assert_eq!((timer.text(), timer.header("x-deliver-at")), (timer.exchange.as_str(), json!(time)));
    }
    due.assert_quiet().await;
}

#[tokio::test]
async fn a_timestamp_counts_in_seconds() {
    let (_vhost, publisher, api) = start().await;
    let seconds = (epoch_millis() + HOUR) / 1000;
    let mut headers = FieldTable::default();
    headers.insert("x-deliver-at".into(), AMQPValue::Timestamp(seconds));

    publisher.publish("amq.direct", "", message("timer").headers(headers)).await;

    assert_eq!(api.get("scheduled/@").await["items"][0]["deliver_at"], seconds * 1000);
}

#[tokio::test]
async fn a_time_in_the_past_delivers_now_and_in_order() {
    let (_vhost, publisher, consumer) = setup().await;
    consumer.queue("due").await;
    publisher
        .publish_all("", "due", [at("recent", epoch_millis() - 5_000), at("1970", 0), message("plain")])
        .await;
    assert_eq!(consumer.drain("due").await, ["recent", "1970", "plain"]);
}

#[tokio::test]
async fn a_malformed_time_or_id_or_a_time_past_ten_years_is_406() {
    let (_vhost, publisher, api) = start().await;
    for (headers, cause) in [
        (table! { "x-deliver-at": "tomorrow" }, "since the epoch"),
        (table! { "x-deliver-at": -1 }, "since the epoch"),
        (table! { "x-deliver-at": true }, "since the epoch"),
        (table! { "x-deliver-at": epoch_millis() + 11 * YEAR }, "10 years"),
        (table! { "x-deliver-at": epoch_millis() + HOUR, "x-schedule-id": "" }, "x-schedule-id"),
    ] {
        let faulty = message("faulty").headers(headers);
        assert_refused(publisher.sibling().await.try_publish("amq.direct", "", faulty).await, 406, cause);
    }
    publisher.publish("amq.direct", "", message("").scheduled("far", epoch_millis() + 9 * YEAR)).await;
    assert_eq!(column(&api.get("scheduled/@").await["items"], "id"), ["far"]);
}

#[tokio::test]
async fn an_id_published_again_replaces_its_message_whichever_header_or_exchange_held_it() {
    let (_vhost, client, api) = start().await;
    client.delayed_exchange("timers").await;
    client.bound_queue("due", "timers", "due").await;
    let after = |body, delay: u64| message(body).headers(table! { "x-delay": delay, "x-schedule-id": "id" });

    client.publish("timers", "due", after("first", HOUR)).await;
    client.publish("", "due", message("second").scheduled("id", epoch_millis() + HOUR)).await;
    assert_eq!(column(&api.get("scheduled/@").await["items"], "payload"), ["second"]);
    client.publish("timers", "due", after("third", 100)).await;
    client.await_depth("due", 1).await;

    for due_now in [message("past").scheduled("id", 1), after("zero", 0)] {
        client.publish("timers", "due", after("replaced", HOUR)).await;
        client.publish("timers", "due", due_now).await;
        assert_eq!(api.get("scheduled/@").await["items"], json!([]));
    }
    assert_eq!(client.drain("due").await, ["third", "past", "zero"]);
}

#[tokio::test]
async fn a_cancel_from_any_node_takes_its_message_and_only_a_mandatory_miss_is_returned() {
    let (_vhost, publisher, other) = setup().await;
    let stranger = Vhost::create().await.client(0).await;
    other.queue("due").await;
    publisher.publish("", "due", message("held").scheduled("held", epoch_millis() + HOUR)).await;
    publisher.publish("", "due", message("fired").scheduled("fired", epoch_millis() + 50)).await;
    other.await_depth("due", 1).await;

    assert!(!stranger.unschedule("held").await, "an id was found from another virtual host");
    assert!(other.unschedule("held").await);

    for gone in ["held", "fired", "unknown"] {
        assert!(!other.unschedule(gone).await, "{gone}");
        other.publish("leveret.cancel", gone, "").await;
    }
    assert_eq!(other.drain("due").await, ["fired"]);
}

#[tokio::test]
async fn cancelling_or_replacing_needs_write_permission_on_the_messages_exchange() {
    let (vhost, admin, api) = start().await;
    let held = |id| message(id).scheduled(id, epoch_millis() + HOUR);
    admin.publish("amq.direct", "", held("mine")).await;
    admin.publish("amq.topic", "", held("theirs")).await;
    let user = api.user("writer", "management", Some(["", "^amq\\.direct$", ""])).await;
    let client = Client::connect(&user.url(vhost.node(2))).await;

    assert!(client.unschedule("mine").await);
    let mut errors = pin!(client.connection.events_listener().filter_map(async |event| match event {
        Event::Error(error) => Some(error),
        _ => None,
    }));
    for (exchange, key) in [("leveret.cancel", "theirs"), ("amq.direct", "")] {
        assert!(client.sibling().await.try_publish(exchange, key, held("theirs")).await.unwrap().is_nack());
        assert_refused::<()>(Err(soon("channel.close", errors.next()).await.unwrap()), 403, "amq.topic");
    }

    assert_eq!(column(&api.get("scheduled/@").await["items"], "exchange"), ["amq.topic"]);
}
