//! Policies and operator policies, which differ only in their path and in who may set them.

use leveret_model::catalog::{Policy, PolicyKind, VhostCommand};
use serde_json::{Value, json};

use crate::access::Tag;
use crate::call::{Call, done, stored};
use crate::error::{ApiError, Reply};
use crate::fields::merged;
use crate::forms::policy::{PolicyForm, show_policy};
use crate::listing;

pub async fn list(call: Call) -> Reply {
    listing::values(&call, selected(&call)).await
}

pub async fn get(call: Call) -> Reply {
    listing::single(&call, selected(&call))
}

pub async fn put(mut call: Call) -> Reply {
    let policy = call.body::<PolicyForm>().await?.policy()?;
    if policy.definition.is_empty() {
        return Err(ApiError::bad("a policy needs a definition"));
    }
    let existed = !selected(&call).is_empty();
    set(&call, Some(policy)).await?;
    stored(existed)
}

pub async fn delete(call: Call) -> Reply {
    selected(&call).pop().ok_or(ApiError::NotFound)?;
    set(&call, None).await?;
    done()
}

/// By the path as the router saw it, so that no spelling of it passes one kind's check and reaches the other.
fn kind(call: &Call) -> PolicyKind {
    let is_operator = call.request.match_info().as_str().starts_with("/api/operator-policies");
    if is_operator { PolicyKind::Operator } else { PolicyKind::User }
}

async fn set(call: &Call, policy: Option<Policy>) -> Result<(), ApiError> {
    Ok(call.change_vhost(VhostCommand::SetPolicy { kind: kind(call), name: call.name(), policy }).await?)
}

fn selected(call: &Call) -> Vec<Value> {
    let vhosts = call
        .each_vhost(Tag::Administrator, |vhost| (vhost.name.clone(), vhost.policies.all(kind(call)).clone()));
    let rows = vhosts.iter().flat_map(|(vhost, all)| {
        let selected = all.iter().filter(|(name, _)| call.selects("name", name));
        selected
            .map(move |(name, policy)| merged(json!({ "vhost": vhost, "name": name }), show_policy(policy)))
    });
    rows.collect()
}
