//! The cluster at a glance.

use leveret_broker::{Name, Totals};
use leveret_model::catalog::CatalogCommand;
use leveret_model::routing::{DELAYED_TYPE, Routing};
use serde::Deserialize;
use serde_json::{Value, json};

use super::connections::visible;
use super::nodes::{node_name, show_listeners};
use super::stats::{Depth, MessageStats};
use crate::access::Tag;
use crate::call::{Call, done};
use crate::error::Reply;
use crate::fields::Columns;
use crate::{PRODUCT, RABBITMQ_VERSION, VERSION, listing};

/// The flags that frameworks look for before they start.
const FEATURE_FLAGS: [(&str, &str); 5] = [
    ("detailed_queues_endpoint", "GET /api/queues/detailed"),
    ("implicit_default_bindings", "Every queue is bound to the default exchange"),
    ("quorum_queue", "Queues of type quorum"),
    ("stream_queue", "At-least-once dead-lettering, which RabbitMQ ties to this flag; there are no streams"),
    ("virtual_host_metadata", "Descriptions, tags and default queue types of virtual hosts"),
];

/// Leveret does not count these, but typed clients cannot read an overview without them.
const CHURN: [&str; 7] = [
    "channel_closed",
    "channel_created",
    "connection_closed",
    "connection_created",
    "queue_created",
    "queue_declared",
    "queue_deleted",
];

pub async fn get(call: Call) -> Reply {
    let broker = &call.broker;
    let (connections, nodes, ()) = tokio::join!(visible(&call), broker.nodes(), broker.catch_up());
    let vhosts = call
        .each_vhost(Tag::Monitoring, |vhost| (vhost.name.clone(), vhost.queues.len(), vhost.exchanges.len()));
    let (held, mut totals) = (broker.held_counts().await?, Totals::default());
    for (vhost, ..) in &vhosts {
        totals = totals + broker.totals(vhost, &held).await?;
    }
    let reports =
        nodes.iter().filter_map(|node| node.report.as_ref()).filter(|_| call.caller.has(Tag::Monitoring));
    let listeners: Vec<_> = reports.flat_map(show_listeners).collect();
    let contexts = listeners.iter().filter(|listener| listener["protocol"] == "http").map(|listener| {
        json!({ "node": listener["node"], "description": "Management API", "path": "/", "port": listener["port"].to_string() })
    });
    let exchange_types = Routing::ALL.map(Routing::name).into_iter().chain([DELAYED_TYPE]);
    let exchange_types =
        exchange_types.map(|name| json!({ "name": name, "description": name, "enabled": true }));
    let overview = json!({
        "product_name": PRODUCT,
        "product_version": VERSION,
        "leveret_version": VERSION,
        "rabbitmq_version": RABBITMQ_VERSION,
        "management_version": RABBITMQ_VERSION,
        "erlang_version": "",
        "erlang_full_version": "",
        "cluster_name": broker.cluster_name(),
        "node": node_name(broker.node_name()),
        "rates_mode": "basic",
        "default_queue_type": "classic",
        "exchange_types": Value::from_iter(exchange_types),
        "message_stats": MessageStats(&totals),
        "queue_totals": Columns::default().value(&Depth(&totals)),
        "object_totals": {
            "connections": connections.len(),
            "channels": connections.iter().map(|connection| connection.channels.len()).sum::<usize>(),
            "consumers": totals.consumers,
            "queues": vhosts.iter().map(|(_, queues, _)| queues).sum::<usize>(),
            "exchanges": vhosts.iter().map(|(.., exchanges)| exchanges).sum::<usize>(),
        },
        "churn_rates": Value::from_iter(CHURN.map(|key| (key, 0))),
        "statistics_db_event_queue": 0,
        "contexts": Value::from_iter(contexts),
        "listeners": listeners,
    });
    listing::object(&call, overview)
}

pub async fn cluster_name(call: Call) -> Reply {
    listing::object(&call, json!({ "name": call.broker.cluster_name() }))
}

pub async fn rename_cluster(mut call: Call) -> Reply {
    #[derive(Deserialize)]
    struct Form {
        name: Name,
    }
    let Form { name } = call.body().await?;
    call.broker.change(CatalogCommand::SetClusterName(name)).await?;
    done()
}

pub async fn global_parameters(call: Call) -> Reply {
    listing::values(&call, vec![crate::definitions::cluster_name_parameter(&call.broker)]).await
}

pub async fn global_parameter(call: Call) -> Reply {
    let parameter = crate::definitions::cluster_name_parameter(&call.broker);
    listing::single(&call, (parameter["name"] == *call.name()).then_some(parameter))
}

pub async fn feature_flags(call: Call) -> Reply {
    let flags = FEATURE_FLAGS.map(|(name, description)| {
        json!({
            "name": name, "desc": description, "doc_url": "",
            "state": "enabled", "stability": "required", "provided_by": "leveret",
        })
    });
    listing::values(&call, flags.into()).await
}
