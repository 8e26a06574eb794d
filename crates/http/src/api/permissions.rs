//! What users may do in virtual hosts.

use leveret_broker::Error;
use leveret_model::catalog::{Permissions, VhostCommand};
use serde_json::Value;

use crate::access::Tag;
use crate::call::{Call, done, stored};
use crate::error::{ApiError, Reply};
use crate::forms::user::{PermissionsForm, show_permissions};
use crate::listing;

pub async fn list(call: Call) -> Reply {
    if call.has_segment("user") {
        super::users::find(&call)?;
    }
    listing::values(&call, selected(&call)).await
}

pub async fn get(call: Call) -> Reply {
    listing::single(&call, selected(&call))
}

pub async fn put(mut call: Call) -> Reply {
    let permissions = call.body::<PermissionsForm>().await?.permissions()?;
    let existed = find(&call).is_ok();
    match set(&call, Some(permissions)).await {
        Err(error @ Error::NoUser(_)) => Err(ApiError::bad(error)),
        result => result.map_err(ApiError::from).and(stored(existed)),
    }
}

pub async fn delete(call: Call) -> Reply {
    find(&call)?;
    set(&call, None).await?;
    done()
}

fn find(call: &Call) -> Result<(), ApiError> {
    call.in_vhost(|vhost| vhost.permissions.get(&call.segment("user")).map(drop))
}

async fn set(call: &Call, permissions: Option<Permissions>) -> Result<(), Error> {
    call.change_vhost(VhostCommand::SetPermissions { user: call.segment("user"), permissions }).await
}

fn selected(call: &Call) -> Vec<Value> {
    let vhosts = call.each_vhost(Tag::Administrator, |vhost| (vhost.name.clone(), vhost.permissions.clone()));
    let rows = vhosts.iter().flat_map(|(vhost, all)| {
        let selected = all.iter().filter(|(user, _)| call.selects("user", user));
        selected.map(|(user, permissions)| show_permissions(vhost, user, permissions))
    });
    rows.collect()
}
