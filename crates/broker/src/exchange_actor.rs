//! An exchange on one node. It owns the index of its bindings, and answers a batch of messages with their targets.

use std::sync::Arc;

use actix::{Actor, Context, Handler, MessageResult};
use leveret_model::catalog::{Catalog, RoutingChange};
use leveret_model::ids::{ExchangeId, Name};
use leveret_model::message::Message;
use leveret_model::routing::{Binding, Hop, Index, Target, Targets};

use crate::node::Node;

/// A batch is answered in part once it has this many targets, so that a wide fan-out takes bounded memory.
const MAX_TARGETS: usize = 1 << 16;

pub(crate) struct ExchangeActor {
    node: Arc<Node>,
    vhost: Name,
    name: Name,
    delayed: bool,
    index: Index,
}

/// The answer covers at least the first message, and usually all.
#[derive(actix::Message)]
#[rtype(result = "Vec<Hop>")]
pub(crate) struct Route(pub Vec<Message>);

#[derive(actix::Message)]
#[rtype(result = "()")]
enum Rebind {
    Bind(Arc<Binding>, Target),
    Unbind(Arc<Binding>, Target),
}

impl Actor for ExchangeActor {
    type Context = Context<Self>;
}

impl Handler<Route> for ExchangeActor {
    type Result = MessageResult<Route>;

    fn handle(&mut self, Route(messages): Route, _: &mut Context<Self>) -> Self::Result {
        MessageResult(if self.name.is_empty() {
            self.route_by_name(&messages)
        } else {
            self.route(&messages)
        })
    }
}

impl ExchangeActor {
    fn route(&self, messages: &[Message]) -> Vec<Hop> {
        let mut alternate = None;
        let mut total = 0;
        let hops = messages.iter().map_while(|message| {
            match if self.delayed { message.delay() } else { Ok(None) } {
                _ if total > MAX_TARGETS => return None,
                Err(error) => return Some(Hop::Refuse(Box::new(error))),
                Ok(Some(delay)) => return Some(Hop::Hold(self.name.clone(), delay)),
                Ok(None) => {}
            }
            let mut targets = self.index.route(message);
            if targets.is_empty() {
                targets.extend(alternate.get_or_insert_with(|| self.alternate()).map(Target::Exchange));
            }
            total += targets.len();
            Some(Hop::To(targets))
        });
        hops.collect()
    }

    /// The default exchange's bindings are the queues' names.
    fn route_by_name(&self, messages: &[Message]) -> Vec<Hop> {
        let catalog = self.node.catalog.read();
        let queues = catalog.vhosts.get(&self.vhost).map(|vhost| &vhost.queues);
        let find = |key: &[u8]| Some(Target::Queue(queues?.get(str::from_utf8(key).ok()?)?.address));
        let route = |message: &Message| {
            let mut targets = Targets::new();
            message.for_each_key(|key| targets.extend(find(key)));
            Hop::To(targets)
        };
        messages.iter().map(route).collect()
    }

    fn alternate(&self) -> Option<ExchangeId> {
        self.node.catalog.read().vhosts.get(&self.vhost)?.alternate(&self.name)
    }
}

impl Handler<Rebind> for ExchangeActor {
    type Result = ();

    fn handle(&mut self, change: Rebind, _: &mut Context<Self>) {
        match change {
            Rebind::Bind(binding, target) => self.index.bind(&binding, target),
            Rebind::Unbind(binding, target) => self.index.unbind(&binding, target),
        }
    }
}

impl Node {
    /// An actor stops when its last address goes.
    pub fn update_exchanges(self: &Arc<Self>, changes: impl IntoIterator<Item = RoutingChange>) {
        let mut exchanges = self.exchanges.write();
        for change in changes {
            match change {
                RoutingChange::Created { id, vhost, name, delayed, index } => {
                    let actor = ExchangeActor { node: self.clone(), vhost, name, delayed, index };
                    exchanges.insert(id, ExchangeActor::start_in_arbiter(self.next_arbiter(), |_| actor));
                }
                RoutingChange::Deleted(id) => drop(exchanges.remove(&id)),
                RoutingChange::Bound(id, binding, target) => {
                    exchanges[&id].do_send(Rebind::Bind(binding, target))
                }
                RoutingChange::Unbound(id, binding, target) => {
                    exchanges[&id].do_send(Rebind::Unbind(binding, target))
                }
            }
        }
    }

    /// Replaces every exchange. The old ones serve until then, so that no message finds its exchange missing.
    pub fn restart_exchanges(self: &Arc<Self>, catalog: &Catalog) {
        let mut gone: rustc_hash::FxHashSet<_> = self.exchanges.read().keys().copied().collect();
        catalog
            .vhosts
            .values()
            .flat_map(|vhost| vhost.exchanges.values())
            .for_each(|exchange| _ = gone.remove(&exchange.id));
        self.update_exchanges(catalog.routing().chain(gone.into_iter().map(RoutingChange::Deleted)));
    }
}
