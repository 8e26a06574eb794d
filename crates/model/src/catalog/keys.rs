//! The settings that arguments and policies can carry, and the values that each accepts.
//! An argument is a policy's key with `x-` in front.

use crate::field::FieldValue;
use crate::time::Millis;

#[derive(Clone, Copy)]
pub(super) enum Rule {
    Integer {
        min: i64,
        max: i64,
    },
    Number {
        min: f64,
        max: f64,
    },
    Flag,
    /// An exchange name or a routing key.
    ShortText,
    OneOf(&'static [&'static str]),
}

const SPAN: Rule = Rule::Integer { min: 0, max: Millis::LONGEST.0 as i64 };
const POSITIVE_SPAN: Rule = Rule::Integer { min: 1, max: Millis::LONGEST.0 as i64 };
const COUNT: Rule = Rule::Integer { min: 0, max: i64::MAX };

/// Queue settings that a policy can set too, in the order in which RabbitMQ compares a redeclare.
pub(super) const CHANGEABLE: &[(&str, Rule)] = &[
    ("expires", POSITIVE_SPAN),
    ("message-ttl", SPAN),
    ("dead-letter-exchange", Rule::ShortText),
    ("dead-letter-routing-key", Rule::ShortText),
    ("max-length", COUNT),
    ("max-length-bytes", COUNT),
    ("overflow", Rule::OneOf(&["drop-head", "reject-publish", "reject-publish-dlx"])),
    ("delivery-limit", Rule::Integer { min: -1, max: i64::MAX }),
    ("consumer-timeout", POSITIVE_SPAN),
    ("delayed-retry-type", Rule::OneOf(&["disabled", "failed", "returned", "all"])),
    ("delayed-retry-min", SPAN),
    ("delayed-retry-max", SPAN),
    ("delayed-retry-multiplier", Rule::Number { min: 1.0, max: 1000.0 }),
    ("delayed-retry-jitter", Rule::Number { min: 0.0, max: 1.0 }),
    ("message-deduplication", Rule::Flag),
    ("cache-ttl", POSITIVE_SPAN),
];

/// Queue settings that are fixed when it is declared.
pub(super) const FIXED: &[(&str, Rule)] =
    &[("max-priority", Rule::Integer { min: 0, max: 255 }), ("single-active-consumer", Rule::Flag)];

pub(super) const CONSUMER: &[(&str, Rule)] =
    &[("priority", Rule::Integer { min: i64::MIN, max: i64::MAX }), ("consumer-timeout", POSITIVE_SPAN)];

/// The one exchange setting. It has no `x-` as an argument either.
pub(super) const ALTERNATE_EXCHANGE: (&str, Rule) = ("alternate-exchange", Rule::ShortText);

/// Policy keys that tune RabbitMQ's storage and replication. They are accepted, and change nothing.
pub(super) const TUNING: &[&str] = &[
    "dead-letter-strategy",
    "ha-mode",
    "ha-params",
    "ha-promote-on-failure",
    "ha-promote-on-shutdown",
    "ha-sync-batch-size",
    "ha-sync-mode",
    "initial-cluster-size",
    "max-in-memory-bytes",
    "max-in-memory-length",
    "queue-leader-locator",
    "queue-master-locator",
    "queue-mode",
    "queue-version",
    "target-group-size",
];

impl Rule {
    /// What is wrong with the value.
    pub fn check(self, value: &FieldValue) -> Result<(), String> {
        let (fits, expected) = match self {
            Self::Integer { min, max } => {
                let range = match (min, max) {
                    (i64::MIN, _) => String::new(),
                    (_, i64::MAX) => format!(" of {min} or more"),
                    _ => format!(" from {min} to {max}"),
                };
                (
                    value.as_integer().is_some_and(|value| (min..=max).contains(&value)),
                    format!("an integer{range}"),
                )
            }
            Self::Number { min, max } => (
                value.as_number().is_some_and(|value| (min..=max).contains(&value)),
                format!("a number from {min} to {max}"),
            ),
            Self::Flag => (matches!(value, FieldValue::Bool(_)), "a boolean".into()),
            Self::ShortText => {
                (value.as_str().is_some_and(|text| text.len() <= 255), "text of up to 255 bytes".into())
            }
            Self::OneOf(words) => (
                value.as_str().is_some_and(|text| words.contains(&text)),
                format!("one of {}", words.join(", ")),
            ),
        };
        if fits {
            Ok(())
        } else {
            Err(format!("expected {expected}, got the {} '{value}'", value.type_name()))
        }
    }
}
