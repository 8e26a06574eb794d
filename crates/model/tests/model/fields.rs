//! Field tables and properties in their wire form.

use leveret_model::field::{FieldTable, FieldValue, Malformed, RawTable};
use leveret_model::ids::QueueId;
use leveret_model::message::{Death, DeathReason, Message, ParkReason, Properties, Property};
use leveret_model::time::Time;
use rand::Rng;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;

use crate::messages::{Handy, table};
use crate::support::with_seeds;

/// Rules read these, so they are tried with values of every type.
const KEYS: [&str; 9] =
    ["x-death", "x-delay", "x-deliver-at", "x-schedule-id", "x-parked-reason", "CC", "BCC", "count", ""];

fn bytes(random: &mut StdRng, length: usize) -> Vec<u8> {
    (0..length).map(|_| random.random()).collect()
}

fn value(random: &mut StdRng, depth: u32) -> FieldValue {
    let length = random.random_range(0..4);
    match random.random_range(0..if depth < 3 { 19 } else { 15 }) {
        0 => FieldValue::Void,
        1 => FieldValue::Bool(random.random()),
        2 => FieldValue::I8(random.random()),
        3 => FieldValue::U8(random.random()),
        4 => FieldValue::I16(random.random()),
        5 => FieldValue::U16(random.random()),
        6 => FieldValue::I32(random.random()),
        7 => FieldValue::U32(random.random()),
        8 => FieldValue::I64(random.random()),
        9 => FieldValue::F32Bits(random.random()),
        10 => FieldValue::F64Bits(random.random()),
        11 => FieldValue::Decimal { scale: random.random(), digits: random.random() },
        12 => FieldValue::Timestamp(random.random()),
        13 => FieldValue::String(bytes(random, length * 100)),
        14 => FieldValue::Bytes(bytes(random, length)),
        15 | 16 => FieldValue::Array((0..length).map(|_| value(random, depth + 1)).collect()),
        _ => FieldValue::Table(any_table(random, depth + 1)),
    }
}

fn any_table(random: &mut StdRng, depth: u32) -> FieldTable {
    (0..random.random_range(0..5)).map(|_| (*KEYS.choose(random).unwrap(), value(random, depth))).collect()
}

fn encoded(table: &FieldTable) -> Vec<u8> {
    let mut bytes = Vec::new();
    table.encode_entries(&mut bytes);
    bytes
}

/// Some properties, and their encoding.
fn any_properties(random: &mut StdRng) -> (Vec<(Property, Vec<u8>)>, Vec<u8>) {
    let mut values = Vec::new();
    for property in Property::ALL {
        let length = *[0, 3, 255].choose(random).unwrap();
        let value = match property {
            _ if random.random() => continue,
            Property::Headers => encoded(&any_table(random, 0)),
            Property::DeliveryMode | Property::Priority => bytes(random, 1),
            Property::Timestamp => bytes(random, 8),
            _ => bytes(random, length),
        };
        values.push((property, value));
    }
    let changes: Vec<_> = values.iter().map(|(property, value)| (*property, Some(&value[..]))).collect();
    let wire = Properties::NONE.with(&changes);
    (values, wire)
}

#[test]
fn a_table_round_trips_in_the_order_sent() {
    with_seeds(1, |random| {
        for table in (0..2000).map(|_| any_table(random, 0)) {
            let wire = encoded(&table);
            assert_eq!(RawTable(&wire).validate(), Ok(()));
            assert_eq!(RawTable(&wire).decode(), table);
        }
    });
}

#[test]
fn type_letters_are_rabbitmqs() {
    let table = table!("a" => FieldValue::I16(-2), "b" => 1, "c" => "x", "d" => FieldValue::Bytes(vec![7]));
    assert_eq!(
        encoded(&table),
        b"\x01as\xff\xfe\x01bl\0\0\0\0\0\0\0\x01\x01cS\0\0\0\x01x\x01dx\0\0\0\x01\x07"
    );
}

#[test]
fn a_table_that_nests_too_deep_is_malformed() {
    let deep = (0..100).fold(table!(), |inner, _| table!("inner" => inner));
    assert_eq!(RawTable(&encoded(&deep)).validate(), Err(Malformed::TooDeep));
}

#[test]
fn properties_round_trip_through_a_message() {
    with_seeds(1, |random| {
        for (values, wire) in (0..1000).map(|_| any_properties(random)) {
            let message = Message::new(b"exchange", b"key", Properties(&wire), b"body");
            assert_eq!(message.properties().validate(), Ok(()));
            assert!(
                message
                    .properties()
                    .iter()
                    .eq(values.iter().map(|(property, value)| (*property, &value[..])))
            );
            assert_eq!(
                [message.exchange(), message.routing_key(), message.body()],
                [&b"exchange"[..], b"key", b"body"]
            );
        }
    });
}

#[test]
fn no_rule_stumbles_over_odd_or_damaged_properties() {
    with_seeds(1, |random| {
        for _ in 0..5000 {
            let (_, mut wire) = any_properties(random);
            for _ in 0..random.random_range(0..3) {
                let at = random.random_range(0..wire.len());
                wire[at] = random.random();
            }
            if random.random_bool(0.2) {
                wire.truncate(random.random_range(0..wire.len()));
            }
            let mut message = Message::new(b"", b"key", Properties(&wire), b"body");
            let now = Time(1 << 50);
            _ = (
                message.properties().validate(),
                message.properties().priority(),
                message.admit(),
                message.fate(),
            );
            _ = (message.delay(), message.deliver_at(now), message.is_due_now(now), message.schedule_id());
            let (reason, queue) = (DeathReason::Expired, QueueId(1));
            let death =
                Death { reason, queue, queue_name: "q", time: now, exchange: None, routing_key: None };
            let parked = message.dead_lettered(&death).parked(ParkReason::NoRoute, None, now);
            assert_eq!((parked.properties().validate(), parked.text()), (Ok(()), "body"));
        }
    });
}
