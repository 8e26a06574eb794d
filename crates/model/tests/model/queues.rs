//! One queue and its consumers.

use leveret_model::catalog::PolicyKind;
use leveret_model::message::Message;
use leveret_model::queue::Settlement::{Ack, Fail, Return};
use leveret_model::queue::{QueueCommand, Subscription};
use leveret_model::shard::{Command, ConsumerEvent, Effects, Outcome};
use leveret_model::time::Millis;

use crate::cluster::{CREDIT_BYTES, Cluster, Consumer};
use crate::messages::{Handy, table, texts, to};

fn jobs<const N: usize>(bodies: [&str; N]) -> [Message; N] {
    bodies.map(|body| to("jobs", body))
}

/// More than one entry may handle on its own account.
fn backlog() -> Vec<Message> {
    (0..40).map(|number| to("jobs", &format!("{number} {}", " ".repeat(100_000)))).collect()
}

fn hold_the_backlog(cluster: &mut Cluster) -> Consumer {
    let getter = cluster.new_consumer("jobs");
    while cluster.tell(getter.queue, QueueCommand::Get(getter.id)) != Some(Outcome::Empty) {}
    getter
}

#[test]
fn a_ttl_of_zero_reaches_only_a_waiting_consumer() {
    let mut cluster = Cluster::new();
    cluster.declare("jobs", table!("x-message-ttl" => 0));
    cluster.publish(to("jobs", "too soon"));
    let worker = cluster.consume("jobs", 1);
    cluster.enqueue("jobs", jobs(["in time", "no room"]));
    cluster.settle(worker, Ack, 0);
    assert_eq!(texts(&cluster.received(worker)), ["in time"]);
    assert_eq!(cluster.report("jobs").ready, 0);
}

#[test]
fn a_requeue_keeps_the_deadline_and_the_position() {
    let mut cluster = Cluster::new();
    cluster.declare("jobs", table!());
    cluster.enqueue("jobs", [to("jobs", "first").expiring(100), to("jobs", "second")]);
    cluster.advance(60);
    cluster.get("jobs", Return);
    cluster.advance(39);
    assert_eq!(texts(&cluster.ready("jobs")), ["first", "second"]);
    cluster.advance(1);
    assert_eq!(texts(&cluster.ready("jobs")), ["second"]);
}

#[test]
fn higher_priorities_go_first_up_to_the_maximum() {
    let mut cluster = Cluster::new();
    cluster.declare("jobs", table!("x-max-priority" => 5));
    cluster.enqueue("jobs", [0, 5, 2, 9].map(|level| to("jobs", &level.to_string()).with_priority(level)));
    let worker = cluster.consume("jobs", 0);
    assert_eq!(texts(&cluster.received(worker)), ["5", "9", "2", "0"]);
}

#[test]
fn consumers_take_turns_once_those_of_higher_priority_are_full() {
    let mut cluster = Cluster::new();
    cluster.declare("jobs", table!());
    let (one, other) = (cluster.consume("jobs", 0), cluster.consume("jobs", 0));
    let first =
        cluster.subscribe("jobs", Subscription { prefetch: 2, priority: 1, ..Subscription::default() });
    cluster.enqueue("jobs", jobs(["a", "b", "c", "d", "e"]));
    for (consumer, bodies) in [(first, &["a", "b"][..]), (one, &["c", "e"]), (other, &["d"])] {
        assert_eq!(texts(&cluster.received(consumer)), bodies);
    }
}

#[test]
fn the_next_consumer_becomes_the_single_active_one_when_the_first_leaves() {
    let mut cluster = Cluster::new();
    cluster.declare("jobs", table!("x-single-active-consumer" => true));
    let (active, spare) = (cluster.consume("jobs", 1), cluster.consume("jobs", 0));
    cluster.enqueue("jobs", jobs(["a", "b"]));
    assert_eq!(cluster.events(spare), []);
    cluster.release(active, 1);
    let seen: Vec<_> =
        cluster.deliveries(spare).iter().map(|d| (d.message.text().to_owned(), d.redelivered)).collect();
    assert_eq!(seen, [("a".into(), true), ("b".into(), false)]);
}

