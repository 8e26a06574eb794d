//! The history that dead-lettering and parking write into a message's headers.

use serde::{Deserialize, Serialize};

use super::{Draft, Message};
use crate::field::{FieldTable, FieldValue};
use crate::ids::QueueId;
use crate::time::Time;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum DeathReason {
    Rejected,
    Expired,
    MaxLength,
    DeliveryLimit,
}

impl DeathReason {
    fn name(self) -> &'static str {
        match self {
            Self::Rejected => "rejected",
            Self::Expired => "expired",
            Self::MaxLength => "maxlen",
            Self::DeliveryLimit => "delivery_limit",
        }
    }
}

/// Why a message had nowhere to go.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum ParkReason {
    NoExchange,
    NoRoute,
    Cycle,
    DeliveryLimit,
    QueueExpired,
    ExchangeAutoDeleted,
    /// A redrive found its queue gone.
    NoQueue,
}

impl ParkReason {
    pub fn name(self) -> &'static str {
        match self {
            Self::NoExchange => "no_exchange",
            Self::NoRoute => "no_route",
            Self::Cycle => "cycle",
            Self::DeliveryLimit => "delivery_limit",
            Self::QueueExpired => "queue_expired",
            Self::ExchangeAutoDeleted => "exchange_auto_deleted",
            Self::NoQueue => "no_queue",
        }
    }
}

pub struct Death<'a> {
    pub reason: DeathReason,
    pub queue: QueueId,
    pub queue_name: &'a str,
    pub time: Time,
    /// The dead-letter exchange and routing key, where the queue has them.
    pub exchange: Option<&'a str>,
    pub routing_key: Option<&'a str>,
}

impl Message {
    /// The message with its death on record, addressed to the dead-letter exchange.
    pub fn dead_lettered<'a>(&'a self, death: &Death<'a>) -> Self {
        self.rewritten(|draft| {
            record(draft, death, self.copy_keys());
            draft.expiration = None;
            draft.notes.has_died = true;
            draft.headers.remove("x-parked-reason");
            if death.reason == DeathReason::Rejected {
                draft.notes.trail.clear();
            } else {
                draft.notes.trail.push(death.queue);
            }
            if let Some(exchange) = death.exchange {
                draft.exchange = exchange.as_bytes();
            }
            if let Some(routing_key) = death.routing_key {
                draft.routing_key = routing_key.as_bytes();
                draft.headers.remove("CC");
                draft.notes.blind_keys.clear();
            }
        })
    }

    /// The message as it waits in `leveret.parked`, where it must not expire. `queue` is where it last was.
    pub fn parked(&self, reason: ParkReason, queue: Option<&str>, time: Time) -> Self {
        self.rewritten(|draft| {
            draft.headers.set("x-parked-reason", reason.name());
            draft.headers.set("x-parked-time", FieldValue::Timestamp(time.seconds()));
            draft.headers.set("x-parked-exchange", draft.exchange);
            draft.headers.set("x-parked-routing-key", draft.routing_key);
            draft.headers.remove("x-parked-queue");
            if let Some(queue) = queue {
                draft.headers.set("x-parked-queue", queue);
            }
            if let Some(expiration) = draft.expiration.take() {
                draft.headers.set("x-parked-expiration", expiration);
            }
            draft.notes.trail.clear();
        })
    }
}

fn record(draft: &mut Draft, death: &Death, copy_keys: Vec<Vec<u8>>) {
    let (reason, queue) = (FieldValue::from(death.reason.name()), FieldValue::from(death.queue_name));
    let mut history = match draft.headers.remove("x-death") {
        Some(FieldValue::Array(history)) => history,
        _ => Vec::new(),
    };
    let earlier = history.iter().position(|entry| {
        matches!(entry, FieldValue::Table(entry)
            if entry.get("queue") == Some(&queue) && entry.get("reason") == Some(&reason))
    });
    let entry = match earlier.map(|position| history.remove(position)) {
        Some(FieldValue::Table(entry)) => {
            let count = entry.get("count").and_then(FieldValue::as_integer).unwrap_or(1);
            entry.with("count", count.saturating_add(1))
        }
        _ => {
            let keys = [draft.routing_key.to_vec()].into_iter().chain(copy_keys);
            let mut entry = FieldTable::default()
                .with("count", 1)
                .with("reason", reason.clone())
                .with("queue", queue.clone())
                .with("time", FieldValue::Timestamp(death.time.seconds()))
                .with("exchange", draft.exchange)
                .with("routing-keys", FieldValue::Array(keys.map(FieldValue::String).collect()));
            if let Some(expiration) = draft.expiration {
                entry.set("original-expiration", expiration);
            }
            entry
        }
    };
    history.insert(0, entry.into());
    draft.headers.set("x-death", FieldValue::Array(history));

    if draft.headers.get("x-first-death-reason").is_none() {
        draft.headers.set("x-first-death-reason", reason.clone());
        draft.headers.set("x-first-death-queue", queue.clone());
        draft.headers.set("x-first-death-exchange", draft.exchange);
    }
    draft.headers.set("x-last-death-reason", reason);
    draft.headers.set("x-last-death-queue", queue);
    draft.headers.set("x-last-death-exchange", draft.exchange);
}
