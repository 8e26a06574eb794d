//! The history that dead-lettering and parking write into a message's headers.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::{Message, Property};
use crate::codec::encode;
use crate::field::{FieldTable, FieldValue};
use crate::ids::QueueId;
use crate::time::Time;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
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
    /// The queue that it was on its way to has gone.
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

/// A death that is not in the headers yet. There it takes some 350 bytes, so it is written only for a reader.
#[derive(Serialize, Deserialize)]
pub(super) struct Obituary<'a> {
    reason: DeathReason,
    queue: &'a str,
    seconds: u64,
    exchange: &'a [u8],
    routing_key: &'a [u8],
    expiration: Option<&'a [u8]>,
    /// The dead-letter routing key has replaced all of the message's own.
    rerouted: bool,
}

impl Message {
    /// The message with its death on record, addressed to the dead-letter exchange.
    pub fn dead_lettered(&self, death: &Death) -> Self {
        let this = self.with_history();
        let (properties, mut notes) = (this.properties(), this.notes());
        let obituary = Obituary {
            reason: death.reason,
            queue: death.queue_name,
            seconds: death.time.seconds(),
            exchange: this.exchange(),
            routing_key: this.routing_key(),
            expiration: properties.get(Property::Expiration),
            rerouted: death.routing_key.is_some(),
        };
        notes.has_died = true;
        if death.reason == DeathReason::Rejected {
            notes.trail.clear();
        } else {
            notes.trail.push(death.queue);
        }
        if obituary.rerouted {
            notes.blind_keys.clear();
        }

        let timeless = obituary.expiration.map(|_| properties.with(&[(Property::Expiration, None)]));
        let head = [
            death.exchange.map_or(obituary.exchange, str::as_bytes),
            death.routing_key.map_or(obituary.routing_key, str::as_bytes),
            timeless.as_deref().unwrap_or(properties.0),
            &encode(&(notes, &obituary)),
        ];
        let dead = Self::assemble(head, this.body());
        // Routing reads `CC`, so it cannot wait to be taken out.
        if obituary.rerouted && this.header("CC").is_some() { dead.into_history() } else { dead }
    }

    /// The message as a client sees it, with its last death in its headers.
    #[inline]
    pub fn with_history(&self) -> Cow<'_, Self> {
        if self.obituary().is_some() { Cow::Owned(self.rewritten(|_| {})) } else { Cow::Borrowed(self) }
    }

    #[inline]
    pub(crate) fn into_history(self) -> Self {
        if let Cow::Owned(written) = self.with_history() { written } else { self }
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

pub(super) fn record(headers: &mut FieldTable, death: &Obituary, copy_keys: Vec<Vec<u8>>) {
    headers.remove("x-parked-reason");
    if death.rerouted {
        headers.remove("CC");
    }
    let (reason, queue) = (FieldValue::from(death.reason.name()), FieldValue::from(death.queue));
    let mut history = match headers.remove("x-death") {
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
            let keys = [death.routing_key.to_vec()].into_iter().chain(copy_keys);
            let mut entry = FieldTable::default()
                .with("count", 1)
                .with("reason", reason.clone())
                .with("queue", queue.clone())
                .with("time", FieldValue::Timestamp(death.seconds))
                .with("exchange", death.exchange)
                .with("routing-keys", FieldValue::Array(keys.map(FieldValue::String).collect()));
            if let Some(expiration) = death.expiration {
                entry.set("original-expiration", expiration);
            }
            entry
        }
    };
    history.insert(0, entry.into());
    headers.set("x-death", FieldValue::Array(history));

    if headers.get("x-first-death-reason").is_none() {
        headers.set("x-first-death-reason", reason.clone());
        headers.set("x-first-death-queue", queue.clone());
        headers.set("x-first-death-exchange", death.exchange);
    }
    headers.set("x-last-death-reason", reason);
    headers.set("x-last-death-queue", queue);
    headers.set("x-last-death-exchange", death.exchange);
}
