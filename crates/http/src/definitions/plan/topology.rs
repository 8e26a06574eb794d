//! Exchanges, queues and bindings.

use leveret_broker::{Error, Name, ResourceKind};
use leveret_model::catalog::{CatalogCommand, VhostCommand, is_built_in};
use leveret_model::field::FieldValue;
use leveret_model::routing::{DELAYED_TYPE, Routing};

use super::Planner;
use crate::definitions::Existing;
use crate::definitions::file::{BindingEntry, Destination, Entry};
use crate::forms::topology::{ExchangeForm, QUEUE_TYPE, QueueForm};

const RESERVED: &str = "names that start with 'amq.' are the broker's own";

impl Planner<'_> {
    pub fn exchange(&mut self, Entry { name, vhost, form }: Entry<ExchangeForm>) -> Result<(), Error> {
        let vhost = self.home("exchange", &name, vhost)?;
        let (kind, options) = form.kind_and_options();
        let delayed_type = options.arguments.get("x-delayed-type").and_then(FieldValue::as_str);
        let routing = delayed_type.filter(|_| &*kind == DELAYED_TYPE).unwrap_or(&kind);
        if is_built_in(&name) {
            // Every virtual host has it.
        } else if name.starts_with("amq.") {
            self.leave_out(vhost, ResourceKind::Exchange, name, RESERVED);
        } else if routing.starts_with("x-") && routing != DELAYED_TYPE && Routing::named(routing).is_none() {
            // A plugin's type. Any other unknown one is a mistake, and fails the import.
            self.leave_out(
                vhost,
                ResourceKind::Exchange,
                name,
                &format!("the type '{routing}' is not supported"),
            );
        } else {
            let command = VhostCommand::DeclareExchange { name: name.clone(), kind, options };
            self.declare(vhost, ResourceKind::Exchange, &name, command);
        }
        Ok(())
    }

    pub fn queue(&mut self, Entry { name, vhost, form }: Entry<QueueForm>) -> Result<(), Error> {
        let vhost = self.home("queue", &name, vhost)?;
        let options = form.options();
        if name.starts_with("amq.") {
            self.leave_out(vhost, ResourceKind::Queue, name, RESERVED);
        } else if options.arguments.get(QUEUE_TYPE) == Some(&"stream".into()) {
            self.leave_out(vhost, ResourceKind::Queue, name, "streams are not supported");
        } else {
            let command = VhostCommand::DeclareQueue { name: name.clone(), options, by: None, shard: None };
            self.declare(vhost, ResourceKind::Queue, &name, command);
        }
        Ok(())
    }

    pub fn binding(&mut self, entry: BindingEntry) -> Result<(), Error> {
        let BindingEntry { vhost, source, destination, destination_type, form } = entry;
        let name = format!("{source} -> {destination}");
        let vhost = self.home("binding", &name, vhost)?;
        let kind = match destination_type {
            Destination::Queue => ResourceKind::Queue,
            Destination::Exchange => ResourceKind::Exchange,
        };
        let ends = [(ResourceKind::Exchange, &source), (kind, &destination)];
        let lost = ends
            .into_iter()
            .find(|(kind, end)| self.missing.contains(&(vhost.clone(), *kind, Name::clone(end))));
        // RabbitMQ exports the bindings of its own exchanges for logs, traces and events, but not the exchanges.
        let lost = lost.or(source.starts_with("amq.rabbitmq.").then_some(ends[0]));
        if let Some((kind, end)) = lost {
            self.skip("binding", Some(&vhost), &name, &format!("{kind} '{end}' was not imported"));
            return Ok(());
        }
        let binding = form.binding(source, kind, destination);
        let is_implicit = binding.source.is_empty() && binding.routing_key == binding.destination;
        if !is_implicit {
            self.add("bindings", CatalogCommand::In(vhost, VhostCommand::Bind { binding, by: None }));
        }
        Ok(())
    }

    fn declare(&mut self, vhost: Name, kind: ResourceKind, name: &Name, command: VhostCommand) {
        let command = CatalogCommand::In(vhost.clone(), command);
        let conflict = || self.broker.catalog(|catalog| catalog.would_change(&command)).err();
        match (self.existing == Existing::Stays).then(conflict).flatten() {
            Some(error @ Error::Inequivalent { .. }) => {
                _ = self.skip(noun(kind), Some(&vhost), name, &error.to_string())
            }
            Some(error @ Error::Locked(_)) => self.leave_out(vhost, kind, name.clone(), &error.to_string()),
            _ => self.add(if kind == ResourceKind::Queue { "queues" } else { "exchanges" }, command),
        }
    }

    fn leave_out(&mut self, vhost: Name, kind: ResourceKind, name: Name, reason: &str) {
        self.skip(noun(kind), Some(&vhost), &name, reason);
        self.missing.insert((vhost, kind, name));
    }
}

fn noun(kind: ResourceKind) -> &'static str {
    if kind == ResourceKind::Queue { "queue" } else { "exchange" }
}
