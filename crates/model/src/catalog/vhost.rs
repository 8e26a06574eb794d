//! A virtual host, and the queues, exchanges and bindings in it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{ExchangeOptions, Permissions, Policies, QueueOptions, QueueType, Subject, keys};
use crate::error::{Error, Resource, ResourceKind};
use crate::ids::{ConnectionId, ExchangeId, Name, QueueAddress};
use crate::queue::{Overflow, QueueSettings};
use crate::routing::{Binding, DELAYED_TYPE, Routing, Target};

/// Where messages with nowhere to go are kept.
pub const PARKED_QUEUE: &str = "leveret.parked";
/// A publish to it cancels the held message whose id is the routing key.
pub const CANCEL_EXCHANGE: &str = "leveret.cancel";

pub(super) const BUILT_IN_EXCHANGES: [(&str, Routing); 7] = [
    ("", Routing::Direct),
    ("amq.direct", Routing::Direct),
    ("amq.fanout", Routing::Fanout),
    ("amq.headers", Routing::Headers),
    ("amq.match", Routing::Headers),
    ("amq.topic", Routing::Topic),
    (CANCEL_EXCHANGE, Routing::Direct),
];

pub fn is_built_in(exchange: &str) -> bool {
    BUILT_IN_EXCHANGES.iter().any(|(name, _)| *name == exchange)
}

#[derive(Default, Clone, Serialize, Deserialize)]
pub struct Vhost {
    pub name: Name,
    pub options: VhostOptions,
    pub limits: BTreeMap<Limit, u64>,
    /// By user.
    pub permissions: BTreeMap<Name, Permissions>,
    pub policies: Policies,
    pub exchanges: BTreeMap<Name, ExchangeRecord>,
    pub queues: BTreeMap<Name, QueueRecord>,
}

#[derive(Debug, Default, Clone, PartialEq, Serialize, Deserialize)]
pub struct VhostOptions {
    pub description: String,
    pub tags: Vec<Name>,
    pub default_queue_type: QueueType,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Limit {
    MaxConnections,
    MaxQueues,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct ExchangeRecord {
    pub id: ExchangeId,
    pub routing: Routing,
    pub delayed: bool,
    pub options: ExchangeOptions,
    /// Those that it is the source of.
    pub bindings: BTreeSet<Arc<Binding>>,
    /// Those that it is the destination of.
    #[serde(skip)]
    pub inbound: BTreeSet<Arc<Binding>>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct QueueRecord {
    pub address: QueueAddress,
    pub queue_type: QueueType,
    pub options: QueueOptions,
    /// The connection that it is exclusive to.
    pub owner: Option<ConnectionId>,
    #[serde(skip)]
    pub inbound: BTreeSet<Arc<Binding>>,
}

impl ExchangeRecord {
    pub fn type_name(&self) -> &'static str {
        if self.delayed { DELAYED_TYPE } else { self.routing.name() }
    }
}

impl QueueRecord {
    pub fn subject<'a>(&self, name: &'a str) -> Subject<'a> {
        Subject { name, queue_type: Some(self.queue_type) }
    }

    pub fn settings(&self, name: &str, policies: &Policies) -> QueueSettings {
        let mut settings =
            QueueSettings::new(&self.options, self.queue_type, &policies.definition(self.subject(name)));
        // What it pushed out could be parked again and push out the next, for ever. So newcomers wait.
        if name == PARKED_QUEUE && settings.dead_letter_exchange.is_some() {
            settings.overflow = Overflow::RejectPublish;
        }
        settings
    }
}

impl Vhost {
    pub fn exchange(&self, name: &str) -> Result<&ExchangeRecord, Error> {
        self.exchanges.get(name).ok_or_else(|| Error::NotFound(Resource::exchange(&self.name, name)))
    }

    /// The queue, for a connection that may use it. Without a connection, an exclusive queue is locked.
    pub fn queue(&self, name: &str, connection: Option<ConnectionId>) -> Result<&QueueRecord, Error> {
        match self.queues.get(name) {
            None => Err(Error::NotFound(Resource::queue(&self.name, name))),
            Some(queue) if queue.owner.is_some() && queue.owner != connection => {
                Err(Error::Locked(Resource::queue(&self.name, name)))
            }
            Some(queue) => Ok(queue),
        }
    }

    /// Where the exchange sends what matches none of its bindings.
    pub fn alternate(&self, name: &str) -> Option<ExchangeId> {
        let key = keys::ALTERNATE_EXCHANGE.0;
        let policy = self.policies.definition(Subject { name, queue_type: None });
        let alternate = self.exchanges.get(name)?.options.arguments.get(key).or(policy.get(key))?;
        self.exchanges.get(alternate.as_str()?).map(|exchange| exchange.id)
    }

    pub fn target(&self, binding: &Binding) -> Option<Target> {
        match binding.kind {
            ResourceKind::Queue => {
                self.queues.get(&binding.destination).map(|queue| Target::Queue(queue.address))
            }
            ResourceKind::Exchange => {
                self.exchanges.get(&binding.destination).map(|to| Target::Exchange(to.id))
            }
        }
    }

    pub(super) fn inbound_mut(&mut self, binding: &Binding) -> Option<&mut BTreeSet<Arc<Binding>>> {
        match binding.kind {
            ResourceKind::Queue => self.queues.get_mut(&binding.destination).map(|queue| &mut queue.inbound),
            ResourceKind::Exchange => self.exchanges.get_mut(&binding.destination).map(|to| &mut to.inbound),
        }
    }

    pub(super) fn index_inbound(&mut self) {
        let bindings: Vec<_> =
            self.exchanges.values().flat_map(|exchange| &exchange.bindings).cloned().collect();
        for binding in bindings {
            if let Some(inbound) = self.inbound_mut(&binding) {
                inbound.insert(binding);
            }
        }
    }
}
