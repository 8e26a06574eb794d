//! What a queue's arguments and policies come to.

use serde::{Deserialize, Serialize};

use super::retry::Retry;
use crate::ids::Name;
use crate::time::Millis;

#[derive(Debug, Default, Clone, PartialEq, Serialize, Deserialize)]
pub struct QueueSettings {
    pub auto_delete: bool,
    pub message_ttl: Option<Millis>,
    pub expires: Option<Millis>,
    pub max_length: Option<u64>,
    pub max_length_bytes: Option<u64>,
    pub overflow: Overflow,
    pub max_priority: u8,
    pub dead_letter_exchange: Option<Name>,
    pub dead_letter_routing_key: Option<Name>,
    pub delivery_limit: Option<u32>,
    /// Whether a redelivery carries `x-delivery-count`.
    pub counts_deliveries: bool,
    pub single_active_consumer: bool,
    pub consumer_timeout: Option<Millis>,
    pub retry: Option<Box<Retry>>,
    /// How long a deduplication header is remembered.
    pub deduplication: Option<Millis>,
}

#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Overflow {
    #[default]
    DropHead,
    RejectPublish,
    RejectPublishDeadLetter,
}

impl QueueSettings {
    #[inline]
    pub(super) fn is_over_limit(&self, messages: u64, bytes: u64) -> bool {
        self.max_length.is_some_and(|max| messages > max)
            || self.max_length_bytes.is_some_and(|max| bytes > max)
    }
}
