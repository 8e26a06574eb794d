//! Policies: settings for every queue or exchange whose name matches.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{PARKED_QUEUE, Pattern, QueueType, keys};
use crate::error::Error;
use crate::field::FieldTable;
use crate::ids::Name;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Policy {
    pub pattern: Pattern,
    pub apply_to: ApplyTo,
    pub priority: i64,
    pub definition: FieldTable,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum PolicyKind {
    User,
    /// It caps what arguments and user policies may ask for.
    Operator,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ApplyTo {
    All,
    Exchanges,
    Queues,
    ClassicQueues,
    QuorumQueues,
}

/// What a policy key does here.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum KeySupport {
    Applied,
    /// It tunes something that Leveret decides for itself.
    Ignored,
    Unknown,
}

/// An exchange, or with a type, a queue.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub name: &'a str,
    pub queue_type: Option<QueueType>,
}

#[derive(Default, Clone, Serialize, Deserialize)]
pub struct Policies {
    user: BTreeMap<Name, Policy>,
    operator: BTreeMap<Name, Policy>,
}

impl Policy {
    pub fn support(key: &str) -> KeySupport {
        match rule(key) {
            Some(_) => KeySupport::Applied,
            None if keys::TUNING.contains(&key) => KeySupport::Ignored,
            None => KeySupport::Unknown,
        }
    }

    pub fn check(&self) -> Result<(), Error> {
        let invalid = |problem: String| Error::Invalid(problem.into());
        self.definition.iter().try_for_each(|(key, value)| {
            let key = String::from_utf8_lossy(key);
            match rule(&key) {
                Some(rule) => {
                    rule.check(value).map_err(|why| invalid(format!("invalid policy setting '{key}': {why}")))
                }
                None if Self::support(&key) == KeySupport::Ignored => Ok(()),
                None => Err(invalid(format!("'{key}' is not a recognised policy setting"))),
            }
        })
    }

    pub(super) fn covers(&self, subject: Subject) -> bool {
        let fits = match self.apply_to {
            ApplyTo::All => true,
            ApplyTo::Exchanges => subject.queue_type.is_none(),
            ApplyTo::Queues => subject.queue_type.is_some(),
            ApplyTo::ClassicQueues => subject.queue_type == Some(QueueType::Classic),
            ApplyTo::QuorumQueues => subject.queue_type == Some(QueueType::Quorum),
        };
        // A TTL or a limit that was meant for every other queue must not drop parked messages.
        let is_meant = subject.name != PARKED_QUEUE || self.pattern.as_str().contains("parked");
        // No policy reaches the default exchange.
        fits && is_meant && !subject.name.is_empty() && self.pattern.matches(subject.name)
    }
}

fn rule(key: &str) -> Option<keys::Rule> {
    let mut known = keys::CHANGEABLE.iter().chain([&keys::ALTERNATE_EXCHANGE]);
    known.find(|(name, _)| *name == key).map(|(_, rule)| *rule)
}

impl Policies {
    pub fn all(&self, kind: PolicyKind) -> &BTreeMap<Name, Policy> {
        if kind == PolicyKind::User { &self.user } else { &self.operator }
    }

    pub(super) fn all_mut(&mut self, kind: PolicyKind) -> &mut BTreeMap<Name, Policy> {
        if kind == PolicyKind::User { &mut self.user } else { &mut self.operator }
    }

    /// Only one policy of each kind applies: the highest priority, and among equals the first by name.
    pub fn winner(&self, kind: PolicyKind, subject: Subject) -> Option<(&Name, &Policy)> {
        let covering = self.all(kind).iter().filter(|(_, policy)| policy.covers(subject));
        covering.min_by_key(|(_, policy)| Reverse(policy.priority))
    }

    /// The winning user policy's definition, capped by the winning operator policy's.
    pub fn definition(&self, subject: Subject) -> FieldTable {
        let definition = |kind| self.winner(kind, subject).map(|(_, policy)| &policy.definition);
        let mut merged = definition(PolicyKind::User).cloned().unwrap_or_default();
        for (key, cap) in definition(PolicyKind::Operator).into_iter().flat_map(FieldTable::iter) {
            let value =
                merged.get(key).and_then(|value| super::settings::lower(value, cap)).unwrap_or(cap).clone();
            merged.set(&String::from_utf8_lossy(key), value);
        }
        merged
    }
}
