//! Where a message goes when it dies, and what it says of that.

use leveret_model::catalog::{PARKED_QUEUE, PolicyKind};
use leveret_model::field::FieldValue;
use leveret_model::message::Property;
use leveret_model::queue::QueueCommand;
use leveret_model::queue::Settlement::{Ack, Discard, Fail, Return};
use leveret_model::shard::{Command, LaneId};

use crate::cluster::Cluster;
use crate::messages::{Handy, array, message, table, texts, to};

#[test]
fn a_dead_letter_tells_where_when_and_why_it_died() {
    let mut cluster = Cluster::new();
    cluster.declare("dead", table!());
    cluster.declare_dying_into("jobs", "dead", table!());
    cluster.bind("amq.direct", "jobs", "key");
    let copies = table!("CC" => array(["open"]), "BCC" => array(["secret"]));
    cluster.publish(message("amq.direct", "key", "late").with_headers(copies).expiring(2000));
    cluster.advance(2000);

    let dead = cluster.get("dead", Ack).unwrap();
    let death = table!(
        "count" => 1, "reason" => "expired", "queue" => "jobs", "time" => FieldValue::Timestamp(cluster.now.seconds()),
        "exchange" => "amq.direct", "routing-keys" => array(["key", "open"]), "original-expiration" => "2000",
    );
    assert_eq!(dead.properties().headers().get("x-death"), Some(FieldValue::Array(vec![death.into()])));
    assert_eq!((dead.exchange(), dead.routing_key()), (&b""[..], &b"dead"[..]));
    assert_eq!(dead.properties().get(Property::Expiration), None);
    assert_eq!([dead.says("CC"), dead.says("BCC")], ["", ""]);
}

#[test]
fn a_loop_with_a_reject_in_it_goes_round_and_counts() {
    let mut cluster = Cluster::new();
    cluster.declare_dying_into("jobs", "wait", table!());
    cluster.declare_dying_into("wait", "jobs", table!("x-message-ttl" => 10));
    cluster.publish(to("jobs", "flaky"));
    for _ in 0..2 {
        cluster.get("jobs", Discard);
        cluster.advance(10);
    }
    assert_eq!(cluster.get("jobs", Discard).unwrap().deaths(), ["wait expired 2", "jobs rejected 2"]);
    assert_eq!(cluster.ready("wait")[0].deaths(), ["jobs rejected 3", "wait expired 2"]);
    cluster.advance(10);
    let job = &cluster.ready("jobs")[0];
    assert_eq!([job.says("x-first-death-queue"), job.says("x-last-death-queue")], ["jobs", "wait"]);
}

#[test]
fn a_cycle_is_parked_and_a_client_that_republishes_starts_afresh() {
    let mut cluster = Cluster::new();
    cluster.declare_dying_into("ping", "pong", table!("x-message-ttl" => 10));
    cluster.declare_dying_into("pong", "ping", table!("x-message-ttl" => 10));
    cluster.publish(to("ping", "ball"));
    cluster.advance(1000);
    let parked = cluster.get(PARKED_QUEUE, Ack).unwrap();
    assert_eq!([parked.says("x-parked-reason"), parked.says("x-parked-queue")], ["cycle", "pong"]);

    cluster.publish(to("ping", "ball").with_headers(parked.properties().headers().decode()));
    cluster.advance(10);
    assert_eq!(cluster.ready("pong")[0].deaths(), ["ping expired 2", "pong expired 1"]);
}

#[test]
fn a_dead_letter_with_no_exchange_or_no_route_is_parked() {
    for (exchange, reason) in [("missing", "no_exchange"), ("amq.direct", "no_route")] {
        let mut cluster = Cluster::new();
        cluster.declare("jobs", table!("x-dead-letter-exchange" => exchange));
        cluster.publish(to("jobs", "bad"));
        cluster.get("jobs", Discard);
        let parked = cluster.get(PARKED_QUEUE, Ack).unwrap();
        assert_eq!([parked.says("x-parked-reason"), parked.says("x-parked-exchange")], [reason, exchange]);
    }
}

#[test]
fn a_short_expiration_overtakes_a_long_one() {
    let mut cluster = Cluster::new();
    cluster.declare("due", table!());
    cluster.declare_dying_into("wait", "due", table!());
    cluster.enqueue("wait", [300, 100, 200].map(|ttl| to("wait", &ttl.to_string()).expiring(ttl)));
    cluster.advance(299);
    assert_eq!(texts(&cluster.ready("due")), ["100", "200"]);
}

#[test]
fn a_great_many_that_expire_at_once_leave_in_steps_and_in_order() {
    let mut cluster = Cluster::new();
    cluster.declare("due", table!());
    cluster.declare_dying_into("wait", "due", table!("x-message-ttl" => 10));
    let bodies: Vec<_> = (0..1500).map(|number| format!("{number:2000}")).collect();
    cluster.enqueue("wait", bodies.iter().map(|body| to("wait", body)));
    cluster.now.0 += 10_000;
    cluster.ask(cluster.address("wait").shard, Command::Tick);
    assert!((1..1500).contains(&cluster.report("wait").ready));
    assert!(texts(&cluster.ready("due")) == bodies);
}

