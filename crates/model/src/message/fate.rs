//! Reads back the history of a dead or parked message, to send it home.

use super::{Message, ParkReason};
use crate::field::{FieldTable, FieldValue};

/// What last happened to a dead or parked message, as its headers tell it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Fate {
    pub reason: String,
    /// Where it last died, or was parked from.
    pub queue: Option<String>,
    pub exchange: String,
    /// It was parked for want of a route, so a redrive tries that route again and does not go to `queue`.
    pub retries_route: bool,
}

impl Fate {
    /// Its queue, or for a message that never reached one, its exchange.
    pub fn origin(&self) -> &str {
        self.queue.as_deref().unwrap_or(&self.exchange)
    }
}

impl Message {
    pub fn fate(&self) -> Option<Fate> {
        let headers = self.properties().headers();
        let text = |key| Some(headers.get(key)?.as_str()?.to_owned());
        if let Some(reason) = text("x-parked-reason") {
            let has_home = [ParkReason::DeliveryLimit, ParkReason::QueueExpired, ParkReason::NoQueue];
            let retries_route = has_home.iter().all(|other| other.name() != reason);
            let exchange = text("x-parked-exchange").unwrap_or_default();
            return Some(Fate { reason, queue: text("x-parked-queue"), exchange, retries_route });
        }
        let death = last_death(headers.get("x-death").as_ref())?.clone();
        let text = |key| Some(death.get(key)?.as_str()?.to_owned());
        let exchange = text("exchange").unwrap_or_default();
        Some(Fate { reason: text("reason")?, queue: Some(text("queue")?), exchange, retries_route: false })
    }

    /// The message on its way back. It keeps `x-death`, and loses the marks of parking. If it goes `home` to a
    /// queue, it has the exchange and routing key that it first came there with, since consumers dispatch on them.
    pub(crate) fn redriven(&self, home: bool) -> Self {
        let headers = self.properties().headers();
        let (history, expiration) = (headers.get("x-death"), headers.get("x-parked-expiration"));
        let died_at_home = home && expiration.is_none() && !self.was_parked_alive();
        let death = last_death(history.as_ref()).filter(|_| died_at_home);
        self.rewritten(|draft| {
            for key in ["reason", "time", "exchange", "routing-key", "queue", "expiration"] {
                draft.headers.remove(&format!("x-parked-{key}"));
            }
            draft.notes.trail.clear();
            draft.expiration = short_string(expiration.as_ref()).or(draft.expiration);
            if let Some(death) = death {
                draft.exchange = short_string(death.get("exchange")).unwrap_or(draft.exchange);
                if let Some(FieldValue::Array(keys)) = death.get("routing-keys") {
                    draft.routing_key = short_string(keys.first()).unwrap_or(draft.routing_key);
                }
            }
        })
    }

    fn was_parked_alive(&self) -> bool {
        self.properties().headers().get("x-parked-reason") == Some(ParkReason::QueueExpired.name().into())
    }
}

fn last_death(history: Option<&FieldValue>) -> Option<&FieldTable> {
    match history? {
        FieldValue::Array(deaths) => match deaths.first()? {
            FieldValue::Table(death) => Some(death),
            _ => None,
        },
        _ => None,
    }
}

/// Clients can write these headers too, at any length.
fn short_string(value: Option<&FieldValue>) -> Option<&[u8]> {
    value?.as_bytes().filter(|text| text.len() <= 255)
}
