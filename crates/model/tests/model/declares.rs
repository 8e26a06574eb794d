//! Arguments, policies, redeclares and passwords.

use leveret_model::catalog::{HashAlgorithm, PARKED_QUEUE, PasswordHash, PolicyKind};
use leveret_model::field::FieldValue;
use leveret_model::queue::{Overflow, QueueSettings};
use leveret_model::time::Millis;

use crate::cluster::Cluster;
use crate::messages::table;

fn settings(cluster: &Cluster, queue: &str) -> QueueSettings {
    cluster.vhost().queues[queue].settings(queue, &cluster.vhost().policies)
}

#[test]
fn an_argument_beats_a_policy_but_the_lower_limit_wins() {
    let mut cluster = Cluster::new();
    cluster.declare(
        "jobs",
        table!("x-dead-letter-exchange" => "own", "x-max-length" => 5, "x-message-ttl" => 900),
    );
    let policy = table!("dead-letter-exchange" => "shared", "max-length" => 50, "message-ttl" => 100);
    cluster.set_policy(PolicyKind::User, "^jobs", 0, policy.with("overflow", "reject-publish"));
    let expected = QueueSettings {
        dead_letter_exchange: Some("own".into()),
        max_length: Some(5),
        message_ttl: Some(Millis(100)),
        overflow: Overflow::RejectPublish,
        ..QueueSettings::default()
    };
    assert_eq!(settings(&cluster, "jobs"), expected);
}

#[test]
fn only_the_highest_policy_applies_and_an_operator_policy_caps_it() {
    let mut cluster = Cluster::new();
    cluster.declare("jobs", table!("x-delivery-limit" => -1));
    cluster.set_policy(PolicyKind::User, "^j", 0, table!("expires" => 1000));
    cluster.set_policy(PolicyKind::User, r"^(?!amq\.)", 1, table!("max-length" => 50, "message-ttl" => 100));
    let caps = table!("max-length" => 10, "message-ttl" => 200, "delivery-limit" => 3);
    cluster.set_policy(PolicyKind::Operator, ".*", 0, caps);
    let QueueSettings { expires, max_length, message_ttl, delivery_limit, .. } = settings(&cluster, "jobs");
    assert_eq!(
        (expires, max_length, message_ttl, delivery_limit),
        (None, Some(10), Some(Millis(100)), Some(3))
    );
}

#[test]
fn a_quorum_queue_has_a_delivery_limit_unless_it_is_turned_off() {
    let mut cluster = Cluster::new();
    cluster.declare("limited", table!("x-queue-type" => "quorum"));
    cluster.declare("endless", table!("x-queue-type" => "quorum", "x-delivery-limit" => -1));
    assert_eq!(
        ["limited", "endless"].map(|queue| settings(&cluster, queue).delivery_limit),
        [Some(20), None]
    );
}

#[test]
fn a_redeclare_compares_known_arguments_by_value() {
    let mut cluster = Cluster::new();
    cluster.declare("jobs", table!("x-message-ttl" => 100));
    cluster.declare(
        "jobs",
        table!("x-message-ttl" => FieldValue::U8(100), "x-custom" => 1, "x-queue-type" => "classic"),
    );
    let mut refusal = |arguments| cluster.try_declare("jobs", arguments).unwrap_err().to_string();
    let start = "inequivalent arg 'x-message-ttl' for queue 'jobs' in vhost '/': received";
    assert_eq!(refusal(table!("x-message-ttl" => 200)), format!("{start} '200' but current is '100'"));
    assert_eq!(refusal(table!()), format!("{start} none but current is the value '100' of type 'long'"));
    assert!(refusal(table!("x-message-ttl" => 100, "x-queue-type" => "quorum")).contains("'x-queue-type'"));
}

#[test]
fn a_bad_declare_is_refused_with_its_cause() {
    let mut cluster = Cluster::new();
    cluster.declare_delayed("later");
    let delayed = |routing| table!("x-delayed-type" => routing);
    for (result, cause) in [
        (cluster.try_declare("q", table!("x-message-ttl" => -1)), "x-message-ttl"),
        (cluster.try_declare("q", table!("x-expires" => "100")), "x-expires"),
        (
            cluster.try_declare("q", table!("x-dead-letter-routing-key" => "k")),
            "needs x-dead-letter-exchange",
        ),
        (cluster.try_declare("q", table!("x-queue-type" => "stream")), "streams are not supported"),
        (cluster.try_declare(PARKED_QUEUE, table!("x-message-ttl" => 1)), "holds parked messages"),
        (cluster.declare_exchange("x", "fan", table!()), "the known types are direct, fanout"),
        (cluster.declare_exchange("x", "x-delayed-message", table!()), "x-delayed-type"),
        (cluster.declare_exchange("x", "x-delayed-message", delayed("topik")), "got 'topik'"),
        (cluster.declare_exchange("later", "x-delayed-message", delayed("topic")), "inequivalent"),
        (cluster.declare_exchange("later", "fanout", table!()), "inequivalent arg 'type'"),
        (cluster.declare_exchange("amq.mine", "fanout", table!()), "reserved prefix"),
        (cluster.declare_exchange("", "direct", table!()), "default exchange"),
    ] {
        let text = result.unwrap_err().to_string();
        assert!(text.contains(cause), "{text}");
    }
    assert!(cluster.vhost().queues.is_empty());
}

#[test]
fn a_password_hash_is_the_one_in_rabbitmqs_guide() {
    let hash = PasswordHash::new(HashAlgorithm::Sha256, [0x90, 0x8d, 0xc6, 0x0a], b"test12");
    let hex: String = hash.salted.iter().map(|byte| format!("{byte:02X}")).collect();
    assert_eq!(hex, "908DC60AA5B924B3096B8897D65A3B5F80FA5DB62A94B83122CDF4F8FEAD10D515D8F391");
    assert!(hash.verify(b"test12") && !hash.verify(b"test13"));
    assert!(!PasswordHash { salted: Vec::new(), ..hash }.verify(b""));
}
