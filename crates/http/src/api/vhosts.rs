//! Virtual hosts and their limits.

use leveret_broker::{Name, Totals};
use leveret_model::catalog::{CatalogCommand, Vhost};
use serde::Deserialize;
use serde_json::{Value, json};

use super::nodes::node_name;
use super::stats::{Depth, MessageStats};
use crate::access::Tag;
use crate::call::{Call, done, stored};
use crate::error::{ApiError, Reply};
use crate::fields::{Fields, Row, merged};
use crate::forms::vhost::{VhostForm, set_limit, show_vhost};
use crate::json::Integer;
use crate::listing;

struct VhostRow(Value, Totals);

impl Row for VhostRow {
    fn render(&self, fields: &mut Fields) {
        self.0.render(fields);
        Depth(&self.1).render(fields);
        fields.put("message_stats", MessageStats(&self.1));
    }
}

pub async fn list(call: Call) -> Reply {
    let names = call.each_vhost(Tag::Monitoring, |vhost| vhost.name.clone());
    listing::list(&call, names, |name| name, async |names| load(&call, names).await).await
}

pub async fn get(call: Call) -> Reply {
    listing::single(&call, load(&call, vec![call.name()]).await?)
}

pub async fn put(mut call: Call) -> Reply {
    let form = call.body::<VhostForm>().await?.flattened();
    if form.protected_from_deletion {
        return Err(ApiError::bad("Leveret does not support protected_from_deletion"));
    }
    let name = call.name();
    let current = call.broker.catalog(|catalog| Some(catalog.vhosts.get(&name)?.options.clone()));
    let options = form.options(current.clone().unwrap_or_default())?;
    call.broker
        .change(CatalogCommand::PutVhost { name, options, creator: Some(call.caller.name().clone()) })
        .await?;
    stored(current.is_some())
}

pub async fn delete(call: Call) -> Reply {
    call.broker.change(CatalogCommand::DeleteVhost(call.name())).await?;
    done()
}

pub async fn limits(call: Call) -> Reply {
    let show = |vhost: &Vhost| {
        (!vhost.limits.is_empty()).then(|| json!({ "vhost": vhost.name, "value": vhost.limits }))
    };
    listing::values(&call, call.each_vhost(Tag::Monitoring, show).into_iter().flatten().collect()).await
}

pub async fn put_limit(mut call: Call) -> Reply {
    #[derive(Deserialize)]
    struct Form {
        value: Integer,
    }
    let Form { value } = call.body().await?;
    call.change_vhost(set_limit(&call.name(), Some(value))?).await?;
    done()
}

pub async fn delete_limit(call: Call) -> Reply {
    call.change_vhost(set_limit(&call.name(), None)?).await?;
    done()
}

async fn load(Call { broker, .. }: &Call, names: Vec<Name>) -> Result<Vec<VhostRow>, ApiError> {
    broker.catch_up().await;
    let (held, live) = (broker.held_counts().await?, broker.live_members());
    let state = |node| (node_name(node), if live.contains(&node) { "running" } else { "nodedown" });
    let shared = json!({ "tracing": false, "cluster_state": Value::from_iter(broker.members().into_iter().map(state)) });
    let mut rows = Vec::new();
    for name in names {
        if let Some(vhost) = broker.catalog(|catalog| catalog.vhosts.get(&name).map(show_vhost)) {
            rows.push(VhostRow(merged(vhost, shared.clone()), broker.totals(&name, &held).await?));
        }
    }
    Ok(rows)
}
