//! The exchanges and queues that the flows run through. None is durable, since that must make no difference.

use std::time::Duration;

use amq_protocol::protocol::{exchange, queue};
use amq_protocol::types::FieldTable;
use leveret_perf::client::{Client, Error};
use leveret_tests::table;

use super::Workload;
use crate::flow::{JOBS, ORDERED, PARKED, consumed_queues};
use crate::history::Event;

pub const DEFINITIONS: &str = r#"{
    "users": [{"name": "chaos", "password": "chaos", "tags": ["administrator"]}],
    "permissions": [{"user": "chaos", "vhost": "/", "configure": ".*", "write": ".*", "read": ".*"}]
}"#;

const BUILD_PAUSE: Duration = Duration::from_millis(700);

pub async fn declare(workload: &Workload) -> Result<(), Error> {
    // Queues go where the node that declares them leads, so all nodes take turns.
    let mut clients = Vec::new();
    for node in 0..workload.nodes.len() {
        clients.push(workload.connect(node).await?);
    }
    for (turn, name) in consumed_queues().into_iter().chain(["expiring"]).enumerate() {
        let arguments = match name {
            JOBS => dead_letters_to("dead"),
            "expiring" => dead_letters_to("due"),
            _ if ORDERED.contains(&name) => table! { "x-single-active-consumer": true },
            _ => table! {},
        };
        let declare =
            queue::Declare { queue: name.into(), durable: name == PARKED, arguments, ..Default::default() };
        clients[turn % workload.nodes.len()].call(declare).await?;
    }

    let client = &mut clients[0];
    let (exchange, kind, arguments) =
        ("later".into(), "x-delayed-message".into(), table! { "x-delayed-type": "direct" });
    client.call(exchange::Declare { exchange, kind, arguments, ..Default::default() }).await?;
    for name in ORDERED {
        bind(client, name, "amq.direct", name).await?;
    }
    bind(client, "left", "amq.fanout", "").await?;
    bind(client, "right", "amq.fanout", "").await?;
    bind(client, "due", "later", "due").await?;
    bind(client, "every-key", "amq.topic", "#").await
}

/// Makes new queues and bindings, which every node's publisher then tries at once.
pub(super) async fn build(workload: &Workload, node: usize, mut client: Client) -> Result<(), Error> {
    loop {
        let (is_last, key) = (workload.is_calm(), workload.next_number());
        let name = format!("new-{key}");
        let arguments = table! {
            "x-message-ttl": 0, "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "new-keys",
        };
        client.call(queue::Declare { queue: name.as_str().into(), arguments, ..Default::default() }).await?;
        bind(&mut client, &name, "amq.topic", &key.to_string()).await?;
        workload.recorder.record(Event::Bound { node });
        if is_last {
            return Ok(());
        }
        workload.bound.lock().push(key);
        tokio::time::sleep(BUILD_PAUSE).await;
    }
}

fn dead_letters_to(queue: &str) -> FieldTable {
    table! { "x-dead-letter-exchange": "", "x-dead-letter-routing-key": queue }
}

async fn bind(client: &mut Client, queue: &str, exchange: &str, key: &str) -> Result<(), Error> {
    let (queue, exchange, routing_key) = (queue.into(), exchange.into(), key.into());
    client.call(queue::Bind { queue, exchange, routing_key, ..Default::default() }).await.map(drop)
}
