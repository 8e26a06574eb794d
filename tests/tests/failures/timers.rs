//! Thousands of confirmed messages that the broker holds, and must release to one queue over some seconds.

use std::collections::HashMap;
use std::time::Instant;

use lapin::options::BasicNackOptions;
use leveret_tests::*;

const DELAY_QUEUES: usize = 8;
const PER_KIND: usize = 1_000;
const REJECTED: usize = 600;
const GATE_TTL: u64 = 800;

/// When each message that has yet to arrive is due at the earliest, by body.
#[derive(Clone, Default)]
pub struct Timers(HashMap<String, Instant>);

impl Timers {
    /// Nothing here is durable, but for `amq.fanout`, which half of the delay queues dead-letter to.
    pub async fn declare(client: &Client) {
        client.exchange("transient", "fanout").await;
        client.delayed_exchange("timers").await;
        client.queue("due").await;
        for exchange in ["transient", "amq.fanout", "timers"] {
            client.bind("due", exchange, "due").await;
        }
        for (number, exchange) in (0..DELAY_QUEUES).zip(["transient", "amq.fanout"].into_iter().cycle()) {
            let arguments = table! { "x-message-ttl": 5_000, "x-dead-letter-exchange": exchange };
            client.queue_with(&format!("delay-{number}"), arguments).await;
        }
        // The gate admits a hundred at a time, so the other rejected messages stay on their way to it.
        let jobs = table! { "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "gate" };
        let gate = table! {
            "x-max-length": 100, "x-overflow": "reject-publish",
            "x-message-ttl": GATE_TTL, "x-dead-letter-exchange": "transient",
        };
        client.queue_with("jobs", jobs).await;
        client.queue_with("gate", gate).await;
    }

    pub async fn set(client: &Client) -> Self {
        let mut timers = Self::default();
        client.publish_all("", "jobs", (0..REJECTED).map(|number| format!("rejected-{number}"))).await;

        let mut confirms = Vec::new();
        for number in 0..PER_KIND {
            let delay = 2_000 + 4 * number as u64;
            let expiring = timers.add(format!("expiring-{number}"), delay.min(5_000)).expiring(delay);
            confirms.push(client.send("", &format!("delay-{}", number % DELAY_QUEUES), expiring).await);
            let delayed = timers.add(format!("delayed-{number}"), delay).delayed(delay);
            confirms.push(client.send("timers", "due", delayed).await);
        }
        for confirm in confirms {
            assert!(soon("a confirm", confirm).await.unwrap().is_ack());
        }

        let worker = client.sibling().await;
        let mut jobs = worker.consume("jobs").await;
        for job in jobs.hold(REJECTED).await {
            timers.add(job.text().to_owned(), GATE_TTL);
        }
        worker.basic_nack(0, BasicNackOptions { multiple: true, requeue: false }).await.unwrap();
        worker.close_channel().await;
        timers
    }

    fn add(&mut self, body: String, delay: u64) -> Message {
        self.0.insert(body.clone(), Instant::now() + millis(delay));
        message(body)
    }

    /// Takes one delivery off the list, where it must still be, and be due.
    pub async fn receive(&mut self, inbox: &mut Inbox) -> Received {
        let what = format!("{} more messages, such as {:?}", self.0.len(), self.0.keys().next().unwrap());
        let received = tokio::time::timeout(PATIENCE / 2, inbox.next()).await.expect(&what);
        let due = self.0.remove(received.text()).unwrap_or_else(|| panic!("{} came twice", received.text()));
        let early = due.saturating_duration_since(Instant::now());
        assert!(early.is_zero(), "{} came {early:?} early", received.text());
        received
    }

    /// Every kind of message has begun to arrive.
    pub fn are_under_way(&self) -> bool {
        [("expiring", PER_KIND), ("delayed", PER_KIND), ("rejected", REJECTED)]
            .into_iter()
            .all(|(kind, total)| self.0.keys().filter(|body| body.starts_with(kind)).count() <= total - 100)
    }

    pub fn some_are_not_due(&self) -> bool {
        self.0.values().any(|due| *due > Instant::now())
    }

    pub fn all_arrived(&self) -> bool {
        self.0.is_empty()
    }
}
