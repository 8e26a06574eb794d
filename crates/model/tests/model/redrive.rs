//! Sending dead and parked messages home.

use leveret_model::catalog::PARKED_QUEUE;
use leveret_model::queue::Settlement::{Ack, Discard};
use leveret_model::queue::{QueueCommand, Redrive, RedriveFilter, RedriveProgress};

use crate::cluster::Cluster;
use crate::messages::{Handy, message, table, texts, to};

fn redrive(cluster: &mut Cluster, queue: &str, request: Redrive) -> RedriveProgress {
    cluster.tell(cluster.address(queue), QueueCommand::Redrive(Box::new(request)));
    cluster.run_until_quiet();
    cluster.report(queue).redrive.filter(|progress| progress.done).unwrap()
}

/// Each body names its queue, its cause of death and its priority.
fn with_dead_letters() -> Cluster {
    let mut cluster = Cluster::new();
    cluster.declare("dead", table!("x-max-priority" => 3));
    ["mail", "bills", "elsewhere"]
        .iter()
        .for_each(|queue| cluster.declare_dying_into(queue, "dead", table!()));
    for (queue, priority) in [("mail", 0), ("bills", 1), ("mail", 2)] {
        cluster.publish(to(queue, &format!("{queue} rejected {priority}")).with_priority(priority));
        cluster.get(queue, Discard);
    }
    cluster.publish(to("mail", "mail expired 0").expiring(0));
    cluster.run_until_quiet();
    cluster.publish(to("dead", "never died"));
    cluster
}

#[test]
fn each_dead_letter_goes_back_to_where_it_died() {
    let mut cluster = with_dead_letters();
    let progress = redrive(&mut cluster, "dead", Redrive::default());
    assert_eq!((progress.total, progress.examined, progress.moved), (5, 5, 4));
    assert_eq!(texts(&cluster.ready("mail")), ["mail rejected 2", "mail rejected 0", "mail expired 0"]);
    assert_eq!(texts(&cluster.ready("bills")), ["bills rejected 1"]);
    assert_eq!(texts(&cluster.ready("dead")), ["never died"]);
}

#[test]
fn a_filter_leaves_the_others_in_their_order() {
    let mut cluster = with_dead_letters();
    let filter = RedriveFilter { origin: Some("mail".into()), reason: Some("rejected".into()) };
    redrive(&mut cluster, "dead", Redrive { filter, ..Redrive::default() });
    assert_eq!(texts(&cluster.ready("mail")), ["mail rejected 2", "mail rejected 0"]);
    assert_eq!(texts(&cluster.ready("dead")), ["bills rejected 1", "mail expired 0", "never died"]);
}

#[test]
fn a_count_and_a_target_take_the_first_few_elsewhere() {
    let mut cluster = with_dead_letters();
    redrive(
        &mut cluster,
        "dead",
        Redrive { count: Some(2), target: Some("elsewhere".into()), ..Redrive::default() },
    );
    assert_eq!(texts(&cluster.ready("elsewhere")), ["mail rejected 2", "bills rejected 1"]);
    assert_eq!(cluster.report("dead").ready, 3);
}

#[test]
fn a_redriven_message_has_its_old_routing_key_and_is_no_duplicate() {
    let mut cluster = Cluster::new();
    cluster.declare("dead", table!());
    cluster.declare_dying_into("mail", "dead", table!("x-message-deduplication" => true));
    cluster.bind("amq.topic", "mail", "#");
    cluster.publish(
        message("amq.topic", "mail.welcome", "hello").with_headers(table!("x-deduplication-header" => 7)),
    );
    cluster.get("mail", Discard);
    cluster.run_until_quiet();
    redrive(&mut cluster, "dead", Redrive::default());
    let back = cluster.get("mail", Ack).unwrap();
    assert_eq!((back.exchange(), back.routing_key()), (&b"amq.topic"[..], &b"mail.welcome"[..]));
    assert_eq!(back.deaths(), ["mail rejected 1"]);
}

#[test]
fn a_long_redrive_ends_though_its_messages_die_again() {
    let mut cluster = Cluster::new();
    cluster.declare("dead", table!());
    cluster.declare_dying_into("mail", "dead", table!("x-message-ttl" => 0));
    let bodies: Vec<_> = (0..400).map(|number| format!("{number:20000}")).collect();
    cluster.enqueue("mail", bodies.iter().map(|body| to("mail", body)));
    cluster.run_until_quiet();
    assert_eq!(redrive(&mut cluster, "dead", Redrive::default()).moved, 400);
    let dead = cluster.ready("dead");
    assert!(texts(&dead) == bodies && dead.iter().all(|message| message.deaths() == ["mail expired 2"]));
}

#[test]
fn a_parked_message_tries_its_route_again_and_is_parked_again_until_there_is_one() {
    let mut cluster = Cluster::new();
    cluster.declare_dying_into("mail", "dead", table!("x-message-ttl" => 0));
    cluster.publish(to("mail", "lost"));
    cluster.run_until_quiet();
    redrive(&mut cluster, PARKED_QUEUE, Redrive::default());
    assert_eq!(cluster.ready(PARKED_QUEUE)[0].says("x-parked-queue"), "mail");
    cluster.declare("dead", table!());
    redrive(&mut cluster, PARKED_QUEUE, Redrive::default());
    assert_eq!(cluster.ready("dead")[0].says("x-parked-reason"), "");
    assert_eq!(cluster.ready(PARKED_QUEUE), []);
}

#[test]
fn a_message_parked_by_its_queues_expiry_goes_back_with_its_expiration() {
    let mut cluster = Cluster::new();
    cluster.declare_dying_into("wait", "due", table!("x-expires" => 10));
    cluster.publish(to("wait", "early").expiring(500));
    cluster.advance(1000);
    redrive(&mut cluster, PARKED_QUEUE, Redrive::default());
    assert_eq!(cluster.ready(PARKED_QUEUE)[0].says("x-parked-reason"), "no_queue");
    cluster.declare("wait", table!());
    redrive(&mut cluster, PARKED_QUEUE, Redrive::default());
    assert_eq!(cluster.ready("wait")[0].expiration().unwrap().0, 500);
}
