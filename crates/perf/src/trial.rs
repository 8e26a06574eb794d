//! What the connections of one run share.

use anyhow::{Context, Result};
use hdrhistogram::Histogram;
use parking_lot::Mutex;
use serde::Serialize;

use crate::{
    args::Args,
    client::{Client, Url, parse_url},
    clock::{Clock, Nanos},
    ledger::Ledger,
    topology::Topology,
};

pub struct Trial {
    pub args: Args,
    pub clock: Clock,
    pub tally: Mutex<Tally>,
    name: String,
    urls: Vec<Url>,
    consumer_urls: Vec<Url>,
}

#[derive(Default)]
pub struct Tally {
    pub ledger: Ledger,
    pub figures: Figures,
    /// How many queues the declare workload has named.
    pub declared: u32,
    /// Whether the run reached its report.
    pub finished: bool,
}

/// Starts afresh when the measurement does, unlike the ledger.
#[derive(Default)]
pub struct Figures {
    pub counts: Counts,
    pub early: u64,
    pub latency: Latencies,
    pub confirm_latency: Latencies,
    pub last_publish: Nanos,
    /// When the last delivery came or the last operation ended.
    pub last_result: Nanos,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize)]
pub struct Counts {
    pub published: u64,
    pub confirmed: u64,
    pub nacked: u64,
    pub received: u64,
    pub operations: u64,
}

/// In microseconds, to three digits.
pub struct Latencies(pub Histogram<u64>);

impl Default for Latencies {
    fn default() -> Self {
        Self(Histogram::new_with_max(u64::MAX / 1000, 3).expect("the bounds are valid"))
    }
}

impl Latencies {
    #[inline]
    pub fn record(&mut self, from: Nanos, to: Nanos) {
        self.0.saturating_record(to.saturating_sub(from) / 1000);
    }
}

impl Trial {
    pub fn new(args: Args) -> Result<Self> {
        args.check()?;
        let parse = |urls: &[String]| urls.iter().map(|url| parse_url(url)).collect::<Result<Vec<_>, _>>();
        Ok(Self {
            clock: Clock::start(),
            tally: Mutex::default(),
            name: args.name.clone().unwrap_or_else(|| format!("perf-{:08x}", rand::random::<u32>())),
            urls: parse(&args.url)?,
            consumer_urls: parse(if args.consumer_url.is_empty() { &args.url } else { &args.consumer_url })?,
            args,
        })
    }

    pub fn topology(&self) -> Topology<'_> {
        Topology { args: &self.args, name: &self.name }
    }

    pub async fn connect(&self, index: u32) -> Result<Client> {
        connect(&self.urls, index).await
    }

    pub async fn connect_consumer(&self, index: u32) -> Result<Client> {
        connect(&self.consumer_urls, index).await
    }
}

async fn connect(urls: &[Url], index: u32) -> Result<Client> {
    let url = &urls[index as usize % urls.len()];
    let (host, port) = (&url.authority.host, url.authority.port);
    Client::connect(url).await.with_context(|| format!("cannot connect to {host}:{port}"))
}
