//! Consumes from every queue: rejects jobs, gives some of the shared messages back, and acknowledges the rest.

use std::collections::BTreeMap;
use std::time::Duration;

use amq_protocol::protocol::AMQPClass;
use amq_protocol::protocol::basic::{self, AMQPMethod};
use leveret_perf::client::{Client, Error, Frame, put_ack};
use tokio::time::{MissedTickBehavior, interval};

use super::{Workload, send};
use crate::flow::{BACKLOG, JOBS, SHARED, consumed_queues, identify};
use crate::history::{Connection, Delivery, Event};

const PREFETCH: u16 = 100;
/// How long a consumer of the shared queue lasts. A node that wakes from a freeze finds the next one waiting.
const TURN: Duration = Duration::from_millis(400);

struct Consumer<'a> {
    workload: &'a Workload,
    node: usize,
    client: Client,
    connection: Connection,
    /// By consumer tag.
    queues: BTreeMap<String, &'static str>,
    arriving: Option<basic::Deliver>,
    size: usize,
    body: Vec<u8>,
}

pub(super) async fn run(workload: &Workload, node: usize, mut client: Client) -> Result<(), Error> {
    client.call(basic::Qos { prefetch_count: PREFETCH, global: false }).await?;
    let (connection, (queues, arriving, size, body)) = (workload.next_number(), Default::default());
    let mut consumer = Consumer { workload, node, client, connection, queues, arriving, size, body };
    for queue in consumed_queues().into_iter().filter(|queue| ![SHARED, BACKLOG].contains(queue)) {
        consumer.subscribe(queue)?;
    }
    let mut shared = consumer.subscribe(SHARED)?;
    let mut turns = interval(TURN);
    turns.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut is_draining = false;
    loop {
        tokio::select! {
            moved = consumer.client.transfer() => {
                moved?;
                consumer.take_frames()?;
            }
            _ = turns.tick(), if !is_draining => {
                is_draining = workload.is_calm();
                if is_draining {
                    consumer.subscribe(BACKLOG)?;
                } else {
                    let consumer_tag = std::mem::replace(&mut shared, consumer.subscribe(SHARED)?).into();
                    send(&mut consumer.client, AMQPMethod::Cancel(basic::Cancel { consumer_tag, nowait: false }))?;
                }
            }
        }
    }
}

impl Consumer<'_> {
    fn subscribe(&mut self, queue: &'static str) -> Result<String, Error> {
        let tag = self.workload.next_number().to_string();
        self.client.send(basic::Consume {
            queue: queue.into(),
            consumer_tag: tag.as_str().into(),
            ..Default::default()
        })?;
        self.queues.insert(tag.clone(), queue);
        Ok(tag)
    }

    fn take_frames(&mut self) -> Result<(), Error> {
        while let Some(frame) = self.client.inbox.next_frame()? {
            match frame {
                Frame::Header(header) => {
                    let size = header.get(4..).and_then(<[u8]>::first_chunk).ok_or(Error::Malformed)?;
                    self.size = u64::from_be_bytes(*size) as usize;
                    self.body.clear();
                }
                Frame::Body(bytes) => self.body.extend_from_slice(bytes),
                _ => {
                    match frame.decode()? {
                        Some(AMQPClass::Basic(AMQPMethod::Deliver(deliver))) => self.arriving = Some(deliver),
                        Some(AMQPClass::Basic(cancel @ AMQPMethod::Cancel(_))) => {
                            let words = format!("{cancel:?}");
                            self.workload.recorder.record(Event::Refused { node: self.node, words });
                        }
                        _ => {}
                    }
                    continue;
                }
            }
            if self.body.len() >= self.size {
                self.settle()?;
            }
        }
        Ok(())
    }

    fn settle(&mut self) -> Result<(), Error> {
        let basic::Deliver { consumer_tag, delivery_tag, redelivered, .. } =
            self.arriving.take().ok_or(Error::Malformed)?;
        let queue = *self.queues.get(consumer_tag.as_str()).ok_or(Error::Malformed)?;
        let id = identify(&self.body);
        let requeued = queue == SHARED && !redelivered && id.is_some_and(|id| id.is_multiple_of(3));
        let (connection, size) = (self.connection, self.body.len());
        self.workload.recorder.record(Event::Delivered(Delivery {
            connection,
            queue,
            id,
            size,
            redelivered,
            requeued,
        }));
        if requeued || queue == JOBS {
            return send(
                &mut self.client,
                AMQPMethod::Reject(basic::Reject { delivery_tag, requeue: requeued }),
            );
        }
        put_ack(&mut self.client.outbox, delivery_tag);
        Ok(())
    }
}
