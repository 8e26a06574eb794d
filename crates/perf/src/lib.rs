//! `leveret perf`: a load generator for any AMQP 0-9-1 broker.
//!
//! It often shares a machine with the broker that it measures, so it must cost far less: frames are
//! rendered once and parsed in place, and the clock, the lock and the socket are touched once a batch.
//! It knows nothing of Leveret's insides.

mod args;
pub mod client;
mod clock;
mod confirms;
mod consumer;
mod delivery;
mod ids;
mod ledger;
mod message;
mod messages;
mod meter;
mod operations;
mod pace;
mod publisher;
mod report;
mod topology;
mod trial;

use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use tokio::runtime::Builder;

pub use args::Args;
use args::Workload;
use client::Client;
use report::Report;
use trial::Trial;

/// Runs the workload and prints its report. Fails if a message was lost.
pub fn run(args: Args) -> Result<()> {
    let trial = Arc::new(Trial::new(args)?);
    let runtime = match trial.args.threads {
        1 => Builder::new_current_thread().enable_all().build()?,
        threads => Builder::new_multi_thread().worker_threads(threads.into()).enable_all().build()?,
    };
    runtime.block_on(async {
        // Without a broker there is nothing to measure, and nothing to clean up either.
        trial.connect(0).await?.close().await?;
        let outcome = unless_interrupted(measure(&trial)).await.and_then(|report| {
            report.print(trial.args.json)?;
            let lost = report.lost.unwrap_or(0);
            ensure!(lost == 0, "messages lost: {lost}");
            Ok(())
        });
        let cleaned = unless_interrupted(topology::remove(&trial)).await;
        outcome.and(cleaned.context("cannot delete the queues of this run"))
    })
}

async fn measure(trial: &Arc<Trial>) -> Result<Report> {
    let mut idle: Vec<Client> = Vec::new();
    for index in 0..trial.args.idle_connections {
        idle.push(trial.connect(index).await.with_context(|| format!("idle connection {index}"))?);
    }
    let report = match trial.args.workload {
        Workload::Messages => messages::run(trial).await?,
        Workload::Declare => operations::run(trial, operations::declare).await?,
        Workload::ConnectionChurn => operations::run(trial, operations::churn_connections).await?,
        Workload::QueueChurn => operations::run(trial, operations::churn_queues).await?,
    };
    for client in idle {
        client.close().await.context("an idle connection did not last")?;
    }
    Ok(report)
}

async fn unless_interrupted<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::select! {
        outcome = work => outcome,
        _ = tokio::signal::ctrl_c() => Err(anyhow!("interrupted")),
    }
}
