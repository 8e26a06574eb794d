//! One consuming connection.

use std::{sync::Arc, time::Duration};

use amq_protocol::protocol::{AMQPClass, basic};
use anyhow::{Result, bail};
use tokio::sync::{mpsc, watch};

use crate::{
    client::{Client, put_ack},
    delivery::{Assembler, Step},
    message::Stamp,
    trial::{Tally, Trial},
};

/// The rest that a poller takes after it has found all of its queues empty.
const POLL_PAUSE: Duration = Duration::from_millis(1);

pub struct Consumer {
    trial: Arc<Trial>,
    client: Client,
    queues: Vec<u32>,
    /// The place in `queues` of the last consume or get.
    asked: usize,
    empty_polls: usize,
    assembler: Assembler,
    arrivals: Vec<(Stamp, u32)>,
}

/// The broker's answer to a consume or a get.
enum Answer {
    Subscribed,
    Got,
    Empty,
}

impl Consumer {
    pub async fn connect(trial: &Arc<Trial>, index: u32) -> Result<Self> {
        let mut client = trial.connect_consumer(index).await?;
        client.call(basic::Qos { prefetch_count: trial.args.prefetch, global: false }).await?;
        Ok(Self {
            trial: trial.clone(),
            client,
            queues: queues_of(index, trial.args.consumers, trial.args.queues),
            asked: 0,
            empty_polls: 0,
            assembler: Assembler::default(),
            arrivals: Vec::new(),
        })
    }

    /// Drops `starting` once it has subscribed to its queues, and runs until `stop` is dropped.
    pub async fn run(mut self, starting: mpsc::Sender<()>, mut stop: watch::Receiver<()>) -> Result<()> {
        let mut starting = (!self.trial.args.get).then_some(starting);
        let mut stopped = std::pin::pin!(stop.changed());
        self.ask(0)?;
        loop {
            tokio::select! {
                moved = self.client.transfer() => moved?,
                _ = &mut stopped => return Ok(self.client.close().await?),
            }
            let answer = self.take_frames()?;
            self.count_arrivals();
            match answer {
                None => continue,
                Some(Answer::Subscribed) if self.asked + 1 == self.queues.len() => {
                    drop(starting.take());
                    continue;
                }
                Some(Answer::Subscribed | Answer::Got) => self.empty_polls = 0,
                Some(Answer::Empty) => self.empty_polls += 1,
            }
            if self.empty_polls >= self.queues.len() {
                self.empty_polls = 0;
                tokio::time::sleep(POLL_PAUSE).await;
            }
            self.ask((self.asked + 1) % self.queues.len())?;
        }
    }

    fn ask(&mut self, place: usize) -> Result<()> {
        self.asked = place;
        let index = self.queues[place];
        let (queue, no_ack) = (self.trial.topology().queue(index), self.trial.args.no_ack);
        if self.trial.args.get {
            self.client.send(basic::Get { queue, no_ack })?;
        } else {
            let consumer_tag = index.to_string().into();
            self.client.send(basic::Consume { queue, consumer_tag, no_ack, ..Default::default() })?;
        }
        Ok(())
    }

    fn take_frames(&mut self) -> Result<Option<Answer>> {
        let mut answer = None;
        while let Some(frame) = self.client.inbox.next_frame()? {
            match self.assembler.take(frame)? {
                Step::Partial => {}
                Step::Whole(delivery) => {
                    let queue = delivery.queue.unwrap_or_else(|| {
                        answer = Some(Answer::Got);
                        self.queues[self.asked]
                    });
                    self.arrivals.push((delivery.stamp(), queue));
                    if !self.trial.args.no_ack {
                        put_ack(&mut self.client.outbox, delivery.tag);
                    }
                }
                Step::Other => match frame.decode()? {
                    Some(AMQPClass::Basic(basic::AMQPMethod::ConsumeOk(_))) => {
                        answer = Some(Answer::Subscribed)
                    }
                    Some(AMQPClass::Basic(basic::AMQPMethod::GetEmpty(_))) => answer = Some(Answer::Empty),
                    Some(AMQPClass::Basic(basic::AMQPMethod::Cancel(_))) => {
                        bail!("the broker cancelled a consumer")
                    }
                    _ => {}
                },
            }
        }
        Ok(answer)
    }

    fn count_arrivals(&mut self) {
        if self.arrivals.is_empty() {
            return;
        }
        let (now, fans_out) = (self.trial.clock.now(), self.trial.args.copies() > 1);
        let Tally { figures, ledger, .. } = &mut *self.trial.tally.lock();
        figures.counts.received += self.arrivals.len() as u64;
        figures.last_result = now;
        for (stamp, queue) in self.arrivals.drain(..) {
            ledger.arrive(stamp.id, if fans_out { queue } else { 0 });
            figures.latency.record(stamp.due, now);
            figures.early += u64::from(now < stamp.due);
        }
    }
}

/// Deals the queues out to the consumers, or the consumers to the queues if they are more.
fn queues_of(consumer: u32, consumers: u32, queues: u32) -> Vec<u32> {
    (consumer % queues..queues).step_by(consumers as usize).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_queue_has_a_consumer_and_every_consumer_a_queue() {
        assert_eq!([0, 1].map(|consumer| queues_of(consumer, 2, 5)), [vec![0, 2, 4], vec![1, 3]]);
        assert_eq!([0, 1, 2].map(|consumer| queues_of(consumer, 3, 2)), [[0], [1], [0]]);
    }
}
