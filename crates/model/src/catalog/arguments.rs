//! Checks the arguments of a declare, and compares a redeclare with what is there.

use serde::{Deserialize, Serialize};

use super::keys::{self, Rule};
use crate::error::{Error, Resource};
use crate::field::{FieldTable, FieldValue};
use crate::queue::Subscription;
use crate::routing::{DELAYED_TYPE, Routing};
use crate::time::Millis;

#[derive(Debug, Default, Clone, PartialEq, Serialize, Deserialize)]
pub struct QueueOptions {
    pub durable: bool,
    pub exclusive: bool,
    pub auto_delete: bool,
    pub arguments: FieldTable,
}

#[derive(Debug, Default, Clone, PartialEq, Serialize, Deserialize)]
pub struct ExchangeOptions {
    pub durable: bool,
    pub auto_delete: bool,
    pub internal: bool,
    pub arguments: FieldTable,
}

/// Both are replicated and have every feature. `Quorum` only brings a default delivery limit.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum QueueType {
    #[default]
    Classic,
    Quorum,
}

impl QueueType {
    pub fn name(self) -> &'static str {
        if self == Self::Classic { "classic" } else { "quorum" }
    }

    pub fn named(name: &str) -> Result<Self, String> {
        match name {
            "classic" => Ok(Self::Classic),
            "quorum" => Ok(Self::Quorum),
            "stream" => Err("streams are not supported; use classic or quorum".into()),
            _ => Err(format!("expected classic or quorum, got '{name}'")),
        }
    }
}

impl QueueOptions {
    pub(super) fn check(&self, queue: &Resource, default_type: QueueType) -> Result<QueueType, Error> {
        for rules in [keys::CHANGEABLE, keys::FIXED] {
            check_all(rules, &self.arguments, queue)?;
        }
        let has = |key| self.arguments.get(key).is_some();
        if has("x-dead-letter-routing-key") && !has("x-dead-letter-exchange") {
            return Err(bad_argument(
                "x-dead-letter-routing-key",
                queue,
                "it needs x-dead-letter-exchange".into(),
            ));
        }
        match self.arguments.get("x-queue-type") {
            Some(name) => {
                QueueType::named(&name.to_string()).map_err(|why| bad_argument("x-queue-type", queue, why))
            }
            None if self.durable && !self.exclusive && !self.auto_delete => Ok(default_type),
            None => Ok(QueueType::Classic),
        }
    }

    pub(super) fn check_same(&self, current: &Self, queue: &Resource) -> Result<(), Error> {
        // RabbitMQ compares neither an exclusive queue's durability nor a consumer time-out.
        if !current.exclusive {
            check_same_flags(queue, [("durable", self.durable, current.durable)])?;
        }
        check_same_flags(queue, [("auto_delete", self.auto_delete, current.auto_delete)])?;
        let keys = keys::CHANGEABLE.iter().chain(keys::FIXED).map(|(key, _)| format!("x-{key}"));
        let keys = keys.filter(|key| key != "x-consumer-timeout");
        check_same_arguments(queue, keys, &self.arguments, &current.arguments)
    }
}

impl ExchangeOptions {
    pub(super) fn check(&self, exchange: &Resource, kind: &str) -> Result<Routing, Error> {
        let (key, rule) = keys::ALTERNATE_EXCHANGE;
        check_one(key, rule, &self.arguments, exchange)?;
        let routing = if kind == DELAYED_TYPE {
            let given = self.arguments.get("x-delayed-type");
            given.and_then(FieldValue::as_str).and_then(Routing::named).ok_or_else(|| {
                let given = given.map_or("it is missing".into(), |value| format!("got '{value}'"));
                bad_argument(
                    "x-delayed-type",
                    exchange,
                    format!("expected one of {}; {given}", Routing::names()),
                )
            })
        } else {
            Routing::named(kind).ok_or_else(|| Error::UnknownExchangeType(kind.into()))
        }?;
        if routing == Routing::ConsistentHash {
            let properties = Rule::OneOf(&["message_id", "correlation_id", "timestamp"]);
            check_one("hash-property", properties, &self.arguments, exchange)?;
            check_one("hash-header", Rule::ShortText, &self.arguments, exchange)?;
            if self.arguments.get("hash-header").and(self.arguments.get("hash-property")).is_some() {
                return Err(bad_argument(
                    "hash-header",
                    exchange,
                    "it cannot be used with hash-property".into(),
                ));
            }
        }
        Ok(routing)
    }

