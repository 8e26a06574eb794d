//! Virtual hosts, limits, parameters and policies.

use std::collections::BTreeMap;

use leveret_broker::{Error, Name};
use leveret_model::catalog::{CatalogCommand, KeySupport, Policy, PolicyKind, VhostCommand};
use serde::Deserialize;
use serde_json::Value;

use super::{Planner, about};
use crate::definitions::file::{Entry, Parameter, is_blank};
use crate::forms::policy::PolicyForm;
use crate::forms::vhost::{VhostForm, set_limit};
use crate::json::Integer;

impl Planner<'_> {
    pub fn vhost(&mut self, Entry { name, form, .. }: Entry<VhostForm>) -> Result<(), Error> {
        if self.is_out_of_reach("vhost", &name) { Ok(()) } else { self.put_vhost(name, form) }
    }

    /// What the file of a single virtual host says of that.
    pub fn own_settings(&mut self, metadata: Option<VhostForm>, limits: Value) -> Result<(), Error> {
        if let Some(form) = metadata {
            self.put_vhost(self.home("section", "metadata", None)?, form)?;
        }
        if is_blank(&limits) { Ok(()) } else { self.limits(self.home("section", "limits", None)?, limits) }
    }

    pub fn global_parameter(&mut self, Entry { name, form, .. }: Entry<Parameter>) {
        match (&*name, form.value.as_str()) {
            _ if is_blank(&form.value) => {}
            // It tells one RabbitMQ cluster from another, and sets nothing.
            ("internal_cluster_id", _) => {}
            _ if self.is_out_of_reach("global_parameter", &name) => {}
            ("cluster_name", Some(value)) => {
                self.add("global_parameters", CatalogCommand::SetClusterName(value.into()))
            }
            _ => _ = self.skip("global_parameter", None, &name, "the only global parameter is cluster_name"),
        }
    }

    pub fn parameter(&mut self, Entry { name, vhost, form }: Entry<Parameter>) -> Result<(), Error> {
        let vhost = self.home("parameter", &name, vhost)?;
        match form.component.as_str() {
            "vhost-limits" => self.limits(vhost, form.value),
            "operator_policy" => {
                let form = PolicyForm::deserialize(form.value).map_err(about("operator policy", &name))?;
                self.policy(PolicyKind::Operator, vhost, name, form)
            }
            component => {
                self.skip("parameter", Some(&vhost), &name, &format!("'{component}' is not supported"));
                Ok(())
            }
        }
    }

    pub fn user_policy(&mut self, Entry { name, vhost, form }: Entry<PolicyForm>) -> Result<(), Error> {
        self.policy(PolicyKind::User, self.home("policy", &name, vhost)?, name, form)
    }

    fn put_vhost(&mut self, name: Name, form: VhostForm) -> Result<(), Error> {
        let mut form = form.flattened();
        if form.default_queue_type.take_if(|kind| kind == "stream").is_some() {
            self.skip("vhost_setting", Some(&name), "default_queue_type", "streams are not supported");
        }
        if form.protected_from_deletion {
            let reason = "an administrator can delete any virtual host";
            self.skip("vhost_setting", Some(&name), "protected_from_deletion", reason).restricts_access =
                true;
        }
        let current = self.broker.catalog(|catalog| Some(catalog.vhosts.get(&name)?.options.clone()));
        let options = form.options(current.unwrap_or_default()).map_err(about("vhost", &name))?;
        self.add("vhosts", CatalogCommand::PutVhost { name, options, creator: None });
        Ok(())
    }

    fn limits(&mut self, vhost: Name, limits: Value) -> Result<(), Error> {
        let limits =
            BTreeMap::<String, Integer>::deserialize(limits).map_err(about("limits of vhost", &vhost))?;
        for (name, value) in limits {
            self.limits.push((vhost.clone(), set_limit(&name, Some(value))?));
        }
        Ok(())
    }

    /// One that loses all its keys is still kept: it shields what it matches from policies of lower priority.
    fn policy(
        &mut self,
        kind: PolicyKind,
        vhost: Name,
        name: Name,
        mut form: PolicyForm,
    ) -> Result<(), Error> {
        if form.apply_to.as_deref() == Some("streams") {
            self.skip("policy", Some(&vhost), &name, "streams are not supported");
            return Ok(());
        }
        let keys: Vec<_> =
            form.definition.0.iter().map(|(key, _)| String::from_utf8_lossy(key).into_owned()).collect();
        for key in keys {
            let reason = match Policy::support(&key) {
                KeySupport::Applied => continue,
                KeySupport::Ignored => {
                    format!("'{key}' has no effect: every queue is replicated and stored alike")
                }
                KeySupport::Unknown => {
                    form.definition.0.remove(&key);
                    format!("'{key}' is not supported, and was left out")
                }
            };
            self.skip("policy_key", Some(&vhost), &name, &reason);
        }
        let policy = form
            .policy()
            .and_then(|policy| policy.check().map(|()| policy))
            .map_err(about("policy", &name))?;
        let section = if kind == PolicyKind::User { "policies" } else { "operator_policies" };
        self.add(
            section,
            CatalogCommand::In(vhost, VhostCommand::SetPolicy { kind, name, policy: Some(policy) }),
        );
        Ok(())
    }
}
