//! The workload of messages: set up, fill the backlog, publish and consume, wait for the last one.

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use tokio::{
    sync::{mpsc, watch},
    task::JoinSet,
};

use crate::{
    consumer::Consumer, message::Templates, meter::Meter, pace::Quota, publisher::Publisher, report::Report,
    topology, trial::Trial,
};

/// How long consumers stay after the last message that was owed, in case a double follows it.
const LINGER: Duration = Duration::from_millis(50);

pub async fn run(trial: &Arc<Trial>) -> Result<Report> {
    let args = &trial.args;
    let templates = Arc::new(Templates::new(trial.topology())?);
    let held = topology::declare(trial).await?;
    let owed = args.count.filter(|_| args.publishers == 0).map(|n| n.saturating_mul(args.copies().into()));
    trial.tally.lock().ledger.expect(owed.unwrap_or(held));

    let (mut publishing, mut consuming) = (JoinSet::new(), JoinSet::new());
    if args.backlog > 0 {
        publishing.spawn(Publisher::connect(trial, &templates, 0).await?.run(Quota::of(args.backlog)));
        Meter::start(trial, "backlog")?.finish(&mut publishing, &mut consuming).await?;
    }

    let (mut publishers, mut consumers) = (Vec::new(), Vec::new());
    for index in 0..args.publishers {
        publishers.push(Publisher::connect(trial, &templates, index).await?);
    }
    for index in 0..args.consumers {
        consumers.push(Consumer::connect(trial, index).await?);
    }

    let mut meter = Meter::start(trial, "run")?;
    let (stop, stopped) = watch::channel(());
    let (starting, mut started) = mpsc::channel(1);
    for consumer in consumers {
        consuming.spawn(consumer.run(starting.clone(), stopped.clone()));
    }
    drop(starting);
    started.recv().await;
    // Subscribing is part of a drain, since deliveries begin with it. Otherwise it is set-up.
    if held + args.backlog == 0 && args.publishers > 0 {
        meter = Meter::start(trial, "run")?;
    }
    let start = trial.clock.now();
    for (index, publisher) in (0..).zip(publishers) {
        publishing.spawn(publisher.run(Quota::share(args, start, index, args.publishers)));
    }
    meter.finish(&mut publishing, &mut consuming).await?;
    if args.consumers > 0 {
        meter.wait_for_deliveries(&mut consuming).await?;
        tokio::time::sleep(LINGER).await;
    }
    let report = meter.report()?;
    drop(stop);
    consuming.join_all().await.into_iter().collect::<Result<()>>()?;
    Ok(report)
}
