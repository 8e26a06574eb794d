//! `leveret serve`: wires the parts of a node together and runs it.

use crate::config::Settings;

pub fn run(settings: Settings) -> anyhow::Result<()> {
    let Settings {
        data_dir,
        node_id,
        amqp_addr,
        http_addr,
        cluster_addr,
        peers,
        cluster_secret,
        shards,
        workers,
    } = settings;
    let has_secret = cluster_secret.is_some_and(|secret| !secret.expose().is_empty());
    tracing::info!(
        ?data_dir,
        node_id,
        amqp_addr,
        http_addr,
        cluster_addr,
        ?peers,
        has_secret,
        shards,
        workers
    );
    anyhow::bail!("this build cannot run a node")
}
