//! Exchanges.

use leveret_broker::{ExchangeOptions, Name};
use leveret_model::catalog::{PolicyKind, Subject};

use crate::call::{Call, done, stored};
use crate::error::{ApiError, Reply};
use crate::fields::{Fields, Row};
use crate::forms::topology::{ExchangeForm, show_exchange};
use crate::listing;

struct ExchangeRow {
    vhost: Name,
    name: Name,
    kind: &'static str,
    options: ExchangeOptions,
    policy: Option<Name>,
    held: u64,
}

impl Row for ExchangeRow {
    fn render(&self, fields: &mut Fields) {
        show_exchange(&self.name, self.kind, &self.options).render(fields);
        fields.put("vhost", &self.vhost);
        fields.put("policy", &self.policy);
        fields.put("messages_delayed", self.held);
    }
}

pub async fn list(call: Call) -> Reply {
    let mut keys = Vec::new();
    for vhost in call.vhost_names() {
        call.broker.scan(
            &vhost,
            |vhost| &vhost.exchanges,
            |name, _| keys.push((vhost.clone(), name.clone())),
        );
    }
    listing::list(&call, keys, |(_, name)| name, async |keys| load(&call, keys).await).await
}

pub async fn get(call: Call) -> Reply {
    listing::single(&call, load(&call, vec![(call.vhost(), call.exchange("name"))]).await?)
}

pub async fn put(mut call: Call) -> Reply {
    let (kind, options) = call.body::<ExchangeForm>().await?.kind_and_options();
    let existed = find(&call).is_ok();
    call.session()?.declare_exchange(&call.exchange("name"), &kind, options).await?;
    stored(existed)
}

pub async fn delete(call: Call) -> Reply {
    find(&call)?;
    call.session()?.delete_exchange(&call.exchange("name"), call.flag("if-unused")?).await?;
    done()
}

fn find(call: &Call) -> Result<(), ApiError> {
    call.in_vhost(|vhost| vhost.exchanges.get(&call.exchange("name")).map(drop))
}

async fn load(Call { broker, .. }: &Call, keys: Vec<(Name, Name)>) -> Result<Vec<ExchangeRow>, ApiError> {
    broker.catch_up().await;
    let held = broker.held_counts().await?;
    let rows = keys.into_iter().filter_map(|(vhost, name)| {
        broker.catalog(|catalog| {
            let home = catalog.vhosts.get(&vhost)?;
            let exchange = home.exchanges.get(&name)?;
            let policy = home.policies.winner(PolicyKind::User, Subject { name: &name, queue_type: None });
            Some(ExchangeRow {
                kind: exchange.type_name(),
                options: exchange.options.clone(),
                policy: policy.map(|(name, _)| name.clone()),
                held: held.get(&exchange.id).copied().unwrap_or(0),
                vhost,
                name,
            })
        })
    });
    Ok(rows.collect())
}
