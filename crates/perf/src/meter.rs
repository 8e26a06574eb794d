//! Watches a run: prints progress, keeps the timeline, and notices when nothing moves any more.

use std::{
    io::{self, Write},
    time::Duration,
};

use anyhow::{Result, ensure};
use tokio::task::JoinSet;

use crate::{
    args::Workload,
    clock::{MILLISECOND, Nanos, SECOND, nanos, seconds},
    report::{Cpu, Percentiles, Report, Sample},
    trial::{Counts, Figures, Trial},
};

const GLANCE: Duration = Duration::from_millis(20);

type Tasks = JoinSet<Result<()>>;

pub struct Meter<'a> {
    trial: &'a Trial,
    phase: &'static str,
    start: Nanos,
    cpu_at_start: Cpu,
    timeline: Vec<Sample>,
    /// The counts at the last glance, and when they last changed.
    latest: (Counts, Nanos),
}

impl<'a> Meter<'a> {
    pub fn start(trial: &'a Trial, phase: &'static str) -> Result<Self> {
        trial.tally.lock().figures = Figures::default();
        let (start, cpu_at_start) = (trial.clock.now(), Cpu::used()?);
        Ok(Self {
            trial,
            phase,
            start,
            cpu_at_start,
            timeline: Vec::new(),
            latest: (Counts::default(), start),
        })
    }

    /// Waits for all `tasks`. Fails if one of them or of `others` does, or if the broker stalls.
    pub async fn finish(&mut self, tasks: &mut Tasks, others: &mut Tasks) -> Result<()> {
        let patience = self.trial.args.patience;
        while !tasks.is_empty() {
            ensure!(self.glance().await < nanos(patience), "the broker has not answered for {patience:?}");
            reap(tasks)?;
            reap(others)?;
        }
        Ok(())
    }

    /// Waits until nothing is missing, or until what is missing must count as lost.
    pub async fn wait_for_deliveries(&mut self, consumers: &mut Tasks) -> Result<()> {
        let longest_wait = self.trial.args.wait_ms().map_or(0, |range| range.end() * MILLISECOND);
        let patience = nanos(self.trial.args.patience) + longest_wait;
        while self.trial.tally.lock().ledger.missing() > 0 && self.glance().await < patience {
            reap(consumers)?;
        }
        Ok(())
    }

    /// Returns for how long nothing has moved.
    async fn glance(&mut self) -> Nanos {
        tokio::time::sleep(GLANCE).await;
        let (now, counts) = (self.trial.clock.now(), self.trial.tally.lock().figures.counts);
        if counts != self.latest.0 {
            self.latest = (counts, now);
        }
        let previous = self.timeline.last().copied().unwrap_or_default();
        if (now - self.start) / SECOND > previous.seconds as u64 {
            let sample = Sample { seconds: seconds(now - self.start), counts };
            if !self.trial.args.quiet {
                // Progress that cannot be shown is no reason to stop.
                let _ = writeln!(io::stderr(), "{} {}", self.phase, sample.rates_since(&previous));
            }
            self.timeline.push(sample);
        }
        now - self.latest.1
    }

    pub fn report(self) -> Result<Report> {
        let (args, mut tally) = (&self.trial.args, self.trial.tally.lock());
        tally.finished = true;
        let (figures, counts) = (&tally.figures, tally.figures.counts);
        let accepted = counts.published - counts.nacked;
        let (total, end) = match (args.workload, args.consumers) {
            (Workload::Messages, 0) => (accepted, figures.last_publish),
            (Workload::Messages, _) => (counts.received - tally.ledger.doubled(), figures.last_result),
            _ => (counts.operations, figures.last_result),
        };
        let elapsed = |end: Nanos| seconds(end.saturating_sub(self.start));
        let rate = |count, end| if end > self.start { count as f64 / elapsed(end) } else { 0.0 };
        let audited = args.workload == Workload::Messages && args.consumers > 0;
        Ok(Report {
            started_at: seconds(self.start),
            seconds: elapsed(end),
            total,
            rate: rate(total, end),
            publish_rate: rate(accepted, figures.last_publish),
            counts,
            lost: audited.then(|| tally.ledger.missing()),
            doubled: audited.then(|| tally.ledger.doubled()),
            early: audited.then_some(figures.early),
            latency_ms: Percentiles::of(&figures.latency),
            confirm_latency_ms: Percentiles::of(&figures.confirm_latency),
            cpu: Cpu::used()?.since(self.cpu_at_start),
            timeline: self.timeline,
        })
    }
}

fn reap(tasks: &mut Tasks) -> Result<()> {
    while let Some(outcome) = tasks.try_join_next() {
        outcome??;
    }
    Ok(())
}
