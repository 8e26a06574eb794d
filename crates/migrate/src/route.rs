//! Chooses the exchange that takes a message to its own queue at the target, and to no other.
//!
//! The routing key never changes. The exchange stays too where the target's bindings lead nowhere else; otherwise
//! the message goes through a fanout exchange that only its queue is bound to, which also disarms `CC`.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use anyhow::Result;
use leveret_model::{
    error::ResourceKind,
    field::FieldTable,
    ids::ExchangeId,
    message::Message,
    routing::{self, Index, Routing, Target},
};
use sha2::{Digest, Sha256};

use crate::api::{Api, Binding};

/// For how long bindings are trusted. Applications may be starting up at the target.
const FRESH: Duration = Duration::from_secs(1);
const MAX_NAME_BYTES: usize = 255;

/// The exchanges of one vhost at the target.
pub struct Routes {
    api: Api,
    vhost: String,
    /// `None` for an exchange that is missing, closed to publishers, or whose choice cannot be foreseen.
    exchanges: HashMap<String, Option<Bindings>>,
    read_at: Instant,
}

impl Routes {
    pub fn new(api: Api, vhost: String) -> Self {
        Self { api, vhost, exchanges: HashMap::new(), read_at: Instant::now() }
    }

    pub fn forget_if_stale(&mut self) {
        if self.read_at.elapsed() > FRESH {
            self.exchanges.clear();
        }
    }

    /// Whether the message's own exchange leads to `queue` alone.
    pub async fn leads_only_to(&mut self, queue: &str, message: &Message) -> Result<bool> {
        let Ok(exchange) = str::from_utf8(message.exchange()) else { return Ok(false) };
        if exchange.is_empty() {
            let mut only = true;
            message.for_each_key(|key| only &= key == queue.as_bytes());
            return Ok(only);
        }
        if !self.exchanges.contains_key(exchange) {
            let bindings = self.read(exchange).await?;
            if self.exchanges.is_empty() {
                self.read_at = Instant::now();
            }
            self.exchanges.insert(exchange.into(), bindings);
        }
        Ok(self.exchanges[exchange].as_ref().is_some_and(|bindings| bindings.lead_only_to(queue, message)))
    }

    async fn read(&self, name: &str) -> Result<Option<Bindings>> {
        let exchange = self.api.exchange(&self.vhost, name).await?.filter(|exchange| !exchange.internal);
        // JSON blurs the types that header bindings compare, and a delayed exchange would hold the message again.
        match exchange.and_then(|exchange| Routing::named(&exchange.kind)) {
            Some(routing @ (Routing::Direct | Routing::Fanout | Routing::Topic)) => {
                Ok(Some(Bindings::new(routing, self.api.bindings_from(&self.vhost, name).await?)))
            }
            _ => Ok(None),
        }
    }
}

/// The broker's own index, with a binding's position standing for its destination.
struct Bindings {
    index: Index,
    all: Vec<Binding>,
}

impl Bindings {
    fn new(routing: Routing, all: Vec<Binding>) -> Self {
        let mut index = Index::new(routing, &FieldTable::default());
        for (position, binding) in (0..).zip(&all) {
            let key_only = routing::Binding {
                source: "".into(),
                kind: ResourceKind::Exchange,
                destination: "".into(),
                routing_key: binding.routing_key.as_str().into(),
                arguments: FieldTable::default(),
            };
            index.bind(&key_only, Target::Exchange(ExchangeId(position)));
        }
        Self { index, all }
    }

    fn lead_only_to(&self, queue: &str, message: &Message) -> bool {
        let is_queue =
            |binding: &Binding| binding.destination_type == "queue" && binding.destination == queue;
        let matches = self.index.route(message);
        !matches.is_empty()
            && matches
                .iter()
                .all(|found| matches!(found, Target::Exchange(at) if is_queue(&self.all[at.0 as usize])))
    }
}

/// The name of the fanout exchange that leads to `queue` alone.
pub fn private_exchange(queue: &str) -> String {
    let name = format!("leveret.migrated.{queue}");
    if name.len() <= MAX_NAME_BYTES { name } else { format!("leveret.migrated.{:x}", Sha256::digest(queue)) }
}

#[cfg(test)]
mod tests {
    use leveret_model::message::Properties;

    use super::*;

    #[test]
    fn a_topic_exchange_is_kept_only_for_keys_that_reach_nothing_else() {
        let all =
            [("queue", "orders", "order.*"), ("queue", "audit", "*.paid"), ("exchange", "orders", "*.lost")];
        let all = all.map(|(kind, destination, key)| Binding {
            destination: destination.into(),
            destination_type: kind.into(),
            routing_key: key.into(),
        });
        let bindings = Bindings::new(Routing::Topic, all.into());
        let kept = ["order.new", "order.paid", "order.lost", "unbound"].map(|key| {
            bindings.lead_only_to("orders", &Message::new(b"shop", key.as_bytes(), Properties::NONE, b""))
        });
        assert_eq!(kept, [true, false, false, false]);
    }

    #[test]
    fn queues_with_the_longest_names_get_exchanges_of_their_own() {
        let [first, second] = ["a", "b"].map(|end| private_exchange(&("q".repeat(254) + end)));
        assert!(first != second && first.len() <= MAX_NAME_BYTES);
    }
}
