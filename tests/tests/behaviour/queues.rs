use lapin::options::{QueueDeclareOptions, QueueDeleteOptions};
use lapin::types::{AMQPValue, FieldTable};
use leveret_tests::*;

#[tokio::test]
async fn a_queue_declared_without_a_name_gets_one_of_its_own() {
    let (_vhost, first, second) = setup().await;
    let mine = first.try_queue("", DURABLE, table! {}).await.unwrap();
    let yours = second.try_queue("", DURABLE, table! {}).await.unwrap();
    assert!(mine.name().as_str().starts_with("amq.gen-"), "{}", mine.name());
    assert_ne!(mine.name(), yours.name());

    second.publish("", mine.name().as_str(), "tea").await;
    assert_eq!(first.drain(mine.name().as_str()).await, ["tea"]);
}

#[tokio::test]
async fn an_empty_name_stands_for_the_queue_that_the_channel_declared_last() {
    let (_vhost, publisher, consumer) = setup().await;
    consumer.queue("orders").await;
    consumer.bind("", "amq.direct", "new").await;
    publisher.publish("amq.direct", "new", "tea").await;
    assert_eq!(consumer.drain("").await, ["tea"]);
}

#[tokio::test]
async fn a_passive_declare_counts_ready_messages_and_consumers() {
    let (_vhost, publisher, consumer) = setup().await;
    publisher.queue("jobs").await;
    publisher.publish_all("", "jobs", numbered(0..3)).await;
    consumer.prefetch(1).await;
    let mut jobs = consumer.consume("jobs").await;
    jobs.next().await;

    let queue = publisher.try_inspect("jobs").await.unwrap();
    assert_eq!((queue.message_count(), queue.consumer_count()), (2, 1));
}

#[tokio::test]
async fn an_unequal_redeclare_names_what_differs() {
    let (_vhost, first, second) = setup().await;
    let ttl = || table! { "x-message-ttl": 1_000 };
    first.try_queue("q", DURABLE, ttl()).await.unwrap();
    for (options, arguments, cause) in [
        (QueueDeclareOptions::default(), ttl(), "durable"),
        (DURABLE.auto_delete(), ttl(), "auto_delete"),
        (DURABLE, table! { "x-message-ttl": 2_000 }, "x-message-ttl"),
        (DURABLE, table! {}, "x-message-ttl"),
        (DURABLE, table! { "x-message-ttl": 1_000, "x-max-length": 1 }, "x-max-length"),
        (DURABLE, table! { "x-message-ttl": 1_000, "x-queue-type": "quorum" }, "x-queue-type"),
    ] {
        let text = format!("PRECONDITION_FAILED - inequivalent arg '{cause}' for queue 'q'");
        assert_refused(second.sibling().await.try_queue("q", options, arguments).await, 406, &text);
    }
}

#[tokio::test]
async fn a_redeclare_may_differ_in_integer_width_and_unknown_arguments() {
    let (_vhost, first, second) = setup().await;
    first.queue_with("q", table! { "x-max-length": 100, "x-team": "red" }).await;
    first.publish("", "q", "kept").await;
    for length in [AMQPValue::ShortShortInt(100), AMQPValue::ShortUInt(100), AMQPValue::LongInt(100)] {
        let mut arguments = FieldTable::default();
        arguments.insert("x-max-length".into(), length);
        second.queue_with("q", arguments).await;
    }
    assert_eq!(second.drain("q").await, ["kept"]);
}

#[tokio::test]
async fn classic_and_quorum_queues_take_tuning_arguments() {
    let (_vhost, publisher, consumer) = setup().await;
    for (name, arguments) in [
        ("classic", table! { "x-queue-type": "classic", "x-queue-mode": "lazy", "x-queue-version": 2 }),
        ("quorum", table! { "x-queue-type": "quorum", "x-dead-letter-strategy": "at-most-once" }),
    ] {
        consumer.try_queue(name, DURABLE, arguments).await.unwrap();
        publisher.publish("", name, "tea").await;
        assert_eq!(consumer.drain(name).await, ["tea"]);
    }
}

