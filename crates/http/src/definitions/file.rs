//! The shape of a definitions file, as RabbitMQ 3.x and 4.x write it.

use std::collections::BTreeMap;

use leveret_broker::{Error, Name};
use serde::Deserialize;
use serde_json::Value;

use crate::forms::policy::PolicyForm;
use crate::forms::topology::{BindingForm, ExchangeForm, QueueForm};
use crate::forms::user::{PermissionsForm, UserForm};
use crate::forms::vhost::VhostForm;
use crate::json;

/// Keys that only tell where the file came from.
const PROVENANCE: [&str; 9] = [
    "description",
    "explanation",
    "original_cluster_name",
    "original_vhost_name",
    "product_name",
    "product_version",
    "rabbit_version",
    "rabbitmq_definition_format",
    "rabbitmq_version",
];

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Definitions {
    pub(super) users: Vec<Entry<UserForm>>,
    pub(super) vhosts: Vec<Entry<VhostForm>>,
    pub(super) permissions: Vec<Grant>,
    pub(super) topic_permissions: Vec<TopicGrant>,
    pub(super) global_parameters: Vec<Entry<Parameter>>,
    pub(super) parameters: Vec<Entry<Parameter>>,
    pub(super) policies: Vec<Entry<PolicyForm>>,
    pub(super) exchanges: Vec<Entry<ExchangeForm>>,
    pub(super) queues: Vec<Entry<QueueForm>>,
    pub(super) bindings: Vec<BindingEntry>,
    /// This and `limits` are in the file of a single virtual host.
    pub(super) metadata: Option<VhostForm>,
    pub(super) limits: Value,
    #[serde(flatten)]
    pub(super) unknown: BTreeMap<String, Value>,
}

#[derive(Deserialize)]
#[serde(expecting = "an object with a name")]
pub(super) struct Entry<Form> {
    pub name: Name,
    pub vhost: Option<Name>,
    #[serde(flatten)]
    pub form: Form,
}

#[derive(Deserialize)]
pub(super) struct Grant {
    pub user: Name,
    pub vhost: Name,
    #[serde(flatten)]
    pub form: PermissionsForm,
}

#[derive(Deserialize)]
pub(super) struct TopicGrant {
    pub user: Name,
    pub vhost: Option<Name>,
    pub exchange: Name,
}

#[derive(Deserialize)]
pub(super) struct Parameter {
    #[serde(default)]
    pub component: String,
    pub value: Value,
}

#[derive(Deserialize)]
pub(super) struct BindingEntry {
    pub vhost: Option<Name>,
    pub source: Name,
    pub destination: Name,
    pub destination_type: Destination,
    #[serde(flatten)]
    pub form: BindingForm,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Destination {
    Queue,
    Exchange,
}

impl Definitions {
    pub fn parse(file: &[u8]) -> Result<Self, Error> {
        let mut definitions: Self = json::parse(file).map_err(|problem| Error::Invalid(problem.into()))?;
        definitions.unknown.retain(|key, value| !PROVENANCE.contains(&key.as_str()) && !is_blank(value));
        Ok(definitions)
    }
}

pub(super) fn is_blank(value: &Value) -> bool {
    value.is_null()
        || value.as_array().is_some_and(Vec::is_empty)
        || value.as_object().is_some_and(|all| all.is_empty())
}