#[test]
fn past_the_delivery_limit_a_message_is_dead_lettered_or_else_parked() {
    for (arguments, end) in
        [(table!("x-dead-letter-exchange" => "amq.fanout"), "dead"), (table!(), PARKED_QUEUE)]
    {
        let mut cluster = Cluster::new();
        cluster.declare("dead", table!());
        cluster.bind("amq.fanout", "dead", "");
        cluster.declare("jobs", arguments.with("x-delivery-limit", 2));
        cluster.publish(to("jobs", "poison"));
        let counts = [Fail, Return].map(|how| cluster.get("jobs", how).unwrap().says("x-delivery-count"));
        assert_eq!(counts, ["", "1"]);
        cluster.consume("jobs", 1);
        cluster.restart_node();
        assert_eq!(cluster.ready(end)[0].deaths(), ["jobs delivery_limit 1"]);
        assert_eq!(cluster.ready("jobs"), []);
    }
}

#[test]
fn a_queue_that_expires_passes_on_what_is_due_and_parks_the_rest() {
    let mut cluster = Cluster::new();
    cluster.declare("due", table!());
    cluster.declare_dying_into("wait", "due", table!("x-expires" => 100));
    cluster.enqueue("wait", [to("wait", "later").expiring(101), to("wait", "due").expiring(100)]);
    cluster.advance(1000);
    assert!(!cluster.vhost().queues.contains_key("wait"));
    assert_eq!(texts(&cluster.ready("due")), ["due"]);
    let parked = cluster.get(PARKED_QUEUE, Ack).unwrap();
    assert_eq!([parked.text(), &parked.says("x-parked-reason")], ["later", "queue_expired"]);
}

#[test]
fn dead_letters_wait_in_order_for_a_full_target_and_hold_up_nobody_else() {
    let mut cluster = Cluster::new();
    cluster.declare("jobs", table!("x-dead-letter-exchange" => "amq.fanout", "x-message-ttl" => 0));
    cluster.declare("narrow", table!("x-max-length" => 1, "x-overflow" => "reject-publish"));
    cluster.declare("wide", table!());
    ["narrow", "wide"].iter().for_each(|queue| cluster.bind("amq.fanout", queue, ""));
    cluster.enqueue("jobs", ["a", "b", "c"].map(|body| to("jobs", body)));
    assert_eq!(texts(&cluster.ready("wide")), ["a", "b", "c"]);
    let taken: Vec<_> = std::iter::from_fn(|| cluster.get("narrow", Ack)).collect();
    assert_eq!(texts(&taken), ["a", "b", "c"]);
}

#[test]
fn what_a_deleted_target_never_took_is_parked_a_step_at_a_time_and_nothing_else() {
    let mut cluster = Cluster::new();
    cluster.declare("jobs", table!("x-dead-letter-exchange" => "", "x-message-ttl" => 0));
    cluster.declare("doomed", table!("x-max-length" => 2, "x-overflow" => "reject-publish"));
    let (source, doomed) = (cluster.address("jobs").shard, cluster.address("doomed"));
    let bodies: Vec<_> = (0..30).map(|number| format!("{number:02}").repeat(50_000)).collect();
    for body in &bodies {
        cluster.enqueue("jobs", [to("doomed", body)]);
    }
    let route = cluster.route_command(source, 30).unwrap();
    cluster.ask(source, route);
    let _lost_word_that_it_took_two = cluster.offer(source, LaneId::from(doomed), 30);
    cluster.tell(doomed, QueueCommand::Delete { if_unused: false, if_empty: false });

    let (_, stranded) = cluster.offer(source, LaneId::from(doomed), 1);
    cluster.ask(source, stranded);
    assert_eq!(cluster.shard(source).unrouted().count(), 11);

    cluster.run_until_quiet();
    let parked = cluster.ready(PARKED_QUEUE);
    assert!(texts(&parked) == bodies[2..]);
    assert_eq!(parked[0].says("x-parked-reason"), "no_queue");
}

#[test]
fn a_dead_letter_is_never_taken_for_a_duplicate_even_after_a_delay() {
    for exchange in ["amq.fanout", "later"] {
        let mut cluster = Cluster::new();
        cluster.declare_delayed("later");
        cluster
            .declare("jobs", table!("x-message-deduplication" => true, "x-dead-letter-exchange" => exchange));
        cluster.bind(exchange, "jobs", "");
        cluster.publish(
            to("jobs", "retry").with_headers(table!("x-deduplication-header" => 7, "x-delay" => 10)),
        );
        cluster.get("jobs", Discard);
        cluster.advance(10);
        assert_eq!(texts(&cluster.ready("jobs")), ["retry"], "through {exchange}");
    }
}

#[test]
fn a_limit_on_the_parked_queue_does_not_send_parked_messages_round_for_ever() {
    let mut cluster = Cluster::new();
    cluster.set_policy(
        PolicyKind::User,
        "jobs|parked",
        0,
        table!("max-length" => 1, "dead-letter-exchange" => "missing"),
    );
    cluster.declare("jobs", table!());
    cluster.enqueue("jobs", ["a", "b", "c"].map(|body| to("jobs", body)));
    let parked: Vec<_> = std::iter::from_fn(|| cluster.get(PARKED_QUEUE, Ack)).collect();
    assert_eq!(texts(&parked), ["a", "b"]);
}

#[test]
fn a_policy_reaches_parked_messages_only_if_it_names_their_queue() {
    let mut cluster = Cluster::new();
    cluster.set_policy(PolicyKind::Operator, ".*", 0, table!("message-ttl" => 10));
    cluster.declare("jobs", table!("x-dead-letter-exchange" => "missing"));
    cluster.publish(to("jobs", "kept"));
    cluster.advance(1000);
    assert_eq!(texts(&cluster.ready(PARKED_QUEUE)), ["kept"]);

    cluster.set_policy(PolicyKind::User, r"^leveret\.parked$", 0, table!("max-length" => 0));
    cluster.advance(1);
    assert_eq!(cluster.ready(PARKED_QUEUE), []);
}
