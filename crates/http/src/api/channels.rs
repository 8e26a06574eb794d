//! Channels and consumers, as their connections describe them.

use std::collections::HashMap;
use std::rc::Rc;

use leveret_broker::{Broker, ChannelReport, ConnectionReport, ConsumerReport, QueueStats};
use leveret_model::field::FieldValue;
use serde_json::{Value, json};

use super::connections::{connection_name, selected, visible};
use super::nodes::node_name;
use crate::access::Tag;
use crate::call::Call;
use crate::error::{ApiError, Reply};
use crate::fields::{Fields, Row};
use crate::json::Shown;
use crate::listing;

struct ChannelRow {
    name: String,
    channel: ChannelReport,
    connection: Rc<ConnectionReport>,
}

impl Row for ChannelRow {
    fn render(&self, fields: &mut Fields) {
        let Self { name, channel, connection } = self;
        let row = json!({
            "name": name,
            "number": channel.number,
            "node": node_name(connection.node),
            "user": connection.user,
            "vhost": connection.vhost,
            "state": "running",
            "connection_details": {
                "name": connection_name(connection),
                "peer_host": connection.peer.remote.ip(),
                "peer_port": connection.peer.remote.port(),
            },
            "consumer_count": channel.consumers.len(),
            "confirm": channel.confirm,
            "transactional": channel.transactional,
            "prefetch_count": channel.prefetch,
            "global_prefetch_count": channel.global_prefetch,
            "messages_unacknowledged": channel.unacknowledged,
            "messages_unconfirmed": channel.unconfirmed,
            "messages_uncommitted": channel.uncommitted,
        });
        row.render(fields);
    }
}

pub async fn list(call: Call) -> Reply {
    listing::list(&call, rows(selected(&call).await?), |row| &row.name, async |rows| Ok(rows)).await
}

pub async fn get(call: Call) -> Reply {
    listing::single(
        &call,
        rows(visible(&call).await).into_iter().filter(|row| call.selects("name", &row.name)),
    )
}

/// Whoever sees a virtual host sees who consumes in it.
pub async fn consumers(call: Call) -> Reply {
    let vhosts = call.each_vhost(Tag::Monitoring, |vhost| vhost.name.clone());
    let mut connections = call.broker.connections().await;
    connections.retain(|connection| vhosts.binary_search(&connection.vhost).is_ok());
    listing::values(&call, show_consumers(&call.broker, &connections).await?).await
}

pub async fn show_consumers(
    broker: &Broker,
    connections: &[ConnectionReport],
) -> Result<Vec<Value>, ApiError> {
    let (mut rows, mut ids, mut queues) = (Vec::new(), Vec::new(), Vec::new());
    for connection in connections {
        let channels = connection
            .channels
            .iter()
            .flat_map(|channel| channel.consumers.iter().map(move |id| (id, channel)));
        let channels: HashMap<_, _> = channels.collect();
        for consumer in &connection.consumers {
            let queue = broker.catalog(|catalog| {
                let vhost = catalog.vhosts.get(&connection.vhost)?;
                let queue = vhost.queues.get(&consumer.queue)?;
                Some((queue.address, queue.settings(&consumer.queue, &vhost.policies).consumer_timeout))
            });
            let Some((address, timeout)) = queue else { continue };
            let channel = channels.get(&consumer.id).map(|channel| channel_details(connection, channel));
            rows.push(show_consumer(connection, consumer, channel, timeout.map_or(0, |timeout| timeout.0)));
            ids.push(consumer.id);
            queues.push(address);
        }
    }
    let mark_waiting = |index: usize, stats: QueueStats| {
        if stats.report.sole_consumer.is_some_and(|sole| sole != ids[index]) {
            rows[index]["active"] = false.into();
            rows[index]["activity_status"] = "waiting".into();
        }
    };
    broker.queue_stats(&queues, mark_waiting).await?;
    Ok(rows)
}

fn show_consumer(
    connection: &ConnectionReport,
    ConsumerReport { queue, options, .. }: &ConsumerReport,
    channel: Option<Value>,
    queue_timeout: u64,
) -> Value {
    let own_timeout = options.arguments.get("x-consumer-timeout").and_then(FieldValue::as_integer);
    json!({
        "consumer_tag": options.tag,
        "queue": { "name": queue, "vhost": connection.vhost },
        "channel_details": channel,
        "ack_required": !options.no_ack,
        "exclusive": options.exclusive,
        "prefetch_count": options.prefetch,
        "consumer_timeout": own_timeout.map_or(queue_timeout, i64::unsigned_abs),
        "arguments": Shown(&options.arguments),
        "active": true,
        "activity_status": "up",
    })
}

fn channel_details(connection: &ConnectionReport, channel: &ChannelReport) -> Value {
    json!({
        "name": channel_name(connection, channel),
        "number": channel.number,
        "connection_name": connection_name(connection),
        "node": node_name(connection.node),
        "user": connection.user,
        "peer_host": connection.peer.remote.ip(),
        "peer_port": connection.peer.remote.port(),
    })
}

fn channel_name(connection: &ConnectionReport, channel: &ChannelReport) -> String {
    format!("{} ({})", connection_name(connection), channel.number)
}

fn rows(connections: Vec<ConnectionReport>) -> Vec<ChannelRow> {
    let rows = connections.into_iter().flat_map(|mut connection| {
        let channels = std::mem::take(&mut connection.channels);
        let connection = Rc::new(connection);
        channels.into_iter().map(move |channel| ChannelRow {
            name: channel_name(&connection, &channel),
            channel,
            connection: connection.clone(),
        })
    });
    rows.collect()
}
