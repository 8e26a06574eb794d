//! Messages held for later delivery.

use leveret_model::catalog::{ExchangeOptions, PARKED_QUEUE, VhostCommand};
use leveret_model::field::FieldValue;
use leveret_model::message::Message;
use leveret_model::queue::QueueCommand;
use leveret_model::shard::{Command, Named, Outcome, Scheduled};
use leveret_model::time::{Millis, Time};

use crate::cluster::{Cluster, SHARDS, named, shard_ids};
use crate::messages::{Handy, message, table, texts, to};

fn with_delayed_exchange() -> Cluster {
    let mut cluster = Cluster::new();
    cluster.declare_delayed("later");
    cluster.declare("due", table!());
    cluster.bind("later", "due", "");
    cluster
}

fn after(delay: impl Into<FieldValue>, body: &str) -> Message {
    message("later", "", body).with_headers(table!("x-delay" => delay))
}

fn alarm(id: &str, delay: i64, body: &str) -> Message {
    message("later", "", body).with_headers(table!("x-delay" => delay, "x-schedule-id" => id))
}

fn held(cluster: &Cluster) -> Vec<Scheduled> {
    shard_ids().flat_map(|shard| cluster.shard(shard).scheduled((Time(0), 0), |_| true)).collect()
}

#[test]
fn a_delay_of_any_numeric_type_holds_until_due_and_comes_out_negated() {
    let mut cluster = with_delayed_exchange();
    cluster.publish(after(1 << 32, "in seven weeks"));
    cluster.publish(after("30", "text"));
    cluster.publish(after(FieldValue::F64Bits(19.5f64.to_bits()), "float"));
    cluster.publish(after(FieldValue::U8(10), "byte"));
    cluster.publish(after(-5, "now"));
    cluster.advance(29);
    assert_eq!(texts(&cluster.ready("due")), ["now", "byte", "float"]);
    cluster.advance(1 << 32);
    let delays: Vec<_> = cluster.ready("due").iter().map(|message| message.says("x-delay")).collect();
    assert_eq!(delays, ["-5", "-10", "-20", "-30", "-4294967296"]);
}

#[test]
fn a_time_that_is_malformed_or_too_far_away_is_refused() {
    let (now, too_long) = (Time(1_000_000), Millis::LONGEST.0 as i64 + 1);
    let at = |time: FieldValue| to("due", "").with_headers(table!("x-deliver-at" => time)).deliver_at(now);
    assert!(after(too_long, "").delay().is_err() && after("soon", "").delay().is_err());
    assert!(at((1000 + too_long).into()).is_err() && at("soon".into()).is_err());
    assert_eq!(at(1000.into()), Ok(None));
    assert_eq!(at(FieldValue::Timestamp(2)), Ok(Some(Time(2_000_000))));
}

#[test]
fn bindings_are_read_at_release_and_no_route_parks() {
    let mut cluster = Cluster::new();
    for (key, wait) in [("declared meanwhile", 10), ("never declared", 20)] {
        let at = (cluster.now.0 / 1000) as i64 + wait;
        cluster.publish(to(key, key).with_headers(table!("x-deliver-at" => at)));
    }
    cluster.declare("declared meanwhile", table!());
    cluster.advance(20);
    assert_eq!(cluster.ready("declared meanwhile").len(), 1);
    assert_eq!(texts(&cluster.ready(PARKED_QUEUE)), ["never declared"]);
}

#[test]
fn an_id_replaces_cancels_and_moves_its_message() {
    let mut cluster = with_delayed_exchange();
    for (id, body) in [("a", "replaced"), ("a", "replacement"), ("b", "cancelled"), ("c", "moved")] {
        cluster.publish(alarm(id, 100, body));
    }
    assert!(cluster.unschedule("b") && !cluster.unschedule("b"));
    assert!(cluster.reschedule("c", cluster.now.after(Millis(10))));
    cluster.advance(1000);
    assert_eq!(texts(&cluster.ready("due")), ["moved", "replacement"]);
    assert!(!cluster.unschedule("a") && !cluster.reschedule("c", cluster.now));
}

#[test]
fn an_unnamed_message_gets_an_id_that_lasts_through_a_move() {
    let mut cluster = with_delayed_exchange();
    cluster.publish(after(100, "unnamed"));
    let id = held(&cluster).remove(0).id;
    assert!(cluster.reschedule(&id, cluster.now.after(Millis(500))));
    assert_eq!(held(&cluster)[0].id, id);
    assert!(cluster.unschedule(&id));
    cluster.advance(1000);
    assert_eq!(cluster.ready("due"), []);
}

#[test]
fn an_id_is_out_of_reach_from_another_vhost_or_without_permission() {
    let mut cluster = with_delayed_exchange();
    cluster.publish(after(100, "private"));
    let own = named(&held(&cluster)[0].id);
    let mut cancel = |named| cluster.ask(own.shard(SHARDS), Command::Unschedule(Box::new(named)));
    assert_eq!(cancel(Named { vhost: "other".into(), ..own.clone() }), Some(Outcome::NotHeld));
    let forbidden = Some(Outcome::Forbidden("later".into()));
    assert_eq!(cancel(Named { writable: Some([].into()), ..own.clone() }), forbidden);
    assert_eq!(held(&cluster).len(), 1);
}

#[test]
fn held_messages_go_with_a_deleted_exchange() {
    let mut cluster = with_delayed_exchange();
    cluster.publish(alarm("a", 100, "gone"));
    cluster.change(VhostCommand::DeleteExchange { name: "later".into(), if_unused: false }).unwrap();
    cluster.declare_delayed("later");
    cluster.bind("later", "due", "");
    cluster.advance(1000);
    assert_eq!((cluster.ready("due"), cluster.ready(PARKED_QUEUE)), (vec![], vec![]));
    cluster.shards.iter_mut().for_each(|replicas| replicas.assert_only_records_stored());
}

#[test]
fn held_messages_are_parked_when_their_exchange_deletes_itself() {
    let mut cluster = Cluster::new();
    let arguments = table!("x-delayed-type" => "fanout");
    let options = ExchangeOptions { auto_delete: true, arguments, ..ExchangeOptions::default() };
    let (name, kind) = ("later".into(), "x-delayed-message".into());
    cluster.change(VhostCommand::DeclareExchange { name, kind, options }).unwrap();
    cluster.declare("due", table!());
    cluster.bind("later", "due", "");
    cluster.publish(after(100, "orphan"));
    cluster.tell(cluster.address("due"), QueueCommand::Delete { if_unused: false, if_empty: false });
    assert_eq!(cluster.ready(PARKED_QUEUE)[0].says("x-parked-reason"), "exchange_auto_deleted");
}

#[test]
fn a_delayed_repeat_is_dropped_when_it_arrives() {
    let mut cluster = Cluster::new();
    cluster.declare_delayed("later");
    cluster.declare("due", table!("x-message-deduplication" => true));
    cluster.bind("later", "due", "");
    for body in ["first", "repeat"] {
        cluster.publish(
            message("later", "", body).with_headers(table!("x-delay" => 10, "x-deduplication-header" => 7)),
        );
    }
    cluster.advance(10);
    assert_eq!(texts(&cluster.ready("due")), ["first"]);
}