    pub(super) fn check_same(&self, current: &Self, exchange: &Resource, delayed: bool) -> Result<(), Error> {
        let flags = [
            ("durable", self.durable, current.durable),
            ("auto_delete", self.auto_delete, current.auto_delete),
            ("internal", self.internal, current.internal),
        ];
        check_same_flags(exchange, flags)?;
        let keys = [keys::ALTERNATE_EXCHANGE.0].into_iter().chain(delayed.then_some("x-delayed-type"));
        check_same_arguments(exchange, keys.map(String::from), &self.arguments, &current.arguments)
    }
}

impl Subscription {
    pub fn with_arguments(self, arguments: &FieldTable, queue: &Resource) -> Result<Self, Error> {
        check_all(keys::CONSUMER, arguments, queue)?;
        let integer = |key| arguments.get(key).and_then(FieldValue::as_integer);
        let timeout = integer("x-consumer-timeout").map(|timeout| Millis(timeout as u64));
        Ok(Self { priority: integer("x-priority").unwrap_or(0), timeout, ..self })
    }
}

fn check_all(rules: &[(&str, Rule)], arguments: &FieldTable, resource: &Resource) -> Result<(), Error> {
    if arguments.is_empty() {
        return Ok(());
    }
    rules.iter().try_for_each(|(key, rule)| check_one(&format!("x-{key}"), *rule, arguments, resource))
}

fn check_one(key: &str, rule: Rule, arguments: &FieldTable, resource: &Resource) -> Result<(), Error> {
    arguments
        .get(key)
        .map_or(Ok(()), |value| rule.check(value))
        .map_err(|why| bad_argument(key, resource, why))
}

fn bad_argument(key: &str, resource: &Resource, problem: String) -> Error {
    Error::BadArgument { key: key.into(), resource: resource.clone(), problem: problem.into() }
}

pub(super) fn check_same_text(
    resource: &Resource,
    key: &str,
    received: &str,
    current: &str,
) -> Result<(), Error> {
    if received == current {
        return Ok(());
    }
    Err(inequivalent(resource, key, format!("'{received}'"), format!("'{current}'")))
}

fn check_same_flags<const N: usize>(
    resource: &Resource,
    flags: [(&str, bool, bool); N],
) -> Result<(), Error> {
    let text = |flag| if flag { "true" } else { "false" };
    flags.iter().try_for_each(|(key, received, current)| {
        check_same_text(resource, key, text(*received), text(*current))
    })
}

fn check_same_arguments(
    resource: &Resource,
    mut keys: impl Iterator<Item = String>,
    received: &FieldTable,
    current: &FieldTable,
) -> Result<(), Error> {
    let describe = |value: Option<&FieldValue>| {
        value.map_or("none".into(), |value| format!("the value '{value}' of type '{}'", value.type_name()))
    };
    keys.try_for_each(|key| match (received.get(&key), current.get(&key)) {
        (None, None) => Ok(()),
        (Some(received), Some(current)) if received.widened() == current.widened() => Ok(()),
        (Some(received), Some(current)) => {
            Err(inequivalent(resource, &key, format!("'{received}'"), format!("'{current}'")))
        }
        (received, current) => Err(inequivalent(resource, &key, describe(received), describe(current))),
    })
}

fn inequivalent(resource: &Resource, key: &str, received: String, current: String) -> Error {
    Error::Inequivalent {
        key: key.into(),
        resource: resource.clone(),
        received: received.into(),
        current: current.into(),
    }
}
