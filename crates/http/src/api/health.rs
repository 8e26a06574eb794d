//! Health checks. A node that cannot serve answers each with 503 before it gets here.

use actix_web::HttpResponse;
use leveret_broker::{Error, QueueOptions, Settlement};
use leveret_model::message::{Message, Properties};
use serde_json::json;

use super::messages::{send, take};
use super::nodes::node_name;
use crate::call::Call;
use crate::error::{ApiError, Reply};

const ALIVENESS_QUEUE: &str = "aliveness-test";

pub async fn serving(call: Call) -> Reply {
    verdict(call.broker.is_ready(), "this node is not serving clients")
}

pub async fn node(call: Call) -> Reply {
    let nodes = call.broker.nodes().await;
    let status = nodes.iter().find(|status| call.selects("name", &node_name(status.node)));
    verdict(status.ok_or(ApiError::NotFound)?.report.is_some(), "the node is not serving clients")
}

/// Whether this node can be stopped without stopping the cluster.
pub async fn quorum(call: Call) -> Reply {
    let nodes = call.broker.nodes().await;
    let others =
        nodes.iter().filter(|status| status.node != call.broker.node_name() && status.report.is_some());
    verdict(
        nodes.len() == 1 || others.count() > nodes.len() / 2,
        "without this node there would be no majority",
    )
}

pub async fn port(call: Call) -> Reply {
    let port: u16 = call.name().parse().map_err(|_| ApiError::bad("a port is a number up to 65535"))?;
    verdict(
        call.broker.listeners().iter().any(|(_, address)| address.port() == port),
        "nothing listens on this port",
    )
}

pub async fn protocol(call: Call) -> Reply {
    let (wanted, listeners) = (call.name().to_lowercase(), call.broker.listeners());
    let is_served = |name| {
        let name = if matches!(name, "amqp091" | "amqp0-9-1") { "amqp" } else { name };
        listeners.iter().any(|(protocol, _)| **protocol == *name)
    };
    verdict(wanted.split(',').all(is_served), "nothing listens for this protocol")
}

/// Sends a message through a queue. Checks that overlap may take each other's, but each adds one first.
pub async fn aliveness(call: Call) -> Reply {
    let session = call.session()?;
    match session.declare_queue(ALIVENESS_QUEUE, QueueOptions::default()).await {
        // An import may have brought it, with other settings.
        Ok(_) | Err(Error::Inequivalent { .. }) => {}
        Err(error) => return Err(error.into()),
    }
    send(&session, Message::new(b"", ALIVENESS_QUEUE.as_bytes(), Properties::NONE, b"alive")).await?;
    let taken = take(&session, ALIVENESS_QUEUE, 1, Settlement::Ack).await?;
    verdict(!taken.is_empty(), "the test message did not come back")
}

fn verdict(is_well: bool, otherwise: &str) -> Reply {
    Ok(if is_well {
        HttpResponse::Ok().json(json!({ "status": "ok" }))
    } else {
        HttpResponse::ServiceUnavailable().json(json!({ "status": "failed", "reason": otherwise }))
    })
}
