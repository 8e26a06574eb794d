//! How many messages are where.

use std::collections::BTreeMap;
use std::ops::Add;

use futures::future::try_join_all;
use leveret_model::error::Error;
use leveret_model::ids::{ExchangeId, QueueAddress, QueueId, ShardId};
use leveret_model::queue::QueueReport;

use super::{Figures, STRIDE};
use crate::Broker;

#[derive(Debug, Default, Clone)]
pub struct QueueStats {
    pub report: QueueReport,
    pub rates: Figures<f64>,
}

/// The sum over some queues, and the exchanges beside them.
#[derive(Debug, Default, Clone, Copy)]
pub struct Totals {
    pub counts: Figures<u64>,
    pub rates: Figures<f64>,
    /// Held for later delivery, or waiting out a retry back-off.
    pub delayed: u64,
    pub consumers: u64,
}

impl From<&QueueStats> for Totals {
    fn from(QueueStats { report, rates }: &QueueStats) -> Self {
        Self {
            counts: report.into(),
            rates: *rates,
            delayed: report.delayed,
            consumers: report.consumers.into(),
        }
    }
}

impl Add for Totals {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            counts: self.counts + other.counts,
            rates: self.rates + other.rates,
            delayed: self.delayed + other.delayed,
            consumers: self.consumers + other.consumers,
        }
    }
}

impl Broker {
    /// How many messages each exchange holds for later delivery.
    pub async fn held_counts(&self) -> Result<BTreeMap<ExchangeId, u64>, Error> {
        let reads =
            self.0.shards.iter().map(|shard| shard.read(|shard| shard.held_counts().collect::<Vec<_>>()));
        let mut counts = BTreeMap::new();
        for (exchange, count) in try_join_all(reads).await?.into_iter().flatten() {
            *counts.entry(exchange).or_default() += count;
        }
        Ok(counts)
    }

    /// `held` is from [`Broker::held_counts`], which serves any number of virtual hosts.
    pub async fn totals(&self, vhost: &str, held: &BTreeMap<ExchangeId, u64>) -> Result<Totals, Error> {
        let (mut totals, mut queues) = (Totals::default(), Vec::new());
        self.scan(
            vhost,
            |vhost| &vhost.exchanges,
            |_, exchange| totals.delayed += held.get(&exchange.id).unwrap_or(&0),
        );
        self.scan(vhost, |vhost| &vhost.queues, |_, queue| queues.push(queue.address));
        self.queue_stats(&queues, |_, stats| totals = totals + Totals::from(&stats)).await?;
        Ok(totals)
    }

    /// Visits each with its index, but for those that their shard does not have yet, or any more.
    pub async fn queue_stats(
        &self,
        queues: &[QueueAddress],
        mut visit: impl FnMut(usize, QueueStats),
    ) -> Result<(), Error> {
        for (first, stride) in (0..).step_by(STRIDE).zip(queues.chunks(STRIDE)) {
            let mut by_shard: BTreeMap<ShardId, Vec<(usize, QueueId)>> = BTreeMap::new();
            for (index, queue) in (first..).zip(stride) {
                by_shard.entry(queue.shard).or_default().push((index, queue.id));
            }
            let reads = by_shard.into_iter().map(|(shard, queues)| {
                self.0.shard(shard).read(|shard| {
                    queues
                        .into_iter()
                        .filter_map(|(index, id)| Some((index, shard.report(id)?)))
                        .collect::<Vec<_>>()
                })
            });
            let reports = try_join_all(reads).await?;
            let rates = self.0.observations.rates.read();
            for (index, report) in reports.into_iter().flatten() {
                visit(
                    index,
                    QueueStats { report, rates: rates.get(&queues[index].id).copied().unwrap_or_default() },
                );
            }
        }
        Ok(())
    }
}
