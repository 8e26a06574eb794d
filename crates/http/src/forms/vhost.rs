//! Virtual hosts and their limits.

use leveret_broker::Error;
use leveret_model::catalog::{Limit, QueueType, Vhost, VhostCommand, VhostOptions};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::fields::merged;
use crate::json::{Integer, Tags, flag};

#[derive(Default, Deserialize)]
pub struct VhostForm {
    description: Option<String>,
    tags: Option<Tags>,
    #[serde(alias = "defaultqueuetype")]
    pub default_queue_type: Option<String>,
    #[serde(default, deserialize_with = "flag")]
    pub protected_from_deletion: bool,
    metadata: Option<Box<VhostForm>>,
}

impl VhostForm {
    /// RabbitMQ's versions differ in which fields are in `metadata`, and which beside it.
    pub fn flattened(self) -> Self {
        let inner = *self.metadata.unwrap_or_default();
        Self {
            description: self.description.or(inner.description),
            tags: self.tags.or(inner.tags),
            default_queue_type: self
                .default_queue_type
                .or(inner.default_queue_type)
                .filter(|name| name != "undefined"),
            protected_from_deletion: self.protected_from_deletion || inner.protected_from_deletion,
            metadata: None,
        }
    }

    /// What is absent stays as it is in `current`.
    pub fn options(self, current: VhostOptions) -> Result<VhostOptions, Error> {
        let queue_type =
            self.default_queue_type.map_or(Ok(current.default_queue_type), |name| QueueType::named(&name));
        Ok(VhostOptions {
            description: self.description.unwrap_or(current.description),
            tags: self.tags.map_or(current.tags, Vec::from),
            default_queue_type: queue_type
                .map_err(|why| Error::Invalid(format!("default_queue_type: {why}").into()))?,
        })
    }
}

pub fn show_metadata(VhostOptions { description, tags, default_queue_type }: &VhostOptions) -> Value {
    json!({ "description": description, "tags": tags, "default_queue_type": default_queue_type.name() })
}

pub fn show_vhost(vhost: &Vhost) -> Value {
    let metadata = show_metadata(&vhost.options);
    merged(json!({ "name": vhost.name, "metadata": metadata }), metadata)
}

/// A negative limit is none.
pub fn set_limit(name: &str, value: Option<Integer>) -> Result<VhostCommand, Error> {
    let unknown =
        |_| Error::Invalid(format!("'{name}' is not a limit; use max-connections or max-queues").into());
    let limit = Limit::deserialize(json!(name)).map_err(unknown)?;
    Ok(VhostCommand::SetLimit(limit, value.and_then(|value| value.0.try_into().ok())))
}
