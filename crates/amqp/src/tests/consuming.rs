use leveret_broker::{Event, QueueStatus};
use leveret_model::ids::{ConsumerId, RunId};

use super::fixture::*;
use crate::channel::{Call, Outcome};
use crate::wire::method;

const FIRST: ConsumerId = ConsumerId { run: RunId(1), number: 1 };

#[test]
fn early_deliveries_wait_for_consume_ok_and_count_as_written_once_they_are() {
    let mut story = Story::new();
    story.send(consume("jobs", "a", false));
    story.deliver(FIRST, 0..2);
    story.answer(Ok(Outcome::Consuming(FIRST)));
    assert_eq!(story.told(), NOTHING);
    assert_eq!(story.heard(), ["ConsumeOk", "Deliver a 1", "Deliver a 2"]);
    assert_eq!(story.told(), ["c1 written 1"]);
}

#[test]
fn the_acks_of_one_read_become_one_range_for_each_consumer() {
    let mut story = Story::new();
    let consumers = [story.consume("a").0, story.consume("b").0];
    for number in 0..3 {
        consumers.into_iter().for_each(|consumer| story.deliver(consumer, number..number + 1));
    }
    story.forget();
    story.feed(&(1..=6).flat_map(ack).collect::<Vec<_>>());
    assert_eq!(story.told(), ["c1 Ack [0..3]", "c2 Ack [0..3]"]);
}

#[test]
fn each_way_of_refusing_has_its_settlement() {
    let mut story = Story::new();
    story.consume("a");
    story.deliver(FIRST, 0..6);
    story.forget();
    story.send(method!(basic::Reject { delivery_tag: 2, requeue: true }));
    story.send(method!(basic::Nack { delivery_tag: 3, multiple: true, requeue: false }));
    story.send(method!(basic::Nack { delivery_tag: 4, multiple: false, requeue: true }));
    story.send(method!(basic::Recover { requeue: true }));
    assert_eq!(
        story.told(),
        ["c1 Fail [1..2]", "c1 Discard [0..1, 2..3]", "c1 Return [3..4]", "c1 Return [4..6]"]
    );
    assert_eq!(story.heard(), ["RecoverOk"]);
}

#[test]
fn a_repeated_ack_closes_the_channel_before_the_next_publish() {
    let mut story = Story::new();
    story.consume("a");
    story.deliver(FIRST, 0..1);
    story.forget();
    story.feed(&[ack(1), ack(1), publish("key", b"")].concat());
    story.drain();
    assert_eq!(story.heard(), ["channel 406 60/80 PRECONDITION_FAILED - unknown delivery tag 1"]);
    assert_eq!(story.told(), ["c1 Ack [0..1]", "c1 release"]);
    assert!(story.calls.is_empty());
}

#[test]
fn a_cancelled_consumer_is_released_with_its_last_ack() {
    let mut story = Story::new();
    story.consume("a");
    story.send(method!(basic::Cancel { consumer_tag: "a".into(), nowait: false }));
    story.deliver(FIRST, 0..1);
    story.answer(Ok(Outcome::Cancelled(FIRST)));
    assert_eq!(story.heard(), ["Deliver a 1", "CancelOk"]);
    assert_eq!(story.told(), ["c1 written 0"]);
    story.feed(&ack(1));
    assert_eq!(story.told(), ["c1 Ack [0..1]", "c1 release"]);
}

#[test]
fn the_loss_of_a_queue_is_announced_after_consume_ok() {
    let mut story = Story::new();
    story.send(consume("jobs", "a", false));
    story.event(Event::Cancelled(FIRST));
    story.answer(Ok(Outcome::Consuming(FIRST)));
    assert_eq!(story.heard(), ["ConsumeOk", "Cancel"]);
    assert_eq!(story.told(), ["c1 release"]);
}

#[test]
fn a_consumer_time_out_closes_its_channel() {
    let mut story = Story::new();
    story.consume("a");
    story.event(Event::TimedOut(FIRST));
    story.drain();
    assert!(
        story.heard()[0]
            .starts_with("channel 406 0/0 PRECONDITION_FAILED - delivery acknowledgement on channel 1")
    );
}

#[test]
fn an_empty_name_gets_from_the_last_declared_queue() {
    let mut story = Story::new();
    story.send(method!(queue::Declare { nowait: true, ..Default::default() }));
    story.answer(Ok(Outcome::Declared(QueueStatus { name: "amq.gen-1".into(), ready: 0, consumers: 0 })));
    story.send(method!(basic::Get { queue: "".into(), no_ack: true }));
    let call = story.answer(Ok(Outcome::Got { getter: FIRST, no_ack: true, found: Some((delivery(0), 4)) }));
    assert!(matches!(call, Call::Get { queue, getter: FIRST, .. } if queue == "amq.gen-1"));
    assert_eq!(story.heard(), ["GetOk 1, 4 left"]);
    assert_eq!(story.told(), ["c1 Ack [0..1]", "c1 written 0"]);
}

#[test]
fn gets_on_ever_new_queues_do_not_pile_up_getters() {
    let mut story = Story::new();
    for queue in 0..1000 {
        story.send(method!(basic::Get { queue: queue.to_string().into(), no_ack: false }));
        story.answer(Ok(Outcome::Got { getter: FIRST, no_ack: false, found: None }));
    }
    assert!(story.told().iter().filter(|line| line.ends_with("release")).count() >= 1000 - 64);
}
