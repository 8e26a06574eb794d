//! The workloads that repeat one operation: declaring queues, and churn.

use std::sync::Arc;

use amq_protocol::protocol::queue;
use anyhow::Result;
use tokio::task::JoinSet;

use crate::{clock::Nanos, meter::Meter, pace::Quota, report::Report, trial::Trial};

/// One client's turns at the operation.
pub struct Turns {
    trial: Arc<Trial>,
    index: u32,
    quota: Quota,
    done: u64,
    began: Option<Nanos>,
}

impl Turns {
    /// Counts the turn that has just ended, and tells whether to take another.
    fn another(&mut self) -> bool {
        let now = self.trial.clock.now();
        if let Some(began) = self.began.replace(now) {
            self.done += 1;
            let figures = &mut self.trial.tally.lock().figures;
            figures.counts.operations += 1;
            figures.latency.record(began, now);
            figures.last_result = now;
        }
        self.quota.allows(self.done, now)
    }
}

pub async fn run<F>(trial: &Arc<Trial>, client: fn(Turns) -> F) -> Result<Report>
where
    F: Future<Output = Result<()>> + Send + 'static,
{
    let mut meter = Meter::start(trial, "run")?;
    let (start, mut clients) = (trial.clock.now(), JoinSet::new());
    for index in 0..trial.args.clients {
        let quota = Quota::share(&trial.args, start, index, trial.args.clients);
        clients.spawn(client(Turns { trial: trial.clone(), index, quota, done: 0, began: None }));
    }
    meter.finish(&mut clients, &mut JoinSet::new()).await?;
    meter.report()
}

pub async fn declare(mut turns: Turns) -> Result<()> {
    let mut client = turns.trial.connect(turns.index).await?;
    while turns.another() {
        let index = {
            let mut tally = turns.trial.tally.lock();
            tally.declared += 1;
            tally.declared - 1
        };
        client.call(turns.trial.topology().declare_queue(index)).await?;
    }
    Ok(client.close().await?)
}

pub async fn churn_connections(mut turns: Turns) -> Result<()> {
    while turns.another() {
        turns.trial.connect(turns.index).await?.close().await?;
    }
    Ok(())
}

pub async fn churn_queues(mut turns: Turns) -> Result<()> {
    let mut client = turns.trial.connect(turns.index).await?;
    while turns.another() {
        let queue = client.call(queue::Declare { exclusive: true, ..Default::default() }).await?.queue;
        client.call(queue::Delete { queue, ..Default::default() }).await?;
    }
    Ok(client.close().await?)
}
