//! Users.

use std::collections::BTreeSet;

use leveret_broker::Name;
use leveret_model::catalog::{CatalogCommand, User};
use serde::Deserialize;
use serde_json::json;

use crate::call::{Call, done, stored};
use crate::error::{ApiError, Reply};
use crate::forms::user::{UserForm, show_user};
use crate::listing;

pub async fn whoami(call: Call) -> Reply {
    listing::object(
        &call,
        json!({ "name": call.caller.name(), "tags": call.caller.tags, "is_internal_user": true }),
    )
}

pub async fn list(call: Call) -> Reply {
    list_except(&call, &BTreeSet::new()).await
}

pub async fn without_permissions(call: Call) -> Reply {
    let permitted = call.broker.catalog(|catalog| {
        catalog.vhosts.values().flat_map(|vhost| vhost.permissions.keys().cloned()).collect()
    });
    list_except(&call, &permitted).await
}

pub async fn get(call: Call) -> Reply {
    listing::object(&call, show_user(&call.segment("user"), &find(&call)?))
}

pub async fn put(mut call: Call) -> Reply {
    let form: UserForm = call.body().await?;
    let current = find(&call).ok();
    let user = form.user(current.as_ref())?;
    call.broker.change(CatalogCommand::SetUser(call.segment("user"), Some(user))).await?;
    stored(current.is_some())
}

pub async fn delete(call: Call) -> Reply {
    find(&call)?;
    call.broker.change(CatalogCommand::SetUser(call.segment("user"), None)).await?;
    done()
}

pub async fn delete_many(mut call: Call) -> Reply {
    #[derive(Deserialize)]
    struct Form {
        users: Vec<Name>,
    }
    let Form { users } = call.body().await?;
    let deletions = users.into_iter().map(|name| CatalogCommand::SetUser(name, None));
    call.broker.change(CatalogCommand::Batch(deletions.collect())).await?;
    done()
}

/// The user in the path.
pub fn find(call: &Call) -> Result<User, ApiError> {
    call.broker.catalog(|catalog| catalog.users.get(&call.segment("user")).cloned()).ok_or(ApiError::NotFound)
}

async fn list_except(call: &Call, excluded: &BTreeSet<Name>) -> Reply {
    let mut users = Vec::from_iter(call.broker.catalog(|catalog| catalog.users.clone()));
    users.retain(|(name, _)| !excluded.contains(name));
    let load =
        async |users: Vec<(Name, User)>| Ok(users.iter().map(|(name, user)| show_user(name, user)).collect());
    listing::list(call, users, |(name, _)| name, load).await
}
