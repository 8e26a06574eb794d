//! Turns a file into catalog commands, and notes whatever has no place here.

mod settings;
mod topology;
mod users;

use std::collections::HashSet;

use leveret_broker::{Broker, Error, Name, ResourceKind};
use leveret_model::catalog::{CatalogCommand, VhostCommand};

use super::{Definitions, Existing, Plan, Skipped};

struct Planner<'a> {
    broker: &'a Broker,
    /// The one virtual host that everything goes into.
    only: Option<Name>,
    existing: Existing,
    plan: Plan,
    /// They come last, so that a virtual host that is over its limit arrives whole.
    limits: Vec<(Name, VhostCommand)>,
    /// Queues and exchanges that were skipped, by virtual host. Their bindings must be too.
    missing: HashSet<(Name, ResourceKind, Name)>,
}

impl Definitions {
    pub(crate) fn plan(self, broker: &Broker, only: Option<Name>, existing: Existing) -> Result<Plan, Error> {
        let mut planner = Planner {
            broker,
            only,
            existing,
            plan: Plan::default(),
            limits: Vec::new(),
            missing: HashSet::new(),
        };
        self.users.into_iter().try_for_each(|entry| planner.user(entry))?;
        self.vhosts.into_iter().try_for_each(|entry| planner.vhost(entry))?;
        planner.own_settings(self.metadata, self.limits)?;
        self.permissions.into_iter().try_for_each(|entry| planner.permissions(entry))?;
        self.topic_permissions.into_iter().for_each(|entry| planner.topic_permissions(entry));
        self.global_parameters.into_iter().for_each(|entry| planner.global_parameter(entry));
        self.parameters.into_iter().try_for_each(|entry| planner.parameter(entry))?;
        self.policies.into_iter().try_for_each(|entry| planner.user_policy(entry))?;
        self.exchanges.into_iter().try_for_each(|entry| planner.exchange(entry))?;
        self.queues.into_iter().try_for_each(|entry| planner.queue(entry))?;
        self.bindings.into_iter().try_for_each(|entry| planner.binding(entry))?;
        for (vhost, limit) in std::mem::take(&mut planner.limits) {
            planner.add("limits", CatalogCommand::In(vhost, limit));
        }
        for key in self.unknown.keys() {
            planner.skip("section", None, key, "a definitions file has no such section");
        }
        Ok(planner.plan)
    }
}

impl Planner<'_> {
    fn add(&mut self, section: &'static str, command: CatalogCommand) {
        *self.plan.summary.imported.entry(section).or_default() += 1;
        self.plan.commands.push(command);
    }

    fn skip(&mut self, kind: &'static str, vhost: Option<&Name>, name: &str, reason: &str) -> &mut Skipped {
        let skipped = &mut self.plan.summary.skipped;
        let index = skipped.len();
        skipped.push(Skipped {
            kind,
            vhost: vhost.cloned(),
            name: name.into(),
            reason: reason.into(),
            restricts_access: false,
        });
        &mut skipped[index]
    }

    /// Notes the entry as skipped if it belongs to the cluster, and the import is into one virtual host.
    fn is_out_of_reach(&mut self, kind: &'static str, name: &str) -> bool {
        if self.only.is_some() {
            self.skip(
                kind,
                None,
                name,
                "it is not part of a virtual host; import the file at /api/definitions",
            );
        }
        self.only.is_some()
    }

    fn home(&self, kind: &str, name: &str, given: Option<Name>) -> Result<Name, Error> {
        let problem =
            "it names no vhost; import the file of a single virtual host at /api/definitions/{vhost}";
        self.only.clone().or(given).ok_or_else(|| about(kind, name)(problem))
    }
}

/// Says which entry an error is about.
fn about<E: std::fmt::Display>(kind: &str, name: &str) -> impl FnOnce(E) -> Error {
    move |error| Error::Invalid(format!("{kind} '{name}': {error}").into())
}
