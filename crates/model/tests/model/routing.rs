//! The routing indexes against matchers that try every binding.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use leveret_model::error::ResourceKind;
use leveret_model::field::{FieldTable, FieldValue};
use leveret_model::ids::ExchangeId;
use leveret_model::message::Message;
use leveret_model::routing::{Binding, Hop, Index, Routing, Target, Walk};
use rand::Rng;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;

use crate::messages::{Handy, array, message, table};
use crate::support::with_seeds;

fn binding(number: u64, key: &str, arguments: FieldTable) -> (Binding, Target) {
    let (source, destination, routing_key) = ("source".into(), number.to_string().into(), key.into());
    let binding = Binding { source, kind: ResourceKind::Exchange, destination, routing_key, arguments };
    (binding, Target::Exchange(ExchangeId(number)))
}

fn key(random: &mut StdRng) -> String {
    let words =
        (0..random.random_range(0..5)).map(|_| *["a", "a", "b", "", "*", "#"].choose(random).unwrap());
    words.collect::<Vec<_>>().join(".")
}

fn headers(random: &mut StdRng) -> FieldTable {
    let values = [FieldValue::Void, FieldValue::U8(1), FieldValue::I64(1), "1".into()];
    let entry = |_| (*["p", "q", "x-r"].choose(random).unwrap(), values.choose(random).unwrap().clone());
    [(); 3].map(entry).into_iter().take(random.random_range(0..4)).collect()
}

fn words(key: &str) -> Vec<&str> {
    if key.is_empty() { Vec::new() } else { key.split('.').collect() }
}

fn topic_matches(pattern: &[&str], key: &[&str]) -> bool {
    match (pattern, key) {
        (["#", rest @ ..], _) => (0..=key.len()).any(|skipped| topic_matches(rest, &key[skipped..])),
        ([wanted, rest @ ..], [word, more @ ..]) => ["*", word].contains(wanted) && topic_matches(rest, more),
        _ => pattern.is_empty() && key.is_empty(),
    }
}

fn headers_match(arguments: &FieldTable, headers: &FieldTable) -> bool {
    let mode = arguments.get("x-match").unwrap().to_string();
    let counts = |key: &[u8]| key != b"x-match" && (mode.ends_with("with-x") || !key.starts_with(b"x-"));
    let mut results = arguments.iter().filter(|(key, _)| counts(key)).map(|(key, wanted)| {
        headers
            .get(key)
            .is_some_and(|value| *wanted == FieldValue::Void || value.widened() == wanted.widened())
    });
    if mode.starts_with("any") { results.any(|found| found) } else { results.all(|found| found) }
}

#[test]
fn an_index_finds_exactly_the_bindings_that_match() {
    with_seeds(5, |random| {
        for routing in [Routing::Direct, Routing::Fanout, Routing::Topic, Routing::Headers] {
            let (mut index, mut bound) = (Index::new(routing, &table!()), Vec::new());
            for _ in 0..500 {
                if random.random_range(0..30) >= bound.len() {
                    let mode = *["all", "any", "all-with-x", "any-with-x"].choose(random).unwrap();
                    let new = binding(
                        random.random_range(0..12),
                        &key(random),
                        headers(random).with("x-match", mode),
                    );
                    index.bind(&new.0, new.1);
                    bound.push(new);
                } else {
                    let (old, target) = bound.swap_remove(random.random_range(0..bound.len()));
                    index.unbind(&old, target);
                }
                let keys = [key(random), key(random), key(random)];
                let headers = headers(random).with("CC", array([&keys[1]])).with("BCC", array([&keys[2]]));
                let mut message = message("source", &keys[0], "").with_headers(headers.clone());
                message.admit().unwrap();
                let matching = bound.iter().filter(|(binding, _)| match routing {
                    Routing::Direct => keys.iter().any(|key| **key == *binding.routing_key),
                    Routing::Topic => {
                        keys.iter().any(|key| topic_matches(&words(&binding.routing_key), &words(key)))
                    }
                    Routing::Headers => headers_match(&binding.arguments, &headers),
                    _ => true,
                });
                let expected: BTreeSet<_> = matching.map(|(_, target)| *target).collect();
                assert_eq!(BTreeSet::from_iter(index.route(&message)), expected, "{routing:?}");
            }
        }
    });
}

#[test]
fn a_pattern_full_of_wildcards_does_not_backtrack() {
    let mut index = Index::new(Routing::Topic, &table!());
    let (binding, target) = binding(1, &("#.a.".repeat(20) + "b"), table!());
    index.bind(&binding, target);
    // Backtracking would try some 10^22 ways.
    let start = Instant::now();
    assert_eq!(index.route(&message("", &("a.".repeat(120) + "c"), ""))[..], []);
    assert_eq!(index.route(&message("", &("a.".repeat(120) + "b"), ""))[..], [target]);
    assert!(start.elapsed() < Duration::from_secs(10));
}

#[test]
fn a_consistent_hash_spreads_by_weight_and_moves_keys_only_to_a_new_binding() {
    let messages: Vec<Message> = (0..6000).map(|key| message("", &key.to_string(), "")).collect();
    let spread = |weights: &[u64]| {
        let mut index = Index::new(Routing::ConsistentHash, &table!());
        let bindings = weights.iter().map(|weight| binding(*weight, &weight.to_string(), table!()));
        bindings.for_each(|(binding, target)| index.bind(&binding, target));
        messages.iter().map(|message| index.route(message)[0]).collect::<Vec<_>>()
    };
    let target = |weight| Target::Exchange(ExchangeId(weight));
    let before = spread(&[1, 2, 3]);
    for weight in 1..=3 {
        let share = before.iter().filter(|winner| **winner == target(weight)).count() as u64;
        assert!(share.abs_diff(1000 * weight) < 150, "weight {weight} got {share}");
    }
    assert!(spread(&[3, 1, 2]) == before);
    assert!(spread(&[1, 2, 3, 4]).iter().zip(&before).all(|(new, old)| new == old || *new == target(4)));
}

#[test]
fn a_walk_asks_each_exchange_of_a_ring_once() {
    let (mut walk, mut asked) = (Walk::new(ExchangeId(0)), Vec::new());
    while let Some(exchange) = walk.next_exchange() {
        asked.push(exchange.0);
        walk.follow(exchange, Hop::To((0..3).map(|id| Target::Exchange(ExchangeId(id))).collect()));
    }
    asked.sort_unstable();
    assert_eq!(asked, [0, 1, 2]);
}
