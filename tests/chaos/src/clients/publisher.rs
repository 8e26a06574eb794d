//! Publishes to every flow, and cancels. It sends nothing twice, so a second copy is the broker's doing.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use amq_protocol::frame::{AMQPContentHeader, AMQPFrame};
use amq_protocol::protocol::basic::{self, AMQPMethod};
use amq_protocol::protocol::{AMQPClass, BasicProperties, confirm};
use leveret_perf::client::{CHANNEL, Client, Error, put_body, render};
use leveret_tests::table;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use tokio::time::{MissedTickBehavior, interval};

use super::Workload;
use crate::flow::{Flow, Id, LARGEST_BODY, Message};
use crate::history::{Connection, Event};

/// Between two bursts anywhere in the cluster.
const PACE: Duration = Duration::from_millis(30);
const BURST: usize = 5;
const MAX_UNCONFIRMED: usize = 500;
const MAX_UNSENT_BYTES: usize = 4 << 20;

pub(super) struct Publisher<'a> {
    workload: &'a Workload,
    node: usize,
    random: StdRng,
    /// By when they are to be sent.
    cancels: BTreeSet<(Duration, Id)>,
    keys_tried: usize,
}

struct Link {
    client: Client,
    connection: Connection,
    last_tag: u64,
    unconfirmed: BTreeMap<u64, Sent>,
    /// The cancels that found nothing, by routing key.
    returned: BTreeSet<String>,
}

enum Sent {
    Message(Id),
    Cancel(Id),
}

impl<'a> Publisher<'a> {
    pub fn new(workload: &'a Workload, node: usize, seed: u64) -> Self {
        let random = StdRng::seed_from_u64(seed << 8 | node as u64);
        Self { workload, node, random, cancels: BTreeSet::new(), keys_tried: 0 }
    }

    pub async fn run(&mut self, mut client: Client) -> Result<(), Error> {
        client.call(confirm::Select { nowait: false }).await?;
        let (connection, (last_tag, unconfirmed, returned)) =
            (self.workload.next_number(), Default::default());
        let mut link = Link { client, connection, last_tag, unconfirmed, returned };
        let mut ticks = interval(PACE * self.workload.nodes.len() as u32);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut is_done = false;
        loop {
            tokio::select! {
                moved = link.client.transfer() => {
                    moved?;
                    self.take_answers(&mut link)?;
                }
                _ = ticks.tick(), if !is_done => {
                    is_done = self.workload.is_calm();
                    if is_done {
                        Flow::STANDING.into_iter().try_for_each(|flow| self.publish(&mut link, flow, 64, 300))?;
                    } else if link.unconfirmed.len() < MAX_UNCONFIRMED && link.client.outbox.len() < MAX_UNSENT_BYTES {
                        self.burst(&mut link)?;
                    }
                }
            }
        }
    }

    fn burst(&mut self, link: &mut Link) -> Result<(), Error> {
        let keys = self.workload.bound.lock()[self.keys_tried..].to_vec();
        self.keys_tried += keys.len();
        keys.into_iter().try_for_each(|key| self.publish(link, Flow::Bound(key), 64, 0))?;

        let flow = *Flow::STANDING.choose(&mut self.random).expect("there are some");
        for _ in 0..BURST {
            let size = self.random.random_range(16..if flow == Flow::Bulk { 200_000 } else { 2_000 });
            let wait = self.random.random_range(50..1_800);
            self.publish(link, flow, size, wait)?;
        }

        while let Some(&(at, id)) = self.cancels.first()
            && at <= self.workload.recorder.now()
        {
            self.cancels.pop_first();
            self.workload.recorder.record(Event::CancelSent(id));
            link.send("leveret.cancel", &id.to_string(), BasicProperties::default(), &[], Sent::Cancel(id))?;
        }

        if self.workload.surge.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1)).is_ok() {
            self.publish(link, Flow::Backlog, LARGEST_BODY, 0)?;
        }
        Ok(())
    }

    fn publish(&mut self, link: &mut Link, flow: Flow, size: usize, wait_ms: u64) -> Result<(), Error> {
        let (id, recorder) = (self.workload.next_number(), &self.workload.recorder);
        let wait = Duration::from_millis(if flow.waits() { wait_ms } else { 0 });
        let message = Message { id, flow, size, wait };
        let (queue, plain) = (flow.queues()[0].to_owned(), BasicProperties::default());
        let (exchange, key, properties) = match flow {
            Flow::Ordered(_) if id.is_multiple_of(2) => ("amq.direct", queue, plain),
            Flow::Ordered(_) | Flow::Shared | Flow::Rejected | Flow::Bulk | Flow::Backlog => {
                ("", queue, plain)
            }
            Flow::Fanout => ("amq.fanout", queue, plain),
            Flow::Bound(key) => ("amq.topic", key.to_string(), plain),
            Flow::Expiring => ("", "expiring".into(), plain.with_expiration(wait_ms.to_string().into())),
            Flow::Delayed | Flow::Unroutable => {
                ("later", queue, plain.with_headers(table! { "x-delay": wait_ms }))
            }
            Flow::Cancellable => {
                self.cancels.insert((recorder.now() + wait.mul_f64(self.random.random_range(0.0..1.3)), id));
                ("later", queue, plain.with_headers(table! { "x-delay": wait_ms, "x-schedule-id": id }))
            }
        };
        recorder.record(Event::Published { node: self.node, connection: link.connection, message });
        link.send(exchange, &key, properties, &message.body(), Sent::Message(id))
    }

    fn take_answers(&self, link: &mut Link) -> Result<(), Error> {
        let recorder = &self.workload.recorder;
        while let Some(frame) = link.client.inbox.next_frame()? {
            let Some(AMQPClass::Basic(method)) = frame.decode()? else { continue };
            match method {
                AMQPMethod::Return(returned) => _ = link.returned.insert(returned.routing_key.to_string()),
                AMQPMethod::Ack(basic::Ack { delivery_tag, multiple }) => {
                    let first = if multiple { 0 } else { delivery_tag };
                    for (_, sent) in link.unconfirmed.extract_if(first..=delivery_tag, |_, _| true) {
                        recorder.record(match sent {
                            Sent::Message(id) => {
                                self.workload.last_confirmed.fetch_max(id, Relaxed);
                                Event::Confirmed(id)
                            }
                            Sent::Cancel(id) => {
                                Event::CancelAnswered { id, found: !link.returned.remove(&id.to_string()) }
                            }
                        });
                    }
                }
                other => recorder.record(Event::Refused { node: self.node, words: format!("{other:?}") }),
            }
        }
        Ok(())
    }
}

impl Link {
    fn send(
        &mut self,
        exchange: &str,
        key: &str,
        properties: BasicProperties,
        body: &[u8],
        sent: Sent,
    ) -> Result<(), Error> {
        let mandatory = matches!(sent, Sent::Cancel(_));
        self.client.send(basic::Publish {
            exchange: exchange.into(),
            routing_key: key.into(),
            mandatory,
            immediate: false,
        })?;
        let header =
            AMQPContentHeader { class_id: basic::CLASS_ID, body_size: body.len() as u64, properties };
        self.client.outbox.extend_from_slice(&render(&AMQPFrame::Header(CHANNEL, header))?);
        put_body(&mut self.client.outbox, body, self.client.frame_max);
        self.last_tag += 1;
        self.unconfirmed.insert(self.last_tag, sent);
        Ok(())
    }
}
