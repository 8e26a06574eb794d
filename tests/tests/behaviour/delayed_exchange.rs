use std::time::Instant;

use lapin::types::{AMQPValue, FieldTable};
use leveret_tests::*;

const DELAYED: &str = "x-delayed-message";
const YEAR: u64 = 366 * 24 * 3_600_000;

/// Makes the delayed exchange `timers`, whose key `key` leads to the inbox returned.
async fn timers(client: &Client) -> Inbox {
    client.delayed_exchange("timers").await;
    client.bound_queue("due", "timers", "key").await;
    client.consume("due").await
}

fn delayed_by(delay: AMQPValue) -> Message {
    let mut headers = FieldTable::default();
    headers.insert("x-delay".into(), delay.clone());
    message(format!("{delay:?}")).headers(headers)
}

#[tokio::test]
async fn messages_leave_when_due_with_their_delay_negated() {
    let (_vhost, publisher, consumer) = setup().await;
    let mut due = timers(&consumer).await;
    let began = Instant::now();
    let messages = [3_600_000, 1_500, 200].map(|delay| message("timer").delayed(delay));
    publisher.publish_all("timers", "key", messages).await;

    for delay in [200, 1_500] {
        let timer = due.next().await;
        assert!(began.elapsed() >= millis(delay), "{delay} ms passed in {:?}", began.elapsed());
        assert_eq!(timer.header("x-delay"), -delay.cast_signed());
        assert_eq!((timer.exchange.as_str(), timer.routing_key.as_str()), ("timers", "key"));
    }
    due.assert_quiet().await;
}

#[tokio::test]
async fn a_delay_may_be_any_integer_a_float_or_a_numeric_string() {
    let (_vhost, publisher, consumer) = setup().await;
    let mut due = timers(&consumer).await;
    for delay in [
        AMQPValue::ShortShortInt(120),
        AMQPValue::ShortShortUInt(120),
        AMQPValue::ShortInt(120),
        AMQPValue::ShortUInt(120),
        AMQPValue::LongInt(120),
        AMQPValue::LongUInt(120),
        AMQPValue::Float(120.0),
        AMQPValue::Double(120.0),
        AMQPValue::LongString("120".into()),
    ] {
        let began = Instant::now();
        publisher.publish("timers", "key", delayed_by(delay)).await;
        let timer = due.next().await;
        assert!(began.elapsed() >= millis(120), "{} was not held", timer.text());
    }
}

#[tokio::test]
async fn an_absent_zero_or_negative_delay_routes_now() {
    let (_vhost, publisher, consumer) = setup().await;
    consumer.delayed_exchange("timers").await;
    consumer.bound_queue("due", "timers", "key").await;
    let messages = [message("absent"), message("zero").delayed(0), delayed_by(AMQPValue::LongInt(-60_000))];
    publisher.publish_all("timers", "key", messages).await;
    assert_eq!(consumer.depth("due").await, 3);
}

#[tokio::test]
async fn a_delay_of_years_is_held_and_one_past_ten_years_is_refused() {
    let (_vhost, publisher, consumer) = setup().await;
    let mut due = timers(&consumer).await;
    let delays = [1 << 32, (1 << 32) + 1, 9 * YEAR, 100];
    publisher
        .publish_all("timers", "key", delays.map(|delay| message(delay.to_string()).delayed(delay)))
        .await;

    assert_eq!(due.take(1).await, ["100"]);
    assert_refused(
        publisher.try_publish("timers", "key", message("").delayed(11 * YEAR)).await,
        406,
        "x-delay",
    );
    due.assert_quiet().await;
}

#[tokio::test]
async fn a_missing_or_misspelled_delayed_type_is_named() {
    let (_vhost, client, _) = setup().await;
    for arguments in [
        table! {},
        table! { "x-delay-type": "direct" },
        table! { "x-delayed-type": "driect" },
        table! { "x-delayed-type": DELAYED },
    ] {
        let refusal =
            client.sibling().await.try_exchange("timers", DELAYED, Default::default(), arguments).await;
        assert_refused(refusal, 406, "x-delayed-type");
    }
}

#[tokio::test]
async fn a_delayed_exchange_routes_as_its_delayed_type_says() {
    let (_vhost, publisher, consumer) = setup().await;
    consumer.exchange_with("timers", DELAYED, table! { "x-delayed-type": "topic" }).await;
    consumer.bound_queue("orders", "timers", "order.*").await;
    consumer.bound_queue("all", "timers", "#").await;

    for key in ["invoice.due", "order.due"] {
        publisher.publish("timers", key, message(key).delayed(50)).await;
    }
    assert_eq!(consumer.consume("orders").await.take(1).await, ["order.due"]);
    consumer.await_depth("all", 2).await;
}

#[tokio::test]
async fn bindings_are_read_at_release_so_mandatory_returns_nothing() {
    let (_vhost, publisher, consumer) = setup().await;
    consumer.delayed_exchange("timers").await;
    consumer.bound_queue("old", "timers", "moved").await;
    consumer.queue("new").await;
    for key in ["moved", "added"] {
        publisher.publish("timers", key, message("timer").delayed(2_000).mandatory()).await;
    }

    consumer.unbind("old", "timers", "moved").await;
    consumer.bind("new", "timers", "moved").await;
    consumer.bind("new", "timers", "added").await;

    consumer.await_depth("new", 2).await;
    assert_eq!(consumer.depth("old").await, 0);
}

#[tokio::test]
async fn with_no_route_when_due_a_message_goes_to_the_alternate_exchange() {
    let (_vhost, publisher, consumer) = setup().await;
    let arguments = table! { "x-delayed-type": "direct", "alternate-exchange": "amq.fanout" };
    consumer.exchange_with("timers", DELAYED, arguments).await;
    consumer.bound_queue("rest", "amq.fanout", "").await;
    let mut rest = consumer.consume("rest").await;

    let began = Instant::now();
    publisher.publish("timers", "unknown", message("stray").delayed(300)).await;

    assert_eq!(rest.take(1).await, ["stray"]);
    assert!(began.elapsed() >= millis(300));
    assert!(!consumer.has_queue("leveret.parked").await);
}

#[tokio::test]
async fn a_deleted_exchange_takes_its_messages_with_it() {
    let (_vhost, publisher, consumer) = setup().await;
    let mut due = timers(&consumer).await;
    publisher.publish_all("timers", "key", vec![message("cancelled").delayed(2_000); 20]).await;

    consumer.delete_exchange("timers").await;
    consumer.delayed_exchange("timers").await;
    consumer.bind("due", "timers", "key").await;

    publisher.publish("timers", "key", message("new").delayed(2_000)).await;
    assert_eq!(due.take(1).await, ["new"]);
    due.assert_quiet().await;
    assert!(!consumer.has_queue("leveret.parked").await);
}

#[tokio::test]
async fn a_message_is_held_also_when_it_arrives_by_a_binding_or_as_a_dead_letter() {
    let (_vhost, publisher, consumer) = setup().await;
    let mut due = timers(&consumer).await;
    consumer.bind_exchange("timers", "amq.fanout", "").await;
    consumer.queue_with("key", table! { "x-message-ttl": 0, "x-dead-letter-exchange": "timers" }).await;

    for exchange in ["amq.fanout", ""] {
        let began = Instant::now();
        publisher.publish(exchange, "key", message("timer").delayed(300)).await;
        assert_eq!(due.next().await.header("x-delay"), -300);
        assert!(began.elapsed() >= millis(300));
    }
}
