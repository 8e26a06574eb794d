//! Queues, exchanges and bindings.

use leveret_broker::{Binding, ExchangeOptions, Name, QueueOptions, ResourceKind};
use leveret_model::catalog::QueueRecord;
use leveret_model::field::FieldTable;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::json::{Shown, Table, flag, or_default};

pub const QUEUE_TYPE: &str = "x-queue-type";

#[derive(Deserialize)]
pub struct QueueForm {
    #[serde(default, deserialize_with = "flag")]
    durable: bool,
    #[serde(default, deserialize_with = "flag")]
    auto_delete: bool,
    #[serde(default)]
    arguments: Table,
    #[serde(rename = "type")]
    kind: Option<String>,
}

impl QueueForm {
    pub fn options(self) -> QueueOptions {
        let mut arguments = self.arguments.0;
        // RabbitMQ 3.13 writes this for a queue that has no type.
        if arguments.get(QUEUE_TYPE) == Some(&"undefined".into()) {
            arguments.remove(QUEUE_TYPE);
        }
        if let Some(kind) = self.kind.filter(|_| arguments.get(QUEUE_TYPE).is_none()) {
            arguments.set(QUEUE_TYPE, kind.as_str());
        }
        QueueOptions { durable: self.durable, exclusive: false, auto_delete: self.auto_delete, arguments }
    }
}

/// With the type spelled out, so that a copy does not depend on its virtual host's default.
pub fn queue_arguments(queue: &QueueRecord) -> FieldTable {
    queue.options.arguments.clone().with(QUEUE_TYPE, queue.queue_type.name())
}

#[derive(Deserialize)]
pub struct ExchangeForm {
    #[serde(rename = "type")]
    kind: Option<Name>,
    #[serde(default, deserialize_with = "flag")]
    durable: bool,
    #[serde(default, deserialize_with = "flag")]
    auto_delete: bool,
    #[serde(default, deserialize_with = "flag")]
    internal: bool,
    #[serde(default)]
    arguments: Table,
}

impl ExchangeForm {
    pub fn kind_and_options(self) -> (Name, ExchangeOptions) {
        let Self { kind, durable, auto_delete, internal, arguments: Table(arguments) } = self;
        (kind.unwrap_or("direct".into()), ExchangeOptions { durable, auto_delete, internal, arguments })
    }
}

pub fn show_exchange(name: &str, kind: &str, options: &ExchangeOptions) -> Value {
    json!({
        "name": name,
        "type": kind,
        "durable": options.durable,
        "auto_delete": options.auto_delete,
        "internal": options.internal,
        "arguments": Shown(&options.arguments),
    })
}

#[derive(Deserialize)]
pub struct BindingForm {
    #[serde(default, deserialize_with = "or_default")]
    routing_key: String,
    #[serde(default)]
    arguments: Table,
}

impl BindingForm {
    pub fn binding(self, source: Name, kind: ResourceKind, destination: Name) -> Binding {
        Binding {
            source,
            kind,
            destination,
            routing_key: self.routing_key.into(),
            arguments: self.arguments.0.normalized(),
        }
    }
}

pub fn show_binding(binding: &Binding) -> Value {
    json!({
        "source": binding.source,
        "destination": binding.destination,
        "destination_type": binding.kind.to_string(),
        "routing_key": binding.routing_key,
        "arguments": Shown(&binding.arguments),
    })
}