#[tokio::test]
async fn a_quorum_queue_has_the_features_of_a_classic_one() {
    let (_vhost, publisher, consumer) = setup().await;
    let arguments = table! { "x-queue-type": "quorum", "x-max-priority": 9, "x-queue-mode": "lazy" };
    consumer.try_queue("q", EXCLUSIVE, arguments).await.unwrap();
    publisher.publish_all("", "q", [1, 2].map(prioritised)).await;
    assert_eq!(consumer.drain("q").await, ["2", "1"]);
}

#[tokio::test]
async fn a_stream_is_refused_by_name() {
    let (_vhost, client, _) = setup().await;
    assert_refused(client.try_queue("q", DURABLE, table! { "x-queue-type": "stream" }).await, 406, "stream");
}

fn prioritised(priority: u8) -> Message {
    message(priority.to_string()).with(|properties| properties.with_priority(priority))
}

#[tokio::test]
async fn higher_priorities_go_first_up_to_the_maximum() {
    let (_vhost, publisher, consumer) = setup().await;
    publisher.queue_with("jobs", table! { "x-max-priority": 5 }).await;
    publisher.publish("", "jobs", "none").await;
    publisher.publish_all("", "jobs", [1, 5, 0, 200, 3].map(prioritised)).await;
    assert_eq!(consumer.drain("jobs").await, ["5", "200", "3", "1", "none", "0"]);
}

#[tokio::test]
async fn a_queue_without_priorities_ignores_them() {
    let (_vhost, publisher, consumer) = setup().await;
    publisher.queue("jobs").await;
    publisher.publish_all("", "jobs", [1, 9].map(prioritised)).await;
    assert_eq!(consumer.drain("jobs").await, ["1", "9"]);
}

#[tokio::test]
async fn an_exclusive_queue_is_locked_to_other_connections_but_takes_their_messages() {
    let (_vhost, owner, other) = setup().await;
    owner.try_queue("mine", EXCLUSIVE, table! {}).await.unwrap();

    let locked = "RESOURCE_LOCKED - cannot obtain exclusive access to locked queue 'mine'";
    assert_refused(other.sibling().await.try_inspect("mine").await, 405, locked);
    assert_refused(other.sibling().await.try_queue("mine", EXCLUSIVE, table! {}).await, 405, locked);
    assert_refused(other.sibling().await.try_bind("mine", "amq.direct", "", table! {}).await, 405, locked);
    assert_refused(
        other.sibling().await.try_consume("mine", Default::default(), table! {}).await,
        405,
        locked,
    );
    assert_refused(other.sibling().await.basic_get("mine".into(), Default::default()).await, 405, locked);
    assert_refused(other.sibling().await.queue_purge("mine".into(), Default::default()).await, 405, locked);
    assert_refused(other.sibling().await.queue_delete("mine".into(), Default::default()).await, 405, locked);

    other.publish("", "mine", "hello").await;
    assert_eq!(owner.sibling().await.drain("mine").await, ["hello"]);
}

#[tokio::test]
async fn an_exclusive_queue_outlives_its_channel_and_is_gone_when_close_is_answered() {
    let (_vhost, owner, other) = setup().await;
    owner.try_queue("mine", EXCLUSIVE, table! {}).await.unwrap();
    owner.close_channel().await;
    assert!(other.has_queue("mine").await);
    owner.disconnect().await;
    assert_refused(other.try_inspect("mine").await, 404, "mine");
}

#[tokio::test]
async fn an_exclusive_queue_goes_when_its_socket_does() {
    let vhost = Vhost::create().await;
    let mut raw = vhost.raw().await;
    let declare = method!(Queue queue::Declare { queue: "mine".into(), exclusive: true });
    expect!(Queue queue::DeclareOk, raw.call(declare).await);
    drop(raw);
    vhost.loses_queue("mine").await;
}

#[tokio::test]
async fn an_auto_delete_queue_goes_with_its_last_consumer() {
    let (vhost, first, second) = setup().await;
    first.try_queue("q", DURABLE.auto_delete(), table! {}).await.unwrap();
    assert!(first.get("q").await.is_none());
    let (one, _other) = (first.consume("q").await, second.consume("q").await);

    first.cancel(&one).await;
    assert!(vhost.has_queue("q").await);
    second.disconnect().await;
    vhost.loses_queue("q").await;
}

