//! Message rates. The counters are replicated, so a node gets the whole cluster's by sampling its own replicas.

use std::ops::Add;
use std::sync::Arc;
use std::time::{Duration, Instant};

use leveret_model::error::Error;
use leveret_model::ids::QueueId;
use leveret_model::queue::QueueReport;
use leveret_model::shard::Shard;
use rustc_hash::FxHashMap;

use crate::node::Node;

const INTERVAL: Duration = Duration::from_secs(5);

/// What is measured of a queue: as counts, or as their change per second.
#[derive(Debug, Default, Clone, Copy, PartialEq)]
pub struct Figures<T> {
    pub ready: T,
    pub unacknowledged: T,
    pub published: T,
    pub delivered: T,
    pub redelivered: T,
    pub acknowledged: T,
    pub dead_lettered: T,
    pub deduplicated: T,
}

/// Only the queues that changed between the last two samples.
pub(super) type Rates = FxHashMap<QueueId, Figures<f64>>;

/// One shard's queues in order of id, without those that were never used.
struct Sample {
    taken: Instant,
    queues: Vec<(QueueId, Figures<u64>)>,
}

impl<T> Figures<T> {
    fn zip<R>(self, other: Self, combine: impl Fn(T, T) -> R) -> Figures<R> {
        Figures {
            ready: combine(self.ready, other.ready),
            unacknowledged: combine(self.unacknowledged, other.unacknowledged),
            published: combine(self.published, other.published),
            delivered: combine(self.delivered, other.delivered),
            redelivered: combine(self.redelivered, other.redelivered),
            acknowledged: combine(self.acknowledged, other.acknowledged),
            dead_lettered: combine(self.dead_lettered, other.dead_lettered),
            deduplicated: combine(self.deduplicated, other.deduplicated),
        }
    }
}

impl<T: Add<Output = T>> Add for Figures<T> {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        self.zip(other, T::add)
    }
}

impl From<&QueueReport> for Figures<u64> {
    fn from(QueueReport { ready, unacknowledged, counters, .. }: &QueueReport) -> Self {
        Self {
            ready: *ready,
            unacknowledged: *unacknowledged,
            published: counters.published,
            delivered: counters.delivered,
            redelivered: counters.redelivered,
            acknowledged: counters.acknowledged,
            dead_lettered: counters.dead_lettered,
            deduplicated: counters.deduplicated,
        }
    }
}

impl Sample {
    fn take(shard: &Shard) -> Self {
        let all = shard.reports().map(|(id, report)| (id, Figures::from(&report)));
        Self {
            taken: Instant::now(),
            queues: all.filter(|(_, counts)| *counts != Figures::default()).collect(),
        }
    }

    fn rates_since<'a>(&'a self, earlier: &'a Self) -> impl Iterator<Item = (QueueId, Figures<f64>)> + 'a {
        let seconds = (self.taken - earlier.taken).as_secs_f64();
        let mut earlier = earlier.queues.iter().peekable();
        self.queues.iter().filter_map(move |(id, now)| {
            while earlier.next_if(|(other, _)| other < id).is_some() {}
            let before =
                earlier.next_if(|(other, _)| other == id).map(|(_, before)| *before).unwrap_or_default();
            (*now != before)
                .then(|| (*id, now.zip(before, |now, before| (now as f64 - before as f64) / seconds)))
        })
    }
}

pub(crate) async fn keep_sampling(node: Arc<Node>) {
    let mut samples = Vec::new();
    let mut service = node.service.subscribe();
    loop {
        // A replica that is catching up replays hours in seconds, which is nobody's rate.
        if node.serving_run().is_none() {
            samples.clear();
            _ = service.changed().await;
            continue;
        }
        let Ok(rates) = resample(&node, &mut samples).await else { return };
        *node.observations.rates.write() = rates;
        tokio::time::sleep(INTERVAL).await;
    }
}

async fn resample(node: &Node, samples: &mut Vec<Sample>) -> Result<Rates, Error> {
    let mut rates = Rates::default();
    for (index, shard) in node.shards.iter().enumerate() {
        let sample = shard.read(Sample::take).await?;
        match samples.get_mut(index) {
            Some(earlier) => {
                rates.extend(sample.rates_since(earlier));
                *earlier = sample;
            }
            None => samples.push(sample),
        }
    }
    Ok(rates)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_queues_that_changed_have_a_rate() {
        let sample = |taken, queues: &[(u64, u64)]| {
            let queue = |&(id, ready)| (QueueId(id), Figures { ready, ..Figures::default() });
            Sample { taken, queues: queues.iter().map(queue).collect() }
        };
        let earlier = sample(Instant::now(), &[(1, 5), (2, 7), (4, 30)]);
        let later = sample(earlier.taken + INTERVAL, &[(2, 7), (3, 10), (4, 5)]);

        let rates: Vec<_> = later.rates_since(&earlier).map(|(id, rates)| (id.0, rates.ready)).collect();

        assert_eq!(rates, [(3, 2.0), (4, -5.0)]);
    }
}
