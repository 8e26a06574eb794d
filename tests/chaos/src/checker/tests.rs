//! Each rule, shown failing on a history that is otherwise sound.

use super::*;
use crate::flow::{Id, Message};
use crate::history::{Census, Count, Delivery};

const NODES: usize = 2;
const SIZE: usize = 64;
const SECOND: Duration = Duration::from_secs(1);

#[derive(Default)]
struct Story {
    history: Vec<(Duration, Event)>,
    now: Duration,
    last_id: Id,
    /// What every node will say at the end.
    census: Census,
}

impl Story {
    fn record(&mut self, event: Event) {
        self.history.push((self.now, event));
    }

    fn send(&mut self, node: usize, flow: Flow) -> Id {
        self.last_id += 1;
        let wait = if flow.waits() { SECOND } else { Duration::ZERO };
        let message = Message { id: self.last_id, flow, size: SIZE, wait };
        self.record(Event::Published { node, connection: node as u64, message });
        self.last_id
    }

    fn publish(&mut self, flow: Flow) -> Id {
        let id = self.send(0, flow);
        self.record(Event::Confirmed(id));
        id
    }

    fn cancel(&mut self, id: Id, found: Option<bool>) {
        self.record(Event::CancelSent(id));
        found.into_iter().for_each(|found| self.record(Event::CancelAnswered { id, found }));
    }

    fn count(&mut self, queue: &str) -> &mut Count {
        self.census.queues.entry(queue.into()).or_default()
    }

    fn deliver(&mut self, id: Id, queue: &'static str, change: impl FnOnce(&mut Delivery)) {
        let mut delivery =
            Delivery { connection: 9, queue, id: Some(id), size: SIZE, redelivered: false, requeued: false };
        change(&mut delivery);
        self.record(Event::Delivered(delivery));
    }

    /// The message reaches the queue, and a consumer of it.
    fn arrive(&mut self, id: Id, queue: &'static str) {
        self.count(queue).arrived += 1;
        self.deliver(id, queue, |_| {});
    }

    /// The faults end, and after `pause` these nodes work again.
    fn recover(&mut self, nodes: usize, pause: Duration) {
        self.record(Event::Calm);
        self.now += pause;
        for node in 0..nodes {
            self.record(Event::Bound { node });
            for flow in Flow::STANDING {
                let id = self.send(node, flow);
                self.record(Event::Confirmed(id));
                self.now += if flow.waits() { SECOND } else { Duration::ZERO };
                flow.queues().iter().for_each(|queue| self.arrive(id, queue));
            }
        }
        (0..NODES).for_each(|node| self.record(Event::Counted { node, census: self.census.clone() }));
    }

    fn verdict(&self) -> Vec<Rule> {
        let rules: BTreeSet<_> = check(&self.history, NODES).into_iter().map(|(rule, _)| rule).collect();
        rules.into_iter().collect()
    }
}

fn broken_by(tell: impl FnOnce(&mut Story)) -> Vec<Rule> {
    let mut story = Story::default();
    tell(&mut story);
    story.recover(NODES, SECOND);
    story.verdict()
}

#[test]
fn an_unconfirmed_message_may_arrive_or_not() {
    let verdict = broken_by(|story| {
        story.send(0, Flow::Bulk);
        let id = story.send(0, Flow::Bulk);
        story.arrive(id, "bulk");
    });
    assert_eq!(verdict, []);
}

#[test]
fn a_confirmed_message_that_misses_one_of_its_queues_is_lost() {
    let verdict = broken_by(|story| {
        let id = story.publish(Flow::Fanout);
        story.arrive(id, "left");
    });
    assert_eq!(verdict, [Rule::Lost]);
}

#[test]
fn a_message_that_was_given_back_must_come_again() {
    let verdict = broken_by(|story| {
        let id = story.publish(Flow::Shared);
        story.deliver(id, "shared", |delivery| delivery.requeued = true);
    });
    assert_eq!(verdict, [Rule::Lost]);
}

#[test]
fn a_body_that_is_altered_cut_short_misrouted_or_never_sent_is_invented() {
    let changes: [fn(&mut Delivery); 4] = [
        |delivery| delivery.id = None,
        |delivery| delivery.size -= 1,
        |delivery| delivery.queue = "left",
        |delivery| delivery.id = Some(999),
    ];
    for change in changes {
        let verdict = broken_by(|story| {
            let id = story.send(0, Flow::Bulk);
            story.deliver(id, "bulk", change);
        });
        assert!(verdict.contains(&Rule::Invented), "{verdict:?}");
    }
}

