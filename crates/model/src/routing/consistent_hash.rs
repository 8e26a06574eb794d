//! `x-consistent-hash`, by weighted rendezvous hashing: the winner depends only on the key and the set of bindings,
//! so every node picks the same one, and a new binding takes keys only for itself.

use super::{Binding, Target};
use crate::field::FieldTable;
use crate::message::{Message, Property};
use crate::stored::Digest;

pub(super) struct ConsistentHash {
    source: Source,
    members: Vec<Member>,
}

enum Source {
    RoutingKey,
    Header(String),
    Property(Property),
}

#[derive(PartialEq)]
struct Member {
    seed: u64,
    weight: u32,
    target: Target,
}

pub(super) fn weight(binding: &Binding) -> Result<u32, String> {
    let weight = binding.routing_key.parse().ok().filter(|weight| *weight > 0);
    weight.ok_or_else(|| format!("The binding key must be an integer above 0: '{}'", binding.routing_key))
}

impl Member {
    fn new(binding: &Binding, target: Target) -> Self {
        let seed = Digest::of(&[binding.destination.as_bytes()]).0;
        Self { seed, weight: weight(binding).unwrap_or(1), target }
    }

    fn score(&self, key: Digest) -> f64 {
        let product = u128::from(key.0 ^ self.seed) * u128::from(key.1 ^ self.seed.rotate_left(32));
        let chance = Digest((product >> 64) as u64 ^ product as u64, 0).fraction();
        f64::from(self.weight) / -chance.ln()
    }
}

impl ConsistentHash {
    pub fn new(arguments: &FieldTable) -> Self {
        let text = |key| arguments.get(key).and_then(|value| value.as_str());
        let source = match (text("hash-header"), text("hash-property")) {
            (Some(header), _) => Source::Header(header.into()),
            (_, Some("message_id")) => Source::Property(Property::MessageId),
            (_, Some("correlation_id")) => Source::Property(Property::CorrelationId),
            (_, Some("timestamp")) => Source::Property(Property::Timestamp),
            _ => Source::RoutingKey,
        };
        Self { source, members: Vec::new() }
    }

    pub fn bind(&mut self, binding: &Binding, target: Target) {
        self.members.push(Member::new(binding, target));
    }

    pub fn unbind(&mut self, binding: &Binding, target: Target) {
        let member = Member::new(binding, target);
        if let Some(index) = self.members.iter().position(|other| *other == member) {
            self.members.swap_remove(index);
        }
    }

    pub fn route(&self, message: &Message) -> Option<Target> {
        let message = message.with_history();
        let properties = message.properties();
        let key = match &self.source {
            Source::RoutingKey => Digest::of(&[message.routing_key()]),
            Source::Property(property) => Digest::of(&[properties.get(*property).unwrap_or_default()]),
            Source::Header(name) => Digest::of(&[&properties
                .headers()
                .get(name)
                .map(|value| value.into_identity())
                .unwrap_or_default()]),
        };
        let scores = self.members.iter().map(|member| (member.score(key), member.target));
        scores.max_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1))).map(|(_, target)| target)
    }
}
