//! Merges a queue's arguments with its policies.

use super::{QueueOptions, QueueType};
use crate::field::{FieldTable, FieldValue};
use crate::ids::Name;
use crate::queue::{Overflow, QueueSettings, Retry};
use crate::time::Millis;

const QUORUM_DELIVERY_LIMIT: u32 = 20;
const DEDUPLICATION_WINDOW: Millis = Millis(5 * 60 * 1000);
const RETRY_MIN: Millis = Millis(1000);

/// The lower of two limits. A negative one sets none.
pub(super) fn lower<'a>(a: &'a FieldValue, b: &'a FieldValue) -> Option<&'a FieldValue> {
    Some(if a.as_integer()? as u64 <= b.as_integer()? as u64 { a } else { b })
}

struct Sources<'a> {
    arguments: &'a FieldTable,
    policy: &'a FieldTable,
}

impl Sources<'_> {
    /// An argument beats a policy.
    fn value(&self, key: &str) -> Option<&FieldValue> {
        let is_argument = |name: &[u8]| name.strip_prefix(b"x-") == Some(key.as_bytes());
        self.arguments
            .iter()
            .find(|(name, _)| is_argument(name))
            .map(|(_, value)| value)
            .or(self.policy.get(key))
    }

    /// But of two limits, the lower wins.
    fn limit(&self, key: &str) -> Option<i64> {
        let value = self.value(key)?;
        self.policy.get(key).and_then(|other| lower(value, other)).unwrap_or(value).as_integer()
    }

    fn count(&self, key: &str) -> Option<u64> {
        self.limit(key)?.try_into().ok()
    }

    fn span(&self, key: &str) -> Option<Millis> {
        self.value(key)?.as_integer()?.try_into().ok().map(Millis)
    }

    fn text(&self, key: &str) -> Option<&str> {
        self.value(key)?.as_str()
    }

    fn flag(&self, key: &str) -> bool {
        self.value(key) == Some(&FieldValue::Bool(true))
    }

    fn retry(&self) -> Option<Box<Retry>> {
        let kind = self.text("delayed-retry-type").filter(|kind| *kind != "disabled")?;
        Some(Box::new(Retry {
            on_failure: kind != "returned",
            on_return: kind != "failed",
            min: self.span("delayed-retry-min").unwrap_or(RETRY_MIN),
            max: self.span("delayed-retry-max").unwrap_or(Millis::LONGEST),
            multiplier: self.value("delayed-retry-multiplier").and_then(FieldValue::as_number),
            jitter: self.value("delayed-retry-jitter").and_then(FieldValue::as_number).unwrap_or(0.0),
        }))
    }
}

impl QueueSettings {
    /// The arguments and the policy have been checked.
    pub fn new(options: &QueueOptions, queue_type: QueueType, policy: &FieldTable) -> Self {
        let sources = Sources { arguments: &options.arguments, policy };
        let delivery_limit = match sources.limit("delivery-limit") {
            None => (queue_type == QueueType::Quorum).then_some(QUORUM_DELIVERY_LIMIT),
            Some(limit) => limit.try_into().ok(),
        };
        let retry = sources.retry();
        let window = || sources.span("cache-ttl").unwrap_or(DEDUPLICATION_WINDOW);
        Self {
            auto_delete: options.auto_delete,
            message_ttl: sources.count("message-ttl").map(Millis),
            expires: sources.count("expires").map(Millis),
            max_length: sources.count("max-length"),
            max_length_bytes: sources.count("max-length-bytes"),
            overflow: match sources.text("overflow") {
                Some("reject-publish") => Overflow::RejectPublish,
                Some("reject-publish-dlx") => Overflow::RejectPublishDeadLetter,
                _ => Overflow::DropHead,
            },
            max_priority: sources.count("max-priority").unwrap_or(0) as u8,
            dead_letter_exchange: sources.text("dead-letter-exchange").map(Name::from),
            dead_letter_routing_key: sources.text("dead-letter-routing-key").map(Name::from),
            delivery_limit,
            counts_deliveries: queue_type == QueueType::Quorum || delivery_limit.is_some() || retry.is_some(),
            single_active_consumer: sources.flag("single-active-consumer"),
            consumer_timeout: sources.count("consumer-timeout").map(Millis),
            retry,
            deduplication: sources.flag("message-deduplication").then(window),
        }
    }
}