#[test]
fn credit_bounds_what_is_on_its_way_and_a_snapshot_repeats_only_that() {
    let mut cluster = Cluster::new();
    cluster.declare("jobs", table!());
    let worker = cluster.consume("jobs", 0);
    let body = " ".repeat(CREDIT_BYTES as usize / 20);
    cluster.enqueue("jobs", (0..30).map(|_| to("jobs", &body)));
    let written = cluster.deliveries(worker);
    let [.., before_last, last] = &written[..] else { panic!("too few deliveries") };
    assert!(before_last.mark.bytes < CREDIT_BYTES && last.mark.bytes >= CREDIT_BYTES);

    cluster.tell(
        worker.queue,
        QueueCommand::Written { consumer: worker.id, mark: last.mark, credit: CREDIT_BYTES },
    );
    let skipped: Vec<_> = cluster.events(worker).into_iter().map(|event| (worker.id, event)).collect();
    assert_eq!(written.len() + skipped.len(), 30);
    let replicas = &mut cluster.shards[usize::from(worker.queue.shard.0)];
    replicas.checkpoint(0);
    replicas.restart();
    let mut effects = Effects::for_run(Some(cluster.run));
    replicas.shard().redeliver(worker.queue.id, &mut effects);
    assert!(effects.events == [(worker.queue.id, skipped)]);
}

#[test]
fn a_backlog_comes_back_from_a_lost_consumer_in_steps_and_in_order() {
    let mut cluster = Cluster::new();
    cluster.declare("jobs", table!());
    cluster.enqueue("jobs", backlog());
    hold_the_backlog(&mut cluster);
    cluster.restart_node();
    assert!(cluster.report("jobs").unacknowledged > 0);
    assert!(cluster.ready("jobs") == backlog());
}

#[test]
fn a_get_is_not_served_to_a_getter_whose_messages_are_still_going_back() {
    let mut cluster = Cluster::new();
    cluster.declare("jobs", table!());
    cluster.enqueue("jobs", backlog());
    let getter = hold_the_backlog(&mut cluster);
    cluster.release(getter, 40);
    assert_eq!(cluster.tell(getter.queue, QueueCommand::Get(getter.id)), Some(Outcome::Busy));
    assert!(cluster.ready("jobs") == backlog());
}

#[test]
fn a_consumer_that_holds_a_message_too_long_is_ended() {
    let mut cluster = Cluster::new();
    cluster.declare("jobs", table!("x-consumer-timeout" => 100));
    let worker = cluster.consume("jobs", 0);
    cluster.publish(to("jobs", "slow"));
    cluster.advance(99);
    assert_eq!(texts(&cluster.received(worker)), ["slow"]);
    cluster.advance(1);
    assert_eq!(cluster.events(worker), [ConsumerEvent::TimedOut]);
    assert_eq!(texts(&cluster.ready("jobs")), ["slow"]);
}

#[test]
fn use_renews_a_queue_that_expires() {
    let mut cluster = Cluster::new();
    cluster.declare("jobs", table!("x-expires" => 100));
    let worker = cluster.consume("jobs", 0);
    cluster.advance(500);
    cluster.release(worker, 0);
    cluster.advance(99);
    cluster.get("jobs", Ack);
    cluster.advance(99);
    cluster.tell(worker.queue, QueueCommand::Touch);
    cluster.advance(99);
    assert!(cluster.vhost().queues.contains_key("jobs"));
    cluster.advance(1);
    assert!(cluster.vhost().queues.is_empty());
}

#[test]
fn purging_and_deleting_give_back_the_storage() {
    for command in [QueueCommand::Purge, QueueCommand::Delete { if_unused: false, if_empty: false }] {
        let mut cluster = Cluster::new();
        cluster.declare("jobs", table!());
        cluster.enqueue("jobs", (0..3000).map(|number| to("jobs", "job").expiring(9000 - number % 7)));
        cluster.shards.iter_mut().for_each(|replicas| replicas.checkpoint(10_000));
        assert_eq!(cluster.tell(cluster.address("jobs"), command), Some(Outcome::Removed(3000)));
        cluster.shards.iter_mut().for_each(|replicas| replicas.assert_only_records_stored());
    }
}

#[test]
fn each_overflow_mode_gives_up_its_own_end_of_the_queue() {
    for (mode, kept, dead, outcome) in [
        ("drop-head", ["b", "c"], &["a"][..], None),
        ("reject-publish", ["a", "b"], &[], Some(Outcome::Refused(vec![2]))),
        ("reject-publish-dlx", ["a", "b"], &["c"], Some(Outcome::Refused(vec![2]))),
    ] {
        for limit in ["x-max-length", "x-max-length-bytes"] {
            let mut cluster = Cluster::new();
            cluster.declare("dead", table!());
            cluster.declare_dying_into("jobs", "dead", table!("x-overflow" => mode).with(limit, 2));
            let queue = cluster.address("jobs");
            let messages = jobs(["a", "b", "c"]).into_iter().collect();
            assert_eq!(
                cluster.ask(queue.shard, Command::Enqueue { queues: vec![queue.id].into(), messages }),
                outcome
            );
            assert_eq!(texts(&cluster.ready("jobs")), kept);
            assert_eq!(texts(&cluster.ready("dead")), dead);
        }
    }
}

