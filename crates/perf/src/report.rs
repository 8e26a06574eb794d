//! The result of a run, as text or JSON. `docs/perf.md` defines the fields.

use std::{
    fmt,
    io::{self, Write},
};

use anyhow::Result;
use nix::sys::{
    resource::{UsageWho, getrusage},
    time::{TimeVal, TimeValLike},
};
use serde::Serialize;

use crate::trial::{Counts, Latencies};

#[derive(Serialize)]
pub struct Report {
    pub started_at: f64,
    pub seconds: f64,
    pub total: u64,
    pub rate: f64,
    pub publish_rate: f64,
    #[serde(flatten)]
    pub counts: Counts,
    pub lost: Option<u64>,
    pub doubled: Option<u64>,
    pub early: Option<u64>,
    pub latency_ms: Option<Percentiles>,
    pub confirm_latency_ms: Option<Percentiles>,
    pub cpu: Cpu,
    pub timeline: Vec<Sample>,
}

impl Report {
    pub fn print(&self, json: bool) -> Result<()> {
        let text = if json { serde_json::to_string(self)? } else { self.to_string() };
        Ok(writeln!(io::stdout(), "{text}")?)
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(f, "rate       {:.0}/s ({} in {:.2} s)", self.rate, self.total, self.seconds)?;
        let Counts { published, confirmed, nacked, received, .. } = self.counts;
        if published > 0 {
            let rate = self.publish_rate;
            writeln!(f, "published  {published} at {rate:.0}/s: {confirmed} confirmed, {nacked} nacked")?;
        }
        if let (Some(lost), Some(doubled), Some(early)) = (self.lost, self.doubled, self.early) {
            writeln!(f, "received   {received}: {lost} lost, {doubled} doubled, {early} early")?;
        }
        for (label, latency) in [("latency", &self.latency_ms), ("confirms", &self.confirm_latency_ms)] {
            if let Some(Percentiles { p50, p90, p99, p999, max }) = latency {
                writeln!(
                    f,
                    "{label:10} p50 {p50:.2}  p90 {p90:.2}  p99 {p99:.2}  p99.9 {p999:.2}  max {max:.2} ms"
                )?;
            }
        }
        let [user, system] = [self.cpu.user_seconds, self.cpu.system_seconds]
            .map(|seconds| seconds * 1e6 / self.total.max(1) as f64);
        write!(f, "own CPU    {user:.2} µs each, and {system:.2} µs in the kernel")
    }
}

#[derive(Serialize)]
pub struct Percentiles {
    p50: f64,
    p90: f64,
    p99: f64,
    p999: f64,
    max: f64,
}

impl Percentiles {
    pub fn of(Latencies(micros): &Latencies) -> Option<Self> {
        let at = |quantile| micros.value_at_quantile(quantile) as f64 / 1000.0;
        (!micros.is_empty()).then(|| Self {
            p50: at(0.5),
            p90: at(0.9),
            p99: at(0.99),
            p999: at(0.999),
            max: at(1.0),
        })
    }
}

/// The generator's own CPU time.
#[derive(Clone, Copy, Serialize)]
pub struct Cpu {
    user_seconds: f64,
    system_seconds: f64,
}

impl Cpu {
    pub fn used() -> Result<Self> {
        let usage = getrusage(UsageWho::RUSAGE_SELF)?;
        let seconds = |time: TimeVal| time.num_microseconds() as f64 / 1e6;
        Ok(Self { user_seconds: seconds(usage.user_time()), system_seconds: seconds(usage.system_time()) })
    }

    pub fn since(self, earlier: Self) -> Self {
        Self {
            user_seconds: self.user_seconds - earlier.user_seconds,
            system_seconds: self.system_seconds - earlier.system_seconds,
        }
    }
}

/// The counts so far, at one moment of the run.
#[derive(Clone, Copy, Default, Serialize)]
pub struct Sample {
    pub seconds: f64,
    #[serde(flatten)]
    pub counts: Counts,
}

impl Sample {
    pub fn rates_since(&self, earlier: &Self) -> String {
        let (now, then) = (self.counts, earlier.counts);
        let mut line = format!("{:4.0} s", self.seconds);
        for (label, now, then) in [
            ("published", now.published, then.published),
            ("confirmed", now.confirmed, then.confirmed),
            ("nacked", now.nacked, then.nacked),
            ("received", now.received, then.received),
            ("operations", now.operations, then.operations),
        ] {
            if now > 0 {
                line += &format!("  {label} {:.0}/s", (now - then) as f64 / (self.seconds - earlier.seconds));
            }
        }
        line
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::clock::MILLISECOND;

    #[test]
    fn percentiles_are_in_milliseconds_and_absent_without_samples() {
        let mut latencies = Latencies::default();
        assert!(Percentiles::of(&latencies).is_none());
        (1..=100).for_each(|step| latencies.record(0, step * MILLISECOND / 100));
        let percentiles = Percentiles::of(&latencies).unwrap();
        assert_eq!((percentiles.p50, percentiles.p99, percentiles.max), (0.5, 0.99, 1.0));
    }

    #[test]
    fn progress_shows_the_rates_of_the_last_interval() {
        let sample = |seconds, received| Sample { seconds, counts: Counts { received, ..Counts::default() } };
        assert_eq!(sample(3.0, 500).rates_since(&sample(1.0, 100)), "   3 s  received 200/s");
    }
}
