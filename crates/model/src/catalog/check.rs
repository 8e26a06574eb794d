//! Whether a command is allowed, and whether it would change anything. A node asks this before it proposes, since
//! most declares find what they ask for, and the catalog asks again when it applies.

use super::arguments::check_same_text;
use super::{
    Catalog, CatalogCommand, ExchangeOptions, Limit, PARKED_QUEUE, QueueOptions, Vhost, VhostCommand,
    is_built_in,
};
use crate::error::{Error, Resource, ResourceKind};
use crate::ids::ConnectionId;
use crate::routing::Binding;

impl Catalog {
    pub fn would_change(&self, command: &CatalogCommand) -> Result<bool, Error> {
        match command {
            CatalogCommand::EndRun(run) => Ok(self.runs.is_live(*run)),
            CatalogCommand::Reconciled(..) | CatalogCommand::Batch(_) => Ok(true),
            CatalogCommand::PutVhost { name, options, .. } => {
                check_name("virtual host", name)?;
                Ok(self.vhosts.get(name).is_none_or(|vhost| vhost.options != *options))
            }
            CatalogCommand::DeleteVhost(name) => self.vhost(name).map(|_| true),
            CatalogCommand::SetUser(name, user) => {
                check_name("user", name)?;
                Ok(self.users.get(name) != user.as_ref())
            }
            CatalogCommand::SetClusterName(name) => {
                check_name("cluster", name).map(|()| *name != self.cluster_name)
            }
            CatalogCommand::In(_, VhostCommand::SetPermissions { user, .. })
                if !self.users.contains_key(user) =>
            {
                Err(Error::NoUser(user.clone()))
            }
            CatalogCommand::In(vhost, VhostCommand::ForgetQueue { .. }) if self.vhost(vhost).is_err() => {
                Ok(false)
            }
            CatalogCommand::In(vhost, command) => self.vhost(vhost)?.would_change(command),
        }
    }
}

impl Vhost {
    fn would_change(&self, command: &VhostCommand) -> Result<bool, Error> {
        match command {
            VhostCommand::DeclareExchange { name, kind, options } => self.check_exchange(name, kind, options),
            VhostCommand::DeleteExchange { name, if_unused } => {
                self.check_exchange_deletion(name, *if_unused)
            }
            VhostCommand::DeclareQueue { name, options, by, .. } => self.check_queue(name, options, *by),
            VhostCommand::ForgetQueue { name, id } => {
                Ok(self.queues.get(name).is_some_and(|queue| queue.address.id == *id))
            }
            VhostCommand::Bind { binding, by } => {
                let is_bound = self.is_bound(binding, *by)?;
                if binding.routing_key.len() > 255 {
                    return Err(Error::Invalid("a routing key may have at most 255 bytes".into()));
                }
                let routing = self.exchange(&binding.source)?.routing;
                routing.check(binding).map(|()| !is_bound).map_err(|problem| Error::Invalid(problem.into()))
            }
            VhostCommand::Unbind { binding, by } => match self.is_bound(binding, *by) {
                Err(Error::NotFound(_)) => Ok(false),
                result => result,
            },
            VhostCommand::SetPermissions { user, permissions } => {
                Ok(self.permissions.get(user) != permissions.as_ref())
            }
            VhostCommand::SetPolicy { kind, name, policy } => {
                check_name("policy", name)?;
                policy.iter().try_for_each(|policy| policy.check())?;
                Ok(self.policies.all(*kind).get(name) != policy.as_ref())
            }
            VhostCommand::SetLimit(limit, value) => Ok(self.limits.get(limit) != value.as_ref()),
        }
    }

    fn check_exchange(&self, name: &str, kind: &str, options: &ExchangeOptions) -> Result<bool, Error> {
        if name.is_empty() {
            return Err(Error::DefaultExchange);
        }
        check_name("exchange", name)?;
        let resource = Resource::exchange(&self.name, name);
        let Some(current) = self.exchanges.get(name) else {
            options.check(&resource, kind)?;
            return if name.starts_with("amq.") { Err(Error::ReservedName(resource)) } else { Ok(true) };
        };
        if kind != current.type_name() {
            options.check(&resource, kind)?;
        }
        check_same_text(&resource, "type", kind, current.type_name())?;
        options.check_same(&current.options, &resource, current.delayed).map(|()| false)
    }

    fn check_exchange_deletion(&self, name: &str, if_unused: bool) -> Result<bool, Error> {
        let resource = || Resource::exchange(&self.name, name);
        match self.exchanges.get(name) {
            _ if name.is_empty() => Err(Error::DefaultExchange),
            _ if name.starts_with("amq.") || is_built_in(name) => Err(Error::SystemExchange(resource())),
            Some(exchange) if if_unused && !exchange.bindings.is_empty() => Err(Error::InUse(resource())),
            exchange => Ok(exchange.is_some()),
        }
    }

    fn check_queue(
        &self,
        name: &str,
        options: &QueueOptions,
        by: Option<ConnectionId>,
    ) -> Result<bool, Error> {
        check_name("queue", name)?;
        let resource = Resource::queue(&self.name, name);
        // Whoever declared it first could otherwise decide what becomes of everyone's parked messages.
        let has_settings = options.arguments.iter().any(|(key, _)| key != b"x-queue-type");
        if name == PARKED_QUEUE && (options.exclusive || options.auto_delete || has_settings) {
            let problem = "it cannot be exclusive or auto-delete, and only a policy can change its settings";
            return Err(Error::Invalid(format!("{resource} holds parked messages: {problem}").into()));
        }
        if !self.queues.contains_key(name) {
            options.check(&resource, self.options.default_queue_type)?;
            // A full virtual host must still be able to park.
            let limit = self.limits.get(&Limit::MaxQueues).filter(|_| name != PARKED_QUEUE);
            return match limit.filter(|limit| self.queues.len() as u64 >= **limit) {
                Some(&limit) => {
                    Err(Error::QueueLimit { vhost: self.name.clone(), queue: name.into(), limit })
                }
                None => Ok(true),
            };
        }
        let current = self.queue(name, by)?;
        if options.exclusive != current.options.exclusive {
            return Err(Error::Locked(resource));
        }
        options.check_same(&current.options, &resource)?;
        let queue_type = options.check(&resource, self.options.default_queue_type)?;
        check_same_text(&resource, "x-queue-type", queue_type.name(), current.queue_type.name())
            .map(|()| false)
    }

    fn is_bound(&self, binding: &Binding, by: Option<ConnectionId>) -> Result<bool, Error> {
        if binding.source.is_empty()
            || (binding.kind == ResourceKind::Exchange && binding.destination.is_empty())
        {
            return Err(Error::DefaultExchange);
        }
        let source = self.exchange(&binding.source)?;
        match binding.kind {
            ResourceKind::Queue => drop(self.queue(&binding.destination, by)?),
            ResourceKind::Exchange => drop(self.exchange(&binding.destination)?),
        }
        Ok(source.bindings.contains(binding))
    }
}

fn check_name(kind: &str, name: &str) -> Result<(), Error> {
    if (1..=255).contains(&name.len()) {
        return Ok(());
    }
    Err(Error::Invalid(format!("a {kind} name must have 1 to 255 bytes").into()))
}
