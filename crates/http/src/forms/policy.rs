//! Policies and operator policies.

use leveret_broker::Error;
use leveret_model::catalog::{ApplyTo, Pattern, Policy};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::json::{Integer, Shown, Table, or_default};

#[derive(Deserialize)]
pub struct PolicyForm {
    pattern: String,
    pub definition: Table,
    #[serde(default, deserialize_with = "or_default")]
    priority: Integer,
    #[serde(rename = "apply-to", alias = "apply_to")]
    pub apply_to: Option<String>,
}

impl PolicyForm {
    pub fn policy(self) -> Result<Policy, Error> {
        let apply_to = ApplyTo::deserialize(json!(self.apply_to.as_deref().unwrap_or("all")));
        Ok(Policy {
            pattern: Pattern::new(&self.pattern)?,
            apply_to: apply_to.map_err(|problem| Error::Invalid(format!("apply-to: {problem}").into()))?,
            priority: self.priority.0,
            definition: self.definition.0,
        })
    }
}

pub fn show_policy(policy: &Policy) -> Value {
    json!({
        "pattern": policy.pattern.as_str(),
        "apply-to": policy.apply_to,
        "definition": Shown(&policy.definition),
        "priority": policy.priority,
    })
}
