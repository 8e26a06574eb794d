//! Queues.

use std::collections::HashMap;
use std::rc::Rc;

use leveret_broker::{Name, QueueStats, Totals};
use leveret_model::catalog::{Policies, PolicyKind, QueueRecord};
use serde_json::{Value, json};

use super::channels::show_consumers;
use super::nodes::node_name;
use super::stats::{Depth, MessageStats};
use crate::call::{Call, done, stored};
use crate::error::{ApiError, Reply};
use crate::fields::{Fields, Row};
use crate::forms::topology::{QueueForm, queue_arguments};
use crate::json::Shown;
use crate::listing;

/// What the queues of one virtual host have in common.
struct Surroundings {
    vhost: Name,
    policies: Policies,
    placement: Rc<Placement>,
}

struct Placement {
    /// By shard.
    leaders: Vec<Option<String>>,
    members: Vec<String>,
    online: Vec<String>,
}

struct QueueRow {
    name: Name,
    record: QueueRecord,
    stats: QueueStats,
    around: Rc<Surroundings>,
}

impl Row for QueueRow {
    fn render(&self, fields: &mut Fields) {
        let Self { name, record, stats, around } = self;
        let Surroundings { vhost, policies, placement } = &**around;
        let (totals, subject) = (Totals::from(stats), record.subject(name));
        let leader = &placement.leaders[usize::from(record.address.shard.0)];
        let policy = |kind| policies.winner(kind, subject).map(|(name, _)| name);

        fields.put("name", name);
        fields.put("vhost", vhost);
        fields.put("type", record.queue_type.name());
        fields.put("durable", record.options.durable);
        fields.put("auto_delete", record.options.auto_delete);
        fields.put("exclusive", record.options.exclusive);
        fields.put_with("arguments", || Shown(queue_arguments(record)));
        fields.put_with("policy", || policy(PolicyKind::User));
        fields.put_with("operator_policy", || policy(PolicyKind::Operator));
        fields.put_with("effective_policy_definition", || Shown(policies.definition(subject)));
        fields.put_with("delivery_limit", || {
            record.settings(name, policies).delivery_limit.map_or_else(|| json!("unlimited"), Value::from)
        });
        fields.put("state", if leader.is_some() { "running" } else { "down" });
        fields.put("node", leader.as_ref().or(placement.members.first()));
        fields.put("leader", leader);
        fields.put("members", &placement.members);
        fields.put("online", &placement.online);
        fields.put("shard", record.address.shard);
        fields.put("consumers", totals.consumers);
        Depth(&totals).render(fields);
        fields.put("message_bytes_ready", stats.report.ready_bytes);
        fields.put("message_stats", MessageStats(&totals));
    }
}

struct Detailed(QueueRow, Vec<Value>);

impl Row for Detailed {
    fn render(&self, fields: &mut Fields) {
        self.0.render(fields);
        fields.put("consumer_details", &self.1);
    }
}

pub async fn list(call: Call) -> Reply {
    let mut keys = Vec::new();
    for vhost in call.vhost_names() {
        call.broker.scan(&vhost, |vhost| &vhost.queues, |name, _| keys.push((vhost.clone(), name.clone())));
    }
    listing::list(&call, keys, |(_, name)| name, async |keys| load(&call, keys).await).await
}

pub async fn get(call: Call) -> Reply {
    let queue = load(&call, vec![(call.vhost(), call.name())]).await?.pop().ok_or(ApiError::NotFound)?;
    let mut connections =
        if queue.stats.report.consumers > 0 { call.broker.connections().await } else { Vec::new() };
    connections.retain(|connection| connection.vhost == call.vhost());
    for connection in &mut connections {
        connection.consumers.retain(|consumer| consumer.queue == queue.name);
    }
    let consumers = show_consumers(&call.broker, &connections).await?;
    listing::object(&call, Detailed(queue, consumers))
}

pub async fn put(mut call: Call) -> Reply {
    let options = call.body::<QueueForm>().await?.options();
    let existed = find(&call).is_ok();
    call.session()?.declare_queue(&call.name(), options).await?;
    stored(existed)
}

pub async fn delete(call: Call) -> Reply {
    find(&call)?;
    call.session()?.delete_queue(&call.name(), call.flag("if-unused")?, call.flag("if-empty")?).await?;
    done()
}

pub async fn purge(call: Call) -> Reply {
    call.session()?.purge_queue(&call.name()).await?;
    done()
}

fn find(call: &Call) -> Result<(), ApiError> {
    call.in_vhost(|vhost| vhost.queues.get(&call.name()).map(drop))
}

/// Leaves out the queues that have gone since they were listed.
async fn load(Call { broker, .. }: &Call, keys: Vec<(Name, Name)>) -> Result<Vec<QueueRow>, ApiError> {
    broker.catch_up().await;
    let placement = Rc::new(Placement {
        leaders: broker.leaders().into_iter().map(|leader| leader.map(node_name)).collect(),
        members: broker.members().into_iter().map(node_name).collect(),
        online: broker.live_members().into_iter().map(node_name).collect(),
    });
    let mut vhosts = HashMap::new();
    let rows = keys.into_iter().filter_map(|(vhost, name)| {
        broker.catalog(|catalog| {
            let home = catalog.vhosts.get(&vhost)?;
            let QueueRecord { address, queue_type, ref options, owner, .. } = *home.queues.get(&name)?;
            let record = QueueRecord {
                address,
                queue_type,
                options: options.clone(),
                owner,
                inbound: Default::default(),
            };
            let around = vhosts.entry(vhost.clone()).or_insert_with(|| {
                Rc::new(Surroundings { vhost, policies: home.policies.clone(), placement: placement.clone() })
            });
            Some(QueueRow { name, record, stats: QueueStats::default(), around: around.clone() })
        })
    });
    let mut rows: Vec<_> = rows.collect();
    let addresses: Vec<_> = rows.iter().map(|row| row.record.address).collect();
    broker.queue_stats(&addresses, |index, stats| rows[index].stats = stats).await?;
    Ok(rows)
}
