use leveret_broker::Verdict::{Refused, Unroutable};
use leveret_model::error::Error;
use leveret_model::message::{Message, Properties, Property};

use super::fixture::*;
use crate::channel::{Call, Completion, Outcome};
use crate::wire::method;

fn confirming() -> Story {
    let mut story = Story::new();
    story.send(method!(confirm::Select { nowait: true }));
    story
}

#[test]
fn messages_are_the_same_however_the_reads_fall() {
    let bodies = [vec![], b"tea".to_vec(), vec![7; 250_000]];
    let bytes = bodies.iter().flat_map(|body| publish("key", body)).collect::<Vec<_>>();
    for size in [1, 7, 50, 4096, bytes.len()] {
        let mut story = Story::new();
        bytes.chunks(size).for_each(|read| story.feed(read));
        let mut messages = Vec::new();
        while !story.calls.is_empty() {
            messages.extend(story.accept());
        }
        assert!(
            messages == bodies.each_ref().map(|body| Message::new(b"", b"key", Properties::NONE, body)),
            "{size}"
        );
    }
}

#[test]
fn one_read_gives_one_publish_and_one_confirm() {
    let mut story = confirming();
    story.feed(&publish("key", b"tea").repeat(100));
    assert_eq!(story.accept().len(), 100);
    assert_eq!(story.heard(), NOTHING);
    story.store(0, &[]);
    assert_eq!(story.heard(), ["Ack through 100"]);
}

#[test]
fn confirms_keep_their_order_and_follow_returns() {
    let mut story = confirming();
    story.feed(&publish("first", b""));
    story.accept();
    story.feed(&["lost", "full", "full", "fine"].map(|key| publish(key, b"")).concat());
    story.accept();
    story.store(1, &[(0, Unroutable), (1, Refused), (2, Refused)]);
    assert_eq!(story.heard(), NOTHING);
    story.store(0, &[]);
    assert_eq!(story.heard(), ["Return 312 lost", "Ack through 2", "Nack through 4", "Ack 5"]);
}

#[test]
fn a_reply_does_not_overtake_a_return() {
    let mut story = Story::new();
    story.feed(&[publish("lost", b""), frame(1, method!(channel::Flow { active: true }))].concat());
    story.accept();
    story.store(0, &[(0, Unroutable)]);
    assert_eq!(story.heard(), ["Return 312 lost", "FlowOk"]);
}

#[test]
fn a_bad_publish_confirms_what_came_before_and_undoes_the_acks_after_it() {
    let mut story = confirming();
    let (consumer, _) = story.consume("a");
    story.deliver(consumer, 0..3);
    story.forget();
    story.feed(&[ack(1), publish("fine", b""), ack(2), publish("bad", b""), ack(3)].concat());
    story.answer(Ok(Outcome::Published { accepted: 1, error: Some(no_exchange()) }));
    assert_eq!(story.told(), ["c1 Ack [0..1]", "c1 Ack [1..2]", "c1 release"]);
    story.store(0, &[]);
    story.drain();
    assert_eq!(story.heard(), ["Ack 1", "channel 404 60/40 NOT_FOUND - no exchange 'x' in vhost '/'"]);
}

#[test]
fn a_publish_of_unknown_fate_gets_neither_ack_nor_nack() {
    let mut story = confirming();
    story.feed(&publish("key", b""));
    story.accept();
    story.complete(1, Completion::Stored(0, Err(Error::Unavailable)));
    assert_eq!(story.heard(), [format!("connection 320 0/0 CONNECTION_FORCED - {}", Error::Unavailable)]);
}

#[test]
fn a_refusal_that_comes_late_nacks_its_batch_and_closes_the_channel() {
    let mut story = confirming();
    story.feed(&publish("key", b"").repeat(2));
    story.accept();
    story.complete(1, Completion::Stored(0, Err(no_exchange())));
    story.drain();
    assert_eq!(
        story.heard(),
        ["Nack through 2", "channel 404 60/40 NOT_FOUND - no exchange 'x' in vhost '/'"]
    );
}

