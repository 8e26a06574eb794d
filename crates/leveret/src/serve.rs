//! `leveret serve`: wires the parts of a node together and runs it.

use std::net::TcpListener;
use std::path::Path;

use actix::{Arbiter, System};
use anyhow::Context;
use leveret_broker::Broker;
use leveret_cluster::{Cluster, Config};
use leveret_http::definitions::{Definitions, import_at_boot};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;

use crate::config::Settings;

/// Raft does a fraction of the work that the state machines and connections do.
const WORKERS_PER_RAFT_THREAD: usize = 3;

pub fn run(settings: Settings) -> anyhow::Result<()> {
    System::new().block_on(serve(settings))
}

async fn serve(settings: Settings) -> anyhow::Result<()> {
    let mut stop = Box::pin(stop_signal()?);
    let definitions = settings.definitions.as_deref().map(read_definitions).transpose()?;
    let amqp = listen("AMQP", &settings.amqp_addr)?;
    let http = listen("HTTP", &settings.http_addr)?;
    let listeners = [("amqp", amqp.local_addr()?), ("http", http.local_addr()?)];
    let (started, broker) = watch::channel(None);
    actix::spawn(leveret_http::serve(http, broker)?);

    let (cluster, replicas) = tokio::select! {
        started = Cluster::start(cluster_config(&settings)) => started?,
        () = turn_away(&amqp) => unreachable!("it runs until it is dropped"),
        () = &mut stop => return Ok(()),
    };
    let workers = (0..settings.workers).map(|_| Arbiter::new().handle()).collect();
    let broker = Broker::start(cluster, replicas, workers).await;
    listeners.into_iter().for_each(|(protocol, address)| broker.announce_listener(protocol, address));
    if let Some((path, file)) = definitions {
        let outcome = tokio::select! {
            imported = import_at_boot(&broker, &file) => imported.err().map(Err),
            () = turn_away(&amqp) => unreachable!("it runs until it is dropped"),
            () = &mut stop => Some(Ok(())),
        };
        if let Some(exit) = outcome {
            broker.begin_stop();
            broker.stop().await;
            return exit.with_context(|| format!("nothing was imported from {path:?}"));
        }
    }
    started.send_replace(Some(broker.clone()));

    let stop = async {
        stop.await;
        tracing::info!("stopping");
        broker.begin_stop();
    };
    leveret_amqp::serve(tokio::net::TcpListener::from_std(amqp)?, broker.clone(), stop).await;
    broker.stop().await;
    Ok(())
}

/// A file that is not even well formed stops the node before it has joined anything.
fn read_definitions(path: &Path) -> anyhow::Result<(&Path, Vec<u8>)> {
    let file = std::fs::read(path).with_context(|| format!("cannot read {path:?}"))?;
    Definitions::parse(&file).with_context(|| format!("{path:?} is not a definitions file"))?;
    Ok((path, file))
}

fn cluster_config(settings: &Settings) -> Config {
    Config {
        data_dir: settings.data_dir.clone(),
        node: settings.node_id,
        listen: settings.cluster_addr.clone(),
        peers: settings.peers.clone(),
        secret: settings.cluster_secret.as_ref().map(|secret| secret.expose().into()),
        shards: settings.shards,
        threads: settings.workers.div_ceil(WORKERS_PER_RAFT_THREAD),
    }
}

/// Ports are bound first, so that one in use stops the node before it has joined anything.
fn listen(protocol: &str, address: &str) -> anyhow::Result<TcpListener> {
    let listener =
        TcpListener::bind(address).with_context(|| format!("cannot listen for {protocol} on {address}"))?;
    // The default backlog of 128 drops connections when a failed node's clients all arrive at once.
    nix::sys::socket::listen(&listener, nix::sys::socket::Backlog::MAXCONN)?;
    listener.set_nonblocking(true)?;
    tracing::info!(address = %listener.local_addr()?, "listening for {protocol}");
    Ok(listener)
}

/// A client that is left waiting would not try the next node.
async fn turn_away(listener: &TcpListener) {
    let mut ticks = tokio::time::interval(std::time::Duration::from_millis(50));
    loop {
        ticks.tick().await;
        while listener.accept().is_ok() {}
    }
}

fn stop_signal() -> anyhow::Result<impl Future<Output = ()>> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}
