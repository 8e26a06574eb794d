//! A node's life as a series of runs: it begins one, serves while that lasts, closes its clients, and begins again.

use std::sync::Arc;
use std::time::Duration;

use futures::future::try_join_all;
use leveret_cluster::Group;
use leveret_model::catalog::CatalogEntry;
use leveret_model::codec::encode;
use leveret_model::error::Error;
use leveret_model::ids::RunId;
use leveret_model::shard::Command;
use tokio::time::{sleep, timeout};

use crate::node::{Node, Service};
use crate::replica::{HOUSEKEEPING, SetRun};

/// After this long without a word, the cluster ends a node's run, and the node gives it up.
pub(crate) const SILENCE: Duration = Duration::from_secs(3);

pub(crate) async fn keep_running(node: Arc<Node>) {
    loop {
        let run = begin(&node).await;
        set_run(&node, Some(run));
        let serve = async {
            if catch_up(&node, run).await.is_ok() && set_service(&node, Service::Serving(run)) {
                tracing::info!(node = node.cluster.node(), %run, "ready");
            }
            std::future::pending().await
        };
        let reason: &str = tokio::select! { reason = serve => reason, reason = end(&node, run) => reason };
        if !set_service(&node, Service::Waiting) {
            return;
        }
        tracing::warn!(%run, "closing all connections: {reason}");
        set_run(&node, None);
        node.close_connections(reason);
    }
}

async fn begin(node: &Node) -> RunId {
    let name = node.cluster.node();
    let mut nonce = rand::random();
    let mut changes = node.catalog_index.subscribe();
    let mut leadership = node.catalog_group.leadership();
    let latest = || node.catalog.read().nodes.get(&name).copied();
    loop {
        let before = latest();
        match before.filter(|latest| latest.nonce == nonce) {
            Some(own) if node.is_live(own.run) => return own.run,
            Some(_) => nonce = rand::random(),
            None => {}
        }
        if leadership.borrow_and_update().leader.is_some() && node.cluster.has_majority(SILENCE) {
            let after = before.map(|latest| latest.run);
            node.catalog_group.propose(encode(&CatalogEntry::BeginRun { node: name, nonce, after }));
        }
        let news = async { while latest() == before && changes.changed().await.is_ok() {} };
        tokio::select! {
            _ = timeout(2 * HOUSEKEEPING, news) => {}
            _ = leadership.changed() => {}
        }
    }
}

/// Readiness tells an operator that the next node may go down, so it waits for this one's votes too.
async fn catch_up(node: &Node, run: RunId) -> Result<(), Error> {
    // An answer from a shard shows that this node's replica has everything before it.
    try_join_all(node.shards.iter().map(|shard| shard.ask(run, Command::Tick))).await?;
    while !node.shards.iter().map(|shard| &shard.group).chain([&node.catalog_group]).all(Group::is_voter) {
        sleep(HOUSEKEEPING / 5).await;
    }
    Ok(())
}

async fn end(node: &Node, run: RunId) -> &'static str {
    let mut changes = node.catalog_index.subscribe();
    loop {
        if !node.is_live(run) {
            return "the cluster lost touch with this node";
        }
        if !node.cluster.has_majority(SILENCE) {
            return "this node is cut off from the majority of the cluster";
        }
        _ = timeout(HOUSEKEEPING, changes.changed()).await;
    }
}

fn set_run(node: &Node, run: Option<RunId>) {
    node.catalog_actor.do_send(SetRun(run));
    node.shards.iter().for_each(|shard| shard.actor.do_send(SetRun(run)));
}

/// False: the node is stopping, and stays so.
fn set_service(node: &Node, next: Service) -> bool {
    node.service.send_if_modified(|service| {
        let goes_on = !matches!(service, Service::Stopping(_));
        if goes_on {
            *service = next;
        }
        goes_on
    })
}
