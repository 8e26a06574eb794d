//! The members of the cluster.

use leveret_broker::{NodeReport, NodeStatus};
use leveret_model::ids::NodeName;
use serde_json::{Value, json};

use crate::call::Call;
use crate::error::Reply;
use crate::fields::merged;
use crate::{RABBITMQ_VERSION, VERSION, listing};

pub async fn list(call: Call) -> Reply {
    listing::values(&call, call.broker.nodes().await.iter().map(show).collect()).await
}

pub async fn get(call: Call) -> Reply {
    let nodes = call.broker.nodes().await;
    listing::single(
        &call,
        nodes.iter().filter(|status| call.selects("name", &node_name(status.node))).map(show),
    )
}

/// Tools split a node's name at the `@`.
pub fn node_name(node: NodeName) -> String {
    format!("leveret@{node}")
}

pub fn show_listeners(report: &NodeReport) -> impl Iterator<Item = Value> {
    report.listeners.iter().map(|(protocol, address)| {
        json!({ "node": node_name(report.node), "protocol": protocol, "ip_address": address.ip(), "port": address.port() })
    })
}

fn show(NodeStatus { node, leads, report }: &NodeStatus) -> Value {
    let member = json!({
        "name": node_name(*node),
        "type": "disc",
        "running": report.is_some(),
        "being_drained": false,
        "partitions": [],
        "shards_led": leads,
    });
    let Some(report) = report else { return member };
    let process = json!({
        "uptime": report.uptime.as_millis() as u64,
        "os_pid": report.process_id.to_string(),
        "processors": report.processors,
        "mem_used": report.resident_bytes,
        "fd_used": report.open_files,
        "mem_alarm": false,
        "disk_free_alarm": false,
        "rates_mode": "basic",
        "leveret_version": VERSION,
        "rabbitmq_version": RABBITMQ_VERSION,
    });
    merged(member, process)
}
