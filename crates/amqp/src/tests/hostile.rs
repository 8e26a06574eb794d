use leveret_model::message::{MAX_BODY_BYTES, Properties};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use super::fixture::*;
use crate::channel::{Call, Completion, Outcome};
use crate::connection::Phase;
use crate::wire::method;

#[test]
fn a_message_past_the_limit_is_refused_once_its_body_has_gone_by() {
    let mut story = Story::new();
    story.feed(&publish_head(1, "key", Properties::NONE, MAX_BODY_BYTES + 1));
    story.feed(&body_frames(1, &vec![0; MAX_BODY_BYTES]));
    assert!(story.heard().is_empty());
    assert_eq!(story.protocol.channels.link.gauges.unfinished.bytes(), 0);

    story.feed(&body_frames(1, b"!"));
    story.drain();
    let refusal = "message size 16777217 is larger than configured max size 16777216";
    assert_eq!(story.heard(), [format!("channel 406 60/40 PRECONDITION_FAILED - {refusal}")]);
}

#[test]
fn a_message_far_past_the_limit_is_refused_at_its_header() {
    let mut story = Story::new();
    story.feed(&publish_head(1, "key", Properties::NONE, 1 << 30));
    story.drain();
    story.feed(&body_frames(1, b"the body keeps coming"));
    let refusal = "message size 1073741824 is larger than configured max size 16777216";
    assert_eq!(story.heard(), [format!("channel 406 60/40 PRECONDITION_FAILED - {refusal}")]);
}

#[test]
fn half_sent_messages_cost_what_has_arrived_and_have_a_bound() {
    let mut story = Story::new();
    for channel in 2..=10 {
        story.feed(&frame(channel, method!(channel::Open {})));
        story.feed(&publish_head(channel, "key", Properties::NONE, MAX_BODY_BYTES));
    }
    story.forget();
    assert!(story.protocol.channels.link.gauges.unfinished.bytes() < 1000);

    let most = vec![0; 15 << 20];
    (2..=10).for_each(|channel| story.feed(&body_frames(channel, &most)));
    story.drain();
    assert!(story.heard()[0].starts_with("channel 311 60/40 CONTENT_TOO_LARGE"));
}

fn answer_all(story: &mut Story, random: &mut StdRng) {
    while let Some((channel, call)) = story.calls.pop_front() {
        let outcome = match &call {
            Call::Publish { messages, .. } => Outcome::Published { accepted: messages.len(), error: None },
            Call::Drain => Outcome::Drained,
            _ if random.random_ratio(1, 20) => {
                story.complete(channel, Completion::Call(Err(no_exchange())));
                continue;
            }
            Call::Check(messages) => Outcome::Checked(messages.clone()),
            Call::Commit { .. } => Outcome::Committed(Vec::new()),
            Call::Consume { consumer, .. } => {
                story.deliver(*consumer, 0..5);
                Outcome::Consuming(*consumer)
            }
            Call::Cancel(consumer) => Outcome::Cancelled(*consumer),
            &Call::Get { getter, no_ack, .. } => {
                Outcome::Got { getter, no_ack, found: Some((delivery(0), 0)) }
            }
            Call::Topology(_) => Outcome::Reply(method!(queue::BindOk {})),
        };
        story.complete(channel, Completion::Call(Ok(outcome)));
        if let Call::Publish { batch, .. } = call {
            story.complete(channel, Completion::Stored(batch, Ok(Vec::new())));
        }
    }
}

#[test]
fn damaged_conversations_in_any_order_end_cleanly() {
    let methods = [
        consume("jobs", "", false),
        consume("jobs", "a", true),
        method!(basic::Cancel { consumer_tag: "a".into(), nowait: false }),
        method!(basic::Get { queue: "jobs".into(), no_ack: false }),
        method!(basic::Nack { delivery_tag: 0, multiple: true, requeue: true }),
        method!(basic::Qos { prefetch_count: 2, global: true }),
        method!(basic::Qos { prefetch_count: 3, global: false }),
        method!(basic::Recover { requeue: true }),
        method!(confirm::Select { nowait: false }),
        method!(queue::Bind { queue: "jobs".into(), ..Default::default() }),
        method!(tx::Select {}),
        method!(tx::Commit {}),
        method!(tx::Rollback {}),
    ];
    let reopen =
        [frame(1, method!(channel::Close { ..Default::default() })), frame(1, method!(channel::Open {}))];
    let mut steps = methods.map(|method| frame(1, method)).to_vec();
    steps.extend([publish("key", b"tea"), ack(1), ack(3), reopen.concat(), reopen.concat()]);

    for seed in 0..1000 {
        let mut random = StdRng::seed_from_u64(seed);
        let mut story = Story::new();
        for _ in 0..40 {
            let mut bytes = steps.choose(&mut random).unwrap().clone();
            if random.random_ratio(1, 25) {
                let position = random.random_range(0..bytes.len());
                bytes[position] = random.random();
            }
            bytes.chunks(random.random_range(1..100)).for_each(|read| story.feed(read));
            if random.random() {
                answer_all(&mut story, &mut random);
            }
        }
        story.protocol.end_input();
        answer_all(&mut story, &mut random);
        story.feed(&[]);
        assert_eq!(story.protocol.phase(), Phase::ClosingSession, "seed {seed}");
        assert_eq!(story.protocol.channels.link.gauges.unanswered.bytes(), 0, "seed {seed}");
    }
}
