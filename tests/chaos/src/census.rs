//! Asks a node's management API what it holds.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::net::SocketAddr;

use anyhow::{Context, Result, ensure};
use leveret_tests::http;
use serde_json::Value;

use crate::clients::LOGIN;
use crate::history::{Census, Count};

pub async fn take(node: SocketAddr) -> Result<Census> {
    let count = |queue: &Value| {
        let count =
            Count { arrived: queue["message_stats"]["publish"].as_u64()?, left: queue["messages"].as_u64()? };
        Some((queue["name"].as_str()?.to_owned(), count))
    };
    let queues = get(node, "queues/%2F?columns=name,messages,message_stats").await?;
    let queues = queues.as_array().and_then(|queues| queues.iter().map(count).collect());
    let scheduled = get(node, "scheduled/%2F?truncate=0").await?["items"].as_array().map(Vec::len);
    let definitions = get(node, "definitions").await?.to_string();
    Ok(Census {
        queues: queues.context("the list of queues is malformed")?,
        scheduled: scheduled.context("the schedule is malformed")?,
        definitions: BuildHasherDefault::<DefaultHasher>::default().hash_one(definitions),
    })
}

async fn get(node: SocketAddr, path: &str) -> Result<Value> {
    let reply = http::request("GET", node, &format!("/api/{path}"), Some(LOGIN)).await?;
    ensure!(reply.status == 200, "{path}: {} {}", reply.status, reply.body);
    Ok(serde_json::from_str(&reply.body)?)
}
