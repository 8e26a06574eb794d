//! Users, and what restricts them.

use leveret_broker::Error;
use leveret_model::catalog::{CatalogCommand, VhostCommand};

use super::{Planner, about};
use crate::definitions::file::{Entry, Grant, TopicGrant, is_blank};
use crate::forms::user::UserForm;

impl Planner<'_> {
    pub fn user(&mut self, Entry { name, form, .. }: Entry<UserForm>) -> Result<(), Error> {
        if self.is_out_of_reach("user", &name) {
            return Ok(());
        }
        if !is_blank(&form.limits) {
            let reason = format!("there are no limits per user, so {} is not enforced", form.limits);
            self.skip("user_limits", None, &name, &reason).restricts_access = true;
        }
        let current = self.broker.catalog(|catalog| catalog.users.get(&name).cloned());
        let user = form.user(current.as_ref()).map_err(about("user", &name))?;
        self.add("users", CatalogCommand::SetUser(name, Some(user)));
        Ok(())
    }

    pub fn permissions(&mut self, Grant { user, vhost, form }: Grant) -> Result<(), Error> {
        if self.only.is_some() {
            let reason = "permissions are imported only with their users, at /api/definitions";
            self.skip("permission", Some(&vhost), &user, reason).restricts_access = true;
            return Ok(());
        }
        let permissions = Some(form.permissions().map_err(about("permissions of user", &user))?);
        self.add(
            "permissions",
            CatalogCommand::In(vhost, VhostCommand::SetPermissions { user, permissions }),
        );
        Ok(())
    }

    pub fn topic_permissions(&mut self, TopicGrant { user, vhost, exchange }: TopicGrant) {
        let reason =
            format!("there are no topic permissions, so the user may use any routing key on '{exchange}'");
        self.skip("topic_permission", vhost.as_ref(), &user, &reason).restricts_access = true;
    }
}