#[test]
fn reading_pauses_until_publishes_are_stored() {
    let mut story = Story::new();
    story.feed(&publish("key", &vec![0; 5 << 20]));
    story.accept();
    assert!(!story.protocol.wants_input());
    story.store(0, &[]);
    assert!(story.protocol.wants_input());
}

#[test]
fn reading_pauses_while_returns_pile_up() {
    let mut story = Story::new();
    for batch in 0..3 {
        assert!(story.protocol.wants_input());
        story.feed(&publish("lost", &vec![0; 11 << 20]));
        story.accept();
        story.store(batch, &[(0, Unroutable)]);
    }
    assert!(!story.protocol.wants_input());
    assert_eq!(story.heard(), ["Return 312 lost"; 3]);
    assert!(story.protocol.wants_input());
}

#[test]
fn a_slow_call_holds_up_only_its_own_channel() {
    let mut story = Story::new();
    story.send(method!(queue::Declare { ..Default::default() }));
    story.feed(&[publish("key", b""), frame(2, method!(channel::Open {}))].concat());
    assert_eq!(story.heard(), ["OpenOk"]);
    assert_eq!(story.calls.len(), 1);
}

#[test]
fn direct_reply_to_needs_its_consumer_and_gets_its_address() {
    let properties = Properties::NONE.with(&[(Property::ReplyTo, Some(b"amq.rabbitmq.reply-to"))]);
    let request = publish_head(1, "rpc", Properties(&properties), 0);
    let mut story = Story::new();
    story.send(consume("amq.rabbitmq.reply-to", "replies", true));
    story.feed(&request);
    assert_eq!(story.accept()[0].properties().get(Property::ReplyTo), Some(&b"amq.rabbitmq.reply-to.1"[..]));
    story.store(0, &[]);

    story.send(method!(basic::Cancel { consumer_tag: "replies".into(), nowait: false }));
    story.feed(&request);
    story.drain();
    let refusal = "channel 406 60/40 PRECONDITION_FAILED - fast reply consumer does not exist";
    assert_eq!(story.heard(), ["ConsumeOk", "CancelOk", refusal]);
    assert_eq!(story.told(), ["c1 release"]);
}

fn publish_in_transaction(story: &mut Story, body: &[u8]) {
    story.feed(&publish("key", body));
    let Some((_, Call::Check(messages))) = story.calls.front() else { panic!("no check is waiting") };
    story.answer(Ok(Outcome::Checked(messages.clone())));
}

#[test]
fn a_transaction_commits_only_what_followed_its_rollback() {
    let mut story = Story::new();
    let (consumer, _) = story.consume("a");
    story.deliver(consumer, 0..2);
    story.send(method!(tx::Select {}));
    story.forget();
    for body in [&b"undone"[..], b"kept"] {
        story.send(method!(tx::Rollback {}));
        story.feed(&ack(2));
        publish_in_transaction(&mut story, body);
    }
    story.send(method!(tx::Commit {}));
    let Call::Commit { messages, settles } = story.answer(Ok(Outcome::Committed(vec![(0, Unroutable)])))
    else {
        panic!("not a commit")
    };
    assert_eq!(messages, [Message::new(b"", b"key", Properties::NONE, b"kept")]);
    assert_eq!(format!("{:?}", settles.iter().map(|settle| &settle.numbers).collect::<Vec<_>>()), "[[1..2]]");
    assert_eq!(story.told(), NOTHING);
    assert_eq!(story.heard(), ["RollbackOk", "RollbackOk", "Return 312 key", "CommitOk"]);
}

#[test]
fn an_endless_transaction_is_refused() {
    let mut story = Story::new();
    story.send(method!(tx::Select {}));
    (0..4).for_each(|_| publish_in_transaction(&mut story, &vec![0; 16 << 20]));
    story.drain();
    assert!(story.heard()[1].ends_with("transactions of this connection are larger than 67108864 bytes"));
    assert_eq!(story.protocol.channels.link.gauges.uncommitted.bytes(), 0);
}