#[test]
fn a_repeat_must_be_flagged() {
    for (redelivered, expected) in [(true, &[][..]), (false, &[Rule::Repeated])] {
        let verdict = broken_by(|story| {
            let id = story.publish(Flow::Bulk);
            story.arrive(id, "bulk");
            story.deliver(id, "bulk", |delivery| delivery.redelivered = redelivered);
        });
        assert_eq!(verdict, expected);
    }
}

#[test]
fn a_second_copy_cannot_hide_behind_the_flag() {
    let verdict = broken_by(|story| {
        let id = story.publish(Flow::Rejected);
        story.arrive(id, "jobs");
        story.arrive(id, "dead");
        story.count("dead").arrived += 1;
        story.deliver(id, "dead", |delivery| delivery.redelivered = true);
    });
    assert_eq!(verdict, [Rule::Miscounted]);
}

#[test]
fn a_microsecond_before_its_time_is_early() {
    for (early, expected) in [(0, &[][..]), (1, &[Rule::Early])] {
        let verdict = broken_by(|story| {
            let id = story.publish(Flow::Delayed);
            story.now += SECOND - Duration::from_micros(early);
            story.arrive(id, "due");
        });
        assert_eq!(verdict, expected);
    }
}

#[test]
fn the_answer_to_a_cancel_says_whether_the_message_comes() {
    let cases = [
        (Some(true), false, &[][..]),
        (Some(true), true, &[Rule::FiredAfterCancel]),
        (Some(false), true, &[]),
        (Some(false), false, &[Rule::Lost]),
        (None, true, &[]),
        (None, false, &[]),
    ];
    for (found, fires, expected) in cases {
        let verdict = broken_by(|story| {
            let id = story.publish(Flow::Cancellable);
            story.cancel(id, found);
            story.now += SECOND;
            if fires {
                story.arrive(id, "due");
            }
        });
        assert_eq!(verdict, expected, "found: {found:?}, fires: {fires}");
    }
}

#[test]
fn order_holds_within_a_channel_and_not_between_two() {
    for (second_node, expected) in [(0, &[Rule::OutOfOrder][..]), (1, &[])] {
        let verdict = broken_by(|story| {
            let [first, second] = [0, second_node].map(|node| story.send(node, Flow::Ordered(0)));
            story.arrive(second, "ordered-0");
            story.arrive(first, "ordered-0");
        });
        assert_eq!(verdict, expected);
    }
}

#[test]
fn a_nack_a_crash_or_differing_hashes_fail_the_run_but_a_lost_connection_does_not() {
    let (node, words) = (0, String::new);
    assert_eq!(broken_by(|story| story.record(Event::Refused { node, words: words() })), [Rule::Refused]);
    assert_eq!(broken_by(|story| story.record(Event::Crashed { node, words: words() })), [Rule::Crashed]);
    assert_eq!(broken_by(|story| story.record(Event::Diverged { node, words: words() })), [Rule::Diverged]);
    assert_eq!(broken_by(|story| story.record(Event::Disconnected { node, words: words() })), []);
}

#[test]
fn nodes_with_different_definitions_have_diverged() {
    let mut story = Story::default();
    story.recover(NODES, SECOND);
    story.record(Event::Counted { node: 1, census: Census { definitions: 7, ..story.census.clone() } });
    assert_eq!(story.verdict(), [Rule::Diverged]);
}

#[test]
fn a_node_that_recovers_late_or_never_has_stalled() {
    for (nodes, pause) in [(NODES, RECOVERY + SECOND), (NODES - 1, SECOND)] {
        let mut story = Story::default();
        story.recover(nodes, pause);
        assert_eq!(story.verdict(), [Rule::Stalled]);
    }
}

#[test]
fn a_message_that_stays_in_the_broker_has_stalled() {
    assert_eq!(broken_by(|story| *story.count("shared") = Count { arrived: 1, left: 1 }), [Rule::Stalled]);
    assert_eq!(broken_by(|story| story.census.scheduled = 1), [Rule::Stalled]);
}