#[tokio::test]
async fn a_purge_spares_what_consumers_hold() {
    let (_vhost, publisher, consumer) = setup().await;
    publisher.queue("jobs").await;
    publisher.publish_all("", "jobs", numbered(0..4)).await;
    let held = consumer.get("jobs").await.unwrap();

    assert_eq!(publisher.purge("jobs").await, 3);

    held.requeue().await;
    assert_eq!(consumer.drain("jobs").await, ["0"]);
}

#[tokio::test]
async fn a_queue_declared_again_after_its_deletion_has_no_messages_and_no_bindings() {
    let (_vhost, publisher, consumer) = setup().await;
    publisher.bound_queue("q", "amq.fanout", "").await;
    publisher.publish_all("amq.fanout", "", numbered(0..3)).await;

    assert_eq!(consumer.delete_queue("q").await, 3);
    consumer.queue("q").await;

    publisher.publish("amq.fanout", "", "unbound").await;
    publisher.publish("", "q", "new").await;
    assert_eq!(consumer.drain("q").await, ["new"]);
}

#[tokio::test]
async fn a_conditional_delete_spares_a_queue_in_use_or_with_messages() {
    let (_vhost, admin, consumer) = setup().await;
    let if_unused = QueueDeleteOptions { if_unused: true, ..Default::default() };
    let if_empty = QueueDeleteOptions { if_empty: true, ..Default::default() };
    admin.queue("used").await;
    admin.queue("full").await;
    let _inbox = consumer.consume("used").await;
    consumer.publish("", "full", "tea").await;

    assert_refused(admin.sibling().await.queue_delete("used".into(), if_unused).await, 406, "in use");
    assert_refused(admin.sibling().await.queue_delete("full".into(), if_empty).await, 406, "not empty");
    assert_eq!(admin.queue_delete("used".into(), if_empty).await.unwrap(), 0);
    assert_eq!(admin.queue_delete("full".into(), if_unused).await.unwrap(), 1);
}

#[tokio::test]
async fn deleting_what_is_not_there_succeeds() {
    let (_vhost, client, _) = setup().await;
    client.delete_exchange("missing").await;
    client.unbind("missing", "amq.direct", "key").await;
    assert_eq!(client.delete_queue("missing").await, 0);
}

#[tokio::test]
async fn no_wait_methods_take_effect_in_order_and_get_no_answer() {
    let vhost = Vhost::create().await;
    let mut raw = vhost.raw().await;
    for request in [
        method!(Confirm confirm::Select { nowait: true }),
        method!(Exchange exchange::Declare { exchange: "e".into(), kind: "fanout".into(), nowait: true }),
        method!(Exchange exchange::Bind { destination: "e".into(), source: "amq.fanout".into(), nowait: true }),
        method!(Queue queue::Declare { queue: "q".into(), nowait: true }),
        method!(Queue queue::Declare { queue: "gone".into(), nowait: true }),
        method!(Queue queue::Delete { queue: "gone".into(), nowait: true }),
        method!(Queue queue::Bind { queue: "q".into(), exchange: "e".into(), nowait: true }),
        method!(Queue queue::Purge { queue: "q".into(), nowait: true }),
        method!(Basic basic::Consume { queue: "q".into(), consumer_tag: "c".into(), nowait: true }),
    ] {
        raw.send(1, request).await;
    }
    expect!(Basic basic::QosOk, raw.call(method!(Basic basic::Qos {})).await);

    vhost.client(0).await.publish("amq.fanout", "", "tea").await;
    assert_eq!(expect!(Basic basic::Deliver, raw.method().await).consumer_tag.as_str(), "c");
    assert!(!vhost.has_queue("gone").await);
}

#[tokio::test]
async fn a_redeclare_may_differ_in_its_consumer_timeout_and_if_exclusive_in_durability() {
    let (_vhost, client, _) = setup().await;
    client.try_queue("mine", EXCLUSIVE, table! { "x-consumer-timeout": 60_000 }).await.unwrap();
    client.publish("", "mine", "kept").await;
    let durable = lapin::options::QueueDeclareOptions { durable: true, ..EXCLUSIVE };
    assert_eq!(client.try_queue("mine", durable, table! {}).await.unwrap().message_count(), 1);
}
