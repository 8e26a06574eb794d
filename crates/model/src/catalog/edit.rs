//! Changes one virtual host, by a command that has been checked.

use std::sync::Arc;

use super::{
    CatalogEffects, ExchangeOptions, ExchangeRecord, Feeds, Ids, Policy, PolicyKind, QueueOptions,
    QueueRecord, RoutingChange, Vhost, VhostCommand,
};
use crate::error::{Error, Resource};
use crate::ids::{ConnectionId, ExchangeId, Name, QueueAddress, QueueId, ShardId};
use crate::routing::{Binding, DELAYED_TYPE, Index, Routing};
use crate::shard::ShardChange;

pub(super) struct Edit<'a> {
    pub vhost: &'a mut Vhost,
    pub ids: &'a mut Ids,
    pub feeds: &'a mut Feeds,
    pub effects: &'a mut CatalogEffects,
}

impl Edit<'_> {
    pub fn apply(&mut self, command: VhostCommand) -> Result<(), Error> {
        match command {
            VhostCommand::DeclareExchange { name, kind, options } => {
                let routing = options.check(&Resource::exchange(&self.vhost.name, &name), &kind)?;
                self.create_exchange(name, routing, &*kind == DELAYED_TYPE, options);
            }
            VhostCommand::DeleteExchange { name, .. } => {
                let sources = self.remove_exchange(&name, false);
                self.auto_delete(sources);
            }
            VhostCommand::DeclareQueue { name, options, by, shard } => {
                self.create_queue(name, options, by, shard)?
            }
            VhostCommand::ForgetQueue { name, .. } => self.delete_queue(&name),
            VhostCommand::Bind { binding, .. } => self.bind(Arc::new(binding)),
            VhostCommand::Unbind { binding, .. } => {
                let source = self.unbind(Arc::new(binding));
                self.auto_delete(vec![source]);
            }
            VhostCommand::SetPermissions { user, permissions } => {
                self.effects.access_changed = true;
                super::set(&mut self.vhost.permissions, user, permissions);
            }
            VhostCommand::SetPolicy { kind, name, policy } => self.set_policy(kind, name, policy),
            VhostCommand::SetLimit(limit, value) => drop(super::set(&mut self.vhost.limits, limit, value)),
        }
        Ok(())
    }

    pub fn create_exchange(&mut self, name: Name, routing: Routing, delayed: bool, options: ExchangeOptions) {
        self.ids.exchange += 1;
        let id = ExchangeId(self.ids.exchange);
        let index = Index::new(routing, &options.arguments);
        let vhost = self.vhost.name.clone();
        self.effects.routing.push(RoutingChange::Created { id, vhost, name: name.clone(), delayed, index });
        let (bindings, inbound) = Default::default();
        self.vhost
            .exchanges
            .insert(name, ExchangeRecord { id, routing, delayed, options, bindings, inbound });
    }

    /// Returns the exchanges that have lost a binding by it.
    pub fn remove_exchange(&mut self, name: &str, park: bool) -> Vec<Name> {
        let Some(exchange) = self.vhost.exchanges.get(name) else { return Vec::new() };
        let id = exchange.id;
        let bindings: Vec<_> = exchange.bindings.union(&exchange.inbound).cloned().collect();
        let sources = bindings.into_iter().map(|binding| self.unbind(binding)).collect();
        self.vhost.exchanges.remove(name);
        self.effects.routing.push(RoutingChange::Deleted(id));
        // With `x-deliver-at`, any exchange may hold messages.
        self.feeds.push_to_all(&ShardChange::DeleteExchange { id, park });
        sources
    }

    pub fn delete_queue(&mut self, name: &str) {
        let Some(queue) = self.vhost.queues.get(name) else { return };
        let address = queue.address;
        let sources = queue.inbound.clone().into_iter().map(|binding| self.unbind(binding)).collect();
        self.vhost.queues.remove(name);
        self.feeds.push(address.shard, ShardChange::DeleteQueue(address.id));
        self.auto_delete(sources);
    }

    fn create_queue(
        &mut self,
        name: Name,
        options: QueueOptions,
        by: Option<ConnectionId>,
        shard: Option<ShardId>,
    ) -> Result<(), Error> {
        let vhost = self.vhost.name.clone();
        let queue_type =
            options.check(&Resource::queue(&vhost, &name), self.vhost.options.default_queue_type)?;
        self.ids.queue += 1;
        let id = QueueId(self.ids.queue);
        let shard =
            ShardId((shard.map_or(id.0, |shard| shard.0.into()) % u64::from(self.feeds.shards())) as u16);
        let (address, owner) = (QueueAddress { shard, id }, by.filter(|_| options.exclusive));
        let queue = QueueRecord { address, queue_type, options, owner, inbound: Default::default() };
        let settings = Box::new(queue.settings(&name, &self.vhost.policies));
        self.feeds.push(shard, ShardChange::CreateQueue { id, vhost, name: name.clone(), settings });
        self.vhost.queues.insert(name, queue);
        Ok(())
    }

    fn bind(&mut self, binding: Arc<Binding>) {
        if let Some(target) = self.vhost.target(&binding)
            && let Some(source) = self.vhost.exchanges.get_mut(&binding.source)
        {
            source.bindings.insert(binding.clone());
            self.effects.routing.push(RoutingChange::Bound(source.id, binding.clone(), target));
            self.vhost.inbound_mut(&binding).map(|inbound| inbound.insert(binding));
        }
    }

    /// Returns the source.
    fn unbind(&mut self, binding: Arc<Binding>) -> Name {
        self.vhost.inbound_mut(&binding).map(|inbound| inbound.remove(&binding));
        if let Some(target) = self.vhost.target(&binding)
            && let Some(source) = self.vhost.exchanges.get_mut(&binding.source)
            && source.bindings.remove(&binding)
        {
            self.effects.routing.push(RoutingChange::Unbound(source.id, binding.clone(), target));
        }
        binding.source.clone()
    }

    /// An auto-delete exchange goes with its last binding, which may be the last of another.
    fn auto_delete(&mut self, mut sources: Vec<Name>) {
        while let Some(name) = sources.pop() {
            let exchange = self.vhost.exchanges.get(&name);
            if exchange.is_some_and(|exchange| exchange.options.auto_delete && exchange.bindings.is_empty()) {
                sources.extend(self.remove_exchange(&name, true));
            }
        }
    }

    fn set_policy(&mut self, kind: PolicyKind, name: Name, policy: Option<Policy>) {
        let before = self.vhost.policies.clone();
        let replaced = super::set(self.vhost.policies.all_mut(kind), name, policy.clone());
        for (name, queue) in &self.vhost.queues {
            if !policy.iter().chain(&replaced).any(|policy| policy.covers(queue.subject(name))) {
                continue;
            }
            let settings = Box::new(queue.settings(name, &self.vhost.policies));
            if *settings != queue.settings(name, &before) {
                self.feeds.push(
                    queue.address.shard,
                    ShardChange::ConfigureQueue { id: queue.address.id, settings },
                );
            }
        }
    }
}
