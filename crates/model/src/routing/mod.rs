//! Which bindings a message matches. Each exchange type has an index, so that cost follows the matches and not the
//! number of bindings.

mod consistent_hash;
mod headers;
mod targets;
mod topic;
mod walk;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
pub use walk::{Hop, Walk};

use self::consistent_hash::ConsistentHash;
use self::headers::Headers;
use self::targets::Bound;
use self::topic::Topics;
use crate::error::ResourceKind;
use crate::field::FieldTable;
use crate::ids::{ExchangeId, Name, QueueAddress};
use crate::message::Message;

/// The type of an exchange that holds messages for `x-delay`, and then routes as its `x-delayed-type`.
pub const DELAYED_TYPE: &str = "x-delayed-message";

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Routing {
    Direct,
    Fanout,
    Topic,
    Headers,
    ConsistentHash,
}

impl Routing {
    pub const ALL: [Self; 5] = [Self::Direct, Self::Fanout, Self::Topic, Self::Headers, Self::ConsistentHash];

    pub fn name(self) -> &'static str {
        match self {
            Self::Direct => "direct",
            Self::Fanout => "fanout",
            Self::Topic => "topic",
            Self::Headers => "headers",
            Self::ConsistentHash => "x-consistent-hash",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|routing| routing.name() == name)
    }

    pub(crate) fn names() -> String {
        Self::ALL.map(Self::name).join(", ")
    }

    /// What is wrong with a binding to an exchange of this type.
    pub(crate) fn check(self, binding: &Binding) -> Result<(), String> {
        match self {
            Self::Headers => headers::mode(&binding.arguments).map(drop),
            Self::ConsistentHash => consistent_hash::weight(binding).map(drop),
            _ => Ok(()),
        }
    }
}

pub(crate) fn known_types() -> String {
    format!("{}, {DELAYED_TYPE}", Routing::names())
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Binding {
    pub source: Name,
    /// The kind of the destination.
    pub kind: ResourceKind,
    pub destination: Name,
    pub routing_key: Name,
    pub arguments: FieldTable,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Target {
    Queue(QueueAddress),
    Exchange(ExchangeId),
}

/// May name a target more than once.
pub type Targets = SmallVec<[Target; 2]>;

/// One exchange's bindings.
pub struct Index(Kind);

enum Kind {
    Direct(FxHashMap<Box<[u8]>, Bound>),
    Fanout(Bound),
    Topic(Topics),
    Headers(Headers),
    ConsistentHash(ConsistentHash),
}

impl Index {
    pub fn new(routing: Routing, arguments: &FieldTable) -> Self {
        Self(match routing {
            Routing::Direct => Kind::Direct(FxHashMap::default()),
            Routing::Fanout => Kind::Fanout(Bound::default()),
            Routing::Topic => Kind::Topic(Topics::default()),
            Routing::Headers => Kind::Headers(Headers::default()),
            Routing::ConsistentHash => Kind::ConsistentHash(ConsistentHash::new(arguments)),
        })
    }

    pub fn bind(&mut self, binding: &Binding, target: Target) {
        let key = binding.routing_key.as_bytes();
        match &mut self.0 {
            Kind::Direct(keys) => keys.entry(key.into()).or_default().add(target),
            Kind::Fanout(bound) => bound.add(target),
            Kind::Topic(topics) => topics.bind(key, target),
            Kind::Headers(headers) => headers.bind(&binding.arguments, target),
            Kind::ConsistentHash(ring) => ring.bind(binding, target),
        }
    }

    pub fn unbind(&mut self, binding: &Binding, target: Target) {
        let key = binding.routing_key.as_bytes();
        match &mut self.0 {
            Kind::Direct(keys) => {
                if keys.get_mut(key).is_some_and(|bound| bound.remove(target).is_empty()) {
                    keys.remove(key);
                }
            }
            Kind::Fanout(bound) => drop(bound.remove(target)),
            Kind::Topic(topics) => topics.unbind(key, target),
            Kind::Headers(headers) => headers.unbind(&binding.arguments, target),
            Kind::ConsistentHash(ring) => ring.unbind(binding, target),
        }
    }

    pub fn route(&self, message: &Message) -> Targets {
        let mut targets = Targets::new();
        match &self.0 {
            Kind::Direct(keys) => message.for_each_key(|key| {
                keys.get(key).into_iter().for_each(|bound| bound.copy_to(&mut targets));
            }),
            Kind::Fanout(bound) => bound.copy_to(&mut targets),
            Kind::Topic(topics) => message.for_each_key(|key| topics.route(key, &mut targets)),
            Kind::Headers(headers) => {
                headers.route(message.with_history().properties().headers(), &mut targets)
            }
            Kind::ConsistentHash(ring) => targets.extend(ring.route(message)),
        }
        targets
    }
}