#[test]
fn a_policy_shortens_a_queue_that_is_already_long() {
    let mut cluster = Cluster::new();
    cluster.declare("jobs", table!());
    cluster.enqueue("jobs", backlog());
    cluster.set_policy(PolicyKind::User, "jobs", 0, table!("max-length" => 2));
    assert!(cluster.ready("jobs") == backlog()[38..]);
}

/// How many milliseconds the first message waits after each of `attempts` rejects.
fn waits(cluster: &mut Cluster, attempts: u64) -> Vec<u64> {
    let worker = cluster.consume("jobs", 1);
    let wait = |attempt| {
        assert_eq!(cluster.received(worker).len(), 1);
        cluster.settle(worker, Fail, attempt);
        (0..1000)
            .take_while(|_| {
                cluster.report("jobs").delayed > 0 && {
                    cluster.advance(1);
                    true
                }
            })
            .count() as u64
    };
    (0..attempts).map(wait).collect()
}

#[test]
fn a_retry_waits_longer_each_time_up_to_the_maximum() {
    let retry =
        table!("x-delayed-retry-type" => "all", "x-delayed-retry-min" => 10, "x-delayed-retry-max" => 45);
    let doubling = retry.clone().with("x-delayed-retry-multiplier", 2);
    for (arguments, expected) in [(retry, [10, 20, 30, 40, 45]), (doubling, [10, 20, 40, 45, 45])] {
        let mut cluster = Cluster::new();
        cluster.declare("jobs", arguments);
        cluster.publish(to("jobs", "flaky"));
        assert_eq!(waits(&mut cluster, 5), expected);
    }
}

#[test]
fn jitter_only_shortens_a_retry() {
    let mut cluster = Cluster::new();
    let retry =
        table!("x-delayed-retry-type" => "all", "x-delayed-retry-min" => 50, "x-delayed-retry-max" => 50);
    cluster.declare("jobs", retry.with("x-delayed-retry-jitter", 1));
    cluster.publish(to("jobs", "flaky"));
    let waits = waits(&mut cluster, 20);
    assert!(waits.iter().all(|wait| *wait <= 50));
    assert!(waits.iter().any(|wait| *wait < 25) && waits.iter().any(|wait| *wait > 25));
}

#[test]
fn a_retry_of_zero_stays_zero_however_often_it_is_multiplied() {
    let mut cluster = Cluster::new();
    let retry = table!("x-delayed-retry-type" => "all", "x-delayed-retry-min" => 0);
    cluster.declare("jobs", retry.with("x-delayed-retry-multiplier", 1000));
    cluster.publish(to("jobs", "flaky"));
    assert_eq!(waits(&mut cluster, 110), [0; 110]);
}

#[test]
fn a_retry_type_tells_rejects_from_nacks() {
    for (kind, after_reject, after_nack) in [("failed", 1, 0), ("returned", 0, 1), ("disabled", 0, 0)] {
        for (how, delayed) in [(Fail, after_reject), (Return, after_nack)] {
            let mut cluster = Cluster::new();
            cluster.declare("jobs", table!("x-delayed-retry-type" => kind));
            cluster.publish(to("jobs", "flaky"));
            cluster.get("jobs", how);
            assert_eq!(cluster.report("jobs").delayed, delayed);
        }
    }
}

#[test]
fn a_repeat_is_confirmed_and_dropped_until_the_queue_forgets() {
    let mut cluster = Cluster::new();
    cluster.declare("jobs", table!("x-message-deduplication" => true, "x-cache-ttl" => 100));
    let job = |body| to("jobs", body).with_headers(table!("x-deduplication-header" => "order 7"));
    cluster.publish(job("first"));
    cluster.get("jobs", Ack);
    cluster.advance(99);
    assert!(cluster.publish(job("repeat")));
    cluster.advance(1);
    cluster.publish(job("anew"));
    assert_eq!(cluster.get("jobs", Ack).unwrap().text(), "anew");
    cluster.now = cluster.now.after(Millis(2000));
    cluster.run_until_quiet();
    cluster.shards.iter_mut().for_each(|replicas| replicas.assert_only_records_stored());
}

#[test]
fn a_refused_publish_is_not_a_repeat_when_it_is_sent_again() {
    let mut cluster = Cluster::new();
    let full = table!("x-max-length" => 1, "x-overflow" => "reject-publish");
    cluster.declare("jobs", full.with("x-message-deduplication", true));
    let job = to("jobs", "second").with_headers(table!("x-deduplication-header" => 7));
    assert!(cluster.publish(to("jobs", "first")) && !cluster.publish(job.clone()));
    cluster.get("jobs", Ack);
    cluster.publish(job);
    assert_eq!(texts(&cluster.ready("jobs")), ["second"]);
}
