//! One publishing connection.

use std::sync::Arc;

use amq_protocol::protocol::{basic, confirm};
use anyhow::Result;

use crate::{
    client::{Client, Error},
    clock::Nanos,
    confirms::Confirms,
    delivery::long,
    message::{Templates, Writer},
    pace::Quota,
    trial::{Tally, Trial},
};

const BATCH_BYTES: usize = 256 * 1024;

pub struct Publisher {
    trial: Arc<Trial>,
    client: Client,
    writer: Writer,
    confirms: Confirms,
    /// Random, so that the ids of publishers and of earlier runs do not meet.
    first_id: u64,
    sent: u64,
}

impl Publisher {
    pub async fn connect(trial: &Arc<Trial>, templates: &Arc<Templates>, index: u32) -> Result<Self> {
        let mut client = trial.connect(index).await?;
        if trial.args.in_flight > 0 {
            client.call(confirm::Select::default()).await?;
        }
        let writer = Writer::new(templates.clone(), client.frame_max);
        let first_id = rand::random::<u64>() >> 1;
        Ok(Self { trial: trial.clone(), client, writer, confirms: Confirms::default(), first_id, sent: 0 })
    }

    pub async fn run(mut self, quota: Quota) -> Result<()> {
        let clock = self.trial.clock;
        let metronome = quota.pace.map(|pace| pace.metronome(clock));
        loop {
            let (now, sent_before) = (clock.now(), self.sent);
            self.take_confirms(now)?;
            if self.client.outbox.is_empty() {
                if !quota.allows(self.sent, now) && self.confirms.pending() == 0 {
                    break;
                }
                self.write_batch(&quota, now);
                self.count_published(self.sent - sent_before);
            }
            match &metronome {
                None => self.client.transfer().await?,
                Some(beat) => tokio::select! {
                    moved = self.client.transfer() => moved?,
                    () = beat.notified() => {}
                },
            }
        }
        self.client.close().await?;
        // Without confirms, only the answer to the close tells that the broker has taken everything.
        if self.trial.args.in_flight == 0 {
            self.trial.tally.lock().figures.last_publish = clock.now();
        }
        Ok(())
    }

    fn write_batch(&mut self, quota: &Quota, now: Nanos) {
        let window = self.trial.args.in_flight;
        while quota.allows(self.sent, now) && self.client.outbox.len() < BATCH_BYTES {
            let intended = quota.pace.map_or(now, |pace| pace.time_of(self.sent));
            if intended > now || (window > 0 && self.confirms.pending() == window) {
                break;
            }
            if window > 0 {
                self.confirms.push(intended);
            }
            self.writer.put(&mut self.client.outbox, self.first_id + self.sent, intended, now);
            self.sent += 1;
        }
    }

    fn count_published(&self, count: u64) {
        let mut tally = self.trial.tally.lock();
        tally.figures.counts.published += count;
        tally.ledger.expect(count * u64::from(self.trial.args.copies()));
    }

    fn take_confirms(&mut self, now: Nanos) -> Result<(), Error> {
        let Tally { figures, ledger, .. } = &mut *self.trial.tally.lock();
        while let Some(frame) = self.client.inbox.next_frame()? {
            let Some((method @ (basic::Ack::METHOD_ID | basic::Nack::METHOD_ID), arguments)) = frame.basic()
            else {
                frame.decode()?;
                continue;
            };
            let multiple = arguments.get(8).is_some_and(|flags| flags & 1 == 1);
            self.confirms.settle(long(arguments, 0)?, multiple, |sequence, sent| {
                if method == basic::Ack::METHOD_ID {
                    figures.counts.confirmed += 1;
                    figures.confirm_latency.record(sent, now);
                } else {
                    figures.counts.nacked += 1;
                    (0..self.trial.args.copies())
                        .for_each(|copy| ledger.excuse(self.first_id + sequence, copy));
                }
            });
            figures.last_publish = now;
        }
        Ok(())
    }
}
