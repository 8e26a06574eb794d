//! The connections of the whole cluster.

use std::time::UNIX_EPOCH;

use futures::future::join_all;
use leveret_broker::{ConnectionReport, Error};
use serde_json::json;

use super::nodes::node_name;
use crate::access::{Tag, header};
use crate::call::{Call, done};
use crate::error::{ApiError, Reply};
use crate::fields::{Fields, Row};
use crate::json::Shown;
use crate::listing;

struct ConnectionRow(String, ConnectionReport);

impl Row for ConnectionRow {
    fn render(&self, fields: &mut Fields) {
        let Self(name, ConnectionReport { node, user, vhost, since, peer, channels, .. }) = self;
        let given_name = peer.client_properties.get("connection_name").and_then(|name| name.as_str());
        let row = json!({
            "name": name,
            "user_provided_name": given_name,
            "node": node_name(*node),
            "user": user,
            "vhost": vhost,
            "state": "running",
            "type": "network",
            "protocol": "AMQP 0-9-1",
            "ssl": false,
            "auth_mechanism": peer.mechanism,
            "connected_at": since.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as u64,
            "host": peer.local.ip(),
            "port": peer.local.port(),
            "peer_host": peer.remote.ip(),
            "peer_port": peer.remote.port(),
            "timeout": peer.heartbeat,
            "frame_max": peer.frame_max,
            "channel_max": peer.channel_max,
            "channels": channels.len(),
        });
        row.render(fields);
        fields.put("client_properties", Shown(&peer.client_properties));
    }
}

pub async fn list(call: Call) -> Reply {
    listing::list(&call, rows(&call).await?, |row| &row.0, async |rows| Ok(rows)).await
}

pub async fn get(call: Call) -> Reply {
    listing::single(&call, rows(&call).await?)
}

pub async fn close(call: Call) -> Reply {
    let connections = selected(&call).await?;
    if connections.iter().any(|connection| connection.user != *call.caller.name()) {
        call.caller.require(Tag::Administrator)?;
    }
    let reason = header(&call.request, "x-reason").unwrap_or("closed through the management API");
    let closings =
        connections.iter().map(|connection| call.broker.close_connection(connection.id, reason.into()));
    if join_all(closings).await.contains(&false) { Err(Error::Unavailable.into()) } else { done() }
}

pub fn connection_name(connection: &ConnectionReport) -> String {
    format!("{} -> {}", connection.peer.remote, connection.peer.local)
}

/// The caller's own connections, or with the monitoring tag, everyone's.
pub async fn visible(call: &Call) -> Vec<ConnectionReport> {
    let mut connections = call.broker.connections().await;
    connections
        .retain(|connection| connection.user == *call.caller.name() || call.caller.has(Tag::Monitoring));
    connections
}

/// The visible connections that the path's `{vhost}`, `{user}` and `{connection}` mean.
pub async fn selected(call: &Call) -> Result<Vec<ConnectionReport>, ApiError> {
    if !call.selects("user", call.caller.name()) {
        call.caller.require(Tag::Monitoring)?;
    }
    let mut connections = visible(call).await;
    connections.retain(|connection| {
        call.selects("vhost", &connection.vhost)
            && call.selects("user", &connection.user)
            && call.selects("connection", &connection_name(connection))
    });
    if connections.is_empty() && call.has_segment("connection") {
        Err(ApiError::NotFound)
    } else {
        Ok(connections)
    }
}

async fn rows(call: &Call) -> Result<Vec<ConnectionRow>, ApiError> {
    Ok(selected(call)
        .await?
        .into_iter()
        .map(|report| ConnectionRow(connection_name(&report), report))
        .collect())
}
