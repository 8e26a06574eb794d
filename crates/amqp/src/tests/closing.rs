use leveret_model::error::Error;
use leveret_model::message::Properties;

use super::fixture::*;
use crate::channel::Outcome;
use crate::connection::Phase;
use crate::wire::method;

fn close_connection() -> Vec<u8> {
    frame(0, method!(connection::Close { ..Default::default() }))
}

fn closed_by_us() -> Story {
    let mut story = Story::new();
    story.send(method!(tx::Commit {}));
    story.drain();
    assert_eq!(story.heard(), ["channel 406 90/20 PRECONDITION_FAILED - channel is not transactional"]);
    story
}

#[test]
fn a_closing_channel_discards_everything_until_close_ok() {
    let mut story = closed_by_us();
    story.feed(&[publish("key", b"tea"), ack(9), publish_head(1, "cut short", Properties::NONE, 9)].concat());
    story.feed(&[frame(1, method!(channel::CloseOk {})), frame(1, method!(channel::Open {}))].concat());
    assert_eq!(story.heard(), ["OpenOk"]);
    assert!(story.calls.is_empty());
}

#[test]
fn crossed_closes_free_the_channel_with_or_without_the_clients_close_ok() {
    for close_ok in [frame(1, method!(channel::CloseOk {})), Vec::new()] {
        let mut story = closed_by_us();
        story.send(method!(channel::Close { ..Default::default() }));
        story.feed(&close_ok);
        story.send(method!(channel::Open {}));
        assert_eq!(story.heard(), ["CloseOk", "OpenOk"]);
    }
}

#[test]
fn closing_a_channel_counts_what_is_in_the_output_as_sent() {
    let mut story = Story::new();
    let (consumer, _) = story.consume("a");
    story.deliver(consumer, 0..2);
    story.send(method!(channel::Close { ..Default::default() }));
    assert_eq!(story.told(), ["c1 written 1", "c1 release"]);
    story.drain();
    assert_eq!(story.heard(), ["Deliver a 1", "Deliver a 2", "CloseOk"]);
    assert_eq!(story.told(), NOTHING);
}

#[test]
fn connection_close_ok_waits_for_earlier_publishes_and_the_session() {
    let mut story = Story::new();
    story.feed(&[publish("before", b""), close_connection(), publish("after", b"")].concat());
    assert_eq!(story.accept().len(), 1);
    assert_eq!(story.protocol.phase(), Phase::Draining);
    story.store(0, &[]);
    assert_eq!((story.protocol.phase(), story.heard()), (Phase::ClosingSession, vec![]));
    story.protocol.session_closed();
    assert_eq!(story.heard(), ["CloseOk"]);
}

#[test]
fn a_close_that_could_not_drain_is_not_answered_as_a_clean_one() {
    let mut story = Story::new();
    story.feed(&[publish("key", b""), close_connection()].concat());
    story.answer(Ok(Outcome::Published { accepted: 0, error: Some(Error::Unavailable) }));
    story.protocol.session_closed();
    assert!(story.heard()[0].starts_with("connection 320"));
}

#[test]
fn a_stopping_node_confirms_what_it_has_and_takes_what_was_on_its_way() {
    let mut story = Story::new();
    story.send(method!(confirm::Select { nowait: true }));
    story.feed(&publish("received", b""));
    story.protocol.shut_down();
    story.accept();
    story.store(0, &[]);
    let close =
        "connection 320 0/0 CONNECTION_FORCED - broker forced connection closure with reason 'shutdown'";
    assert_eq!(story.heard(), ["Ack 1", close]);

    story.feed(&[publish("on its way", b""), frame(0, method!(connection::CloseOk {}))].concat());
    assert_eq!(story.accept()[0].routing_key(), b"on its way");
    story.store(1, &[]);
    assert_eq!((story.protocol.phase(), story.heard()), (Phase::ClosingSession, vec![]));
}

#[test]
fn mistakes_that_close_the_connection_name_their_cause() {
    let immediate = method!(basic::Publish { immediate: true, ..Default::default() });
    let cases = [
        (frame(1, immediate), "540 60/40 NOT_IMPLEMENTED - immediate=true"),
        (frame(1, method!(channel::Flow { active: false })), "540 20/20 NOT_IMPLEMENTED - active=false"),
        (frame(1, method!(basic::Recover { requeue: false })), "540 60/110 NOT_IMPLEMENTED - requeue=false"),
        (frame(1, method!(channel::Open {})), "504 20/10 CHANNEL_ERROR - second 'channel.open' seen"),
        (frame(2, method!(tx::Select {})), "504 90/10 CHANNEL_ERROR - expected 'channel.open'"),
        (frame(1, method!(queue::BindOk {})), "503 50/21 COMMAND_INVALID - unexpected method 21 of class 50"),
        (body_frames(1, b"stray"), "505 60/40 UNEXPECTED_FRAME - expected method frame"),
        (
            [publish_head(1, "", Properties::NONE, 1), body_frames(1, b"long")].concat(),
            "501 60/40 FRAME_ERROR",
        ),
        (publish_head(1, "", Properties(b"\x80\0"), 0), "502 60/40 SYNTAX_ERROR - a length runs past"),
    ];
    for (mistake, expected) in cases {
        let mut story = Story::new();
        story.feed(&mistake);
        story.feed(&publish("after", b""));
        let heard = story.heard();
        assert!(heard.len() == 1 && heard[0].starts_with(&format!("connection {expected}")), "{heard:?}");
        assert!(story.calls.is_empty());
    }
}
