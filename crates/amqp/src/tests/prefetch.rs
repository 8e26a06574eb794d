use super::fixture::*;
use crate::channel::{Completion, Outcome};
use crate::wire::method;

fn qos(story: &mut Story, prefetch_count: u16, global: bool) {
    story.send(method!(basic::Qos { prefetch_count, global }));
}

fn let_grace_pass(story: &mut Story) {
    for channel in std::mem::take(&mut story.protocol.channels.link.graces) {
        story.complete(channel, Completion::PrefetchGrace);
    }
}

#[test]
fn successive_consumers_keep_their_own_limits() {
    let mut story = Story::new();
    qos(&mut story, 1, false);
    assert_eq!(story.consume("a").1, 1);
    qos(&mut story, 5, false);
    assert_eq!(story.consume("b").1, 5);
    let_grace_pass(&mut story);
    assert_eq!(story.told(), NOTHING);

    qos(&mut story, 6, false);
    let_grace_pass(&mut story);
    assert_eq!(story.told(), ["c2 prefetch 6"]);
}

#[test]
fn a_running_consumer_follows_raises_and_comes_down_to_where_it_began() {
    let mut story = Story::new();
    qos(&mut story, 4, false);
    story.consume("celery");
    qos(&mut story, 8, false);
    assert_eq!(story.told(), NOTHING);
    let_grace_pass(&mut story);
    qos(&mut story, 12, false);
    qos(&mut story, 1, false);
    assert_eq!(story.told(), ["c1 prefetch 8", "c1 prefetch 12", "c1 prefetch 4"]);
}

#[test]
fn consumers_take_turns_under_a_global_limit_and_give_back_what_was_never_seen() {
    let mut story = Story::new();
    qos(&mut story, 1, true);
    let (first, prefetch) = story.consume("a");
    let (second, _) = story.consume("b");
    assert_eq!(prefetch, 1);
    story.deliver(first, 0..1);
    story.deliver(second, 0..1);
    assert_eq!(story.heard(), ["Deliver a 1"]);
    story.feed(&ack(1));
    story.deliver(first, 1..2);
    assert_eq!(story.heard(), ["Deliver b 2"]);

    story.forget();
    story.send(method!(basic::Cancel { consumer_tag: "a".into(), nowait: true }));
    story.answer(Ok(Outcome::Cancelled(first)));
    assert_eq!(story.told(), ["c1 Unseen [1..2]", "c1 release"]);
    assert_eq!(story.heard(), NOTHING);
}
