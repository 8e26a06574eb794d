//! One pass over a queue: carries deliveries to the target, and confirms back.

use std::time::{Duration, Instant};

use amq_protocol::protocol::{
    basic::{self, AMQPMethod},
    confirm, exchange, queue,
};
use anyhow::{Context, Result, bail};
use leveret_model::message::{Message, Property};
use leveret_perf::client::{Client, Error};
use tokio::time::sleep;

use crate::{
    Interrupt,
    intake::{Intake, Request},
    left::{Left, pattern_for},
    link::{Link, await_no_consumer, count, renew_channel},
    queue::Queue,
    report::{Moved, label},
    route::private_exchange,
    wire::{self, Assembly, FromSource, FromTarget},
};

/// The source is not read while this much waits to be written to the target.
const OUTBOX_BYTES: usize = 1 << 20;
const TICK: Duration = Duration::from_secs(1);
/// Stands in for heartbeats. A blocked target gets this long to recover.
const PATIENCE: Duration = Duration::from_secs(120);
const CONSUMER_TAG: &str = "leveret-migrate";

pub struct Job<'a> {
    pub queue: &'a Queue,
    pub messages: u64,
    /// Whether a message with an `expiration` is a timer, and must stay.
    pub keeps_timers: bool,
    /// The only `user_id` that the target accepts, unless it accepts any.
    pub only_user: Option<&'a str>,
}

pub struct Pass<'a> {
    job: Job<'a>,
    link: &'a mut Link,
    intake: Intake,
    /// The queue's private exchange, once it is declared.
    detour: Option<String>,
    detoured: u64,
    left: Option<Left>,
}

impl<'a> Pass<'a> {
    /// After [`Left::Failed`], the link is of no more use.
    pub async fn run(job: Job<'a>, link: &'a mut Link, interrupt: Interrupt) -> (Moved, Option<Left>) {
        let intake = Intake::new(job.messages, job.queue.reading());
        let mut pass = Self { job, link, intake, detour: None, detoured: 0, left: None };
        let carried = pass.carry(interrupt).await;
        // Even if the target has failed, what it confirmed must not be sent again.
        let finished = pass.finish().await.context("the source");
        if let Err(error) = carried.and(finished) {
            pass.left = Some(Left::Failed(format!("{error:#}; the last messages may be on both brokers")));
        }
        let messages = pass.intake.moved;
        (Moved { messages, detoured: pass.detoured.min(messages) }, pass.left)
    }

    async fn carry(&mut self, mut interrupt: Interrupt) -> Result<()> {
        renew_channel(&mut self.link.target).await.context("the target")?;
        self.link.target.call(confirm::Select::default()).await.context("the target")?;
        let mut assembly = Assembly::default();
        let (mut heard, mut shown) = (Instant::now(), Instant::now());
        let mut interrupted = false;
        loop {
            self.link.routes.forget_if_stale();
            self.take_deliveries(&mut assembly).await?;
            self.take_answers().context("the target")?;
            send(&mut self.link.source, &self.job.queue.name, self.intake.requests())?;
            if self.intake.is_done() {
                return Ok(());
            }
            if shown.elapsed() >= TICK {
                shown = Instant::now();
                self.show_progress(heard.elapsed());
            }
            let has_room = self.has_room();
            tokio::select! {
                done = self.link.source.transfer(), if has_room => done.context("the source")?,
                done = self.link.target.transfer() => done.context("the target")?,
                _ = interrupt.wait_for(|interrupted| *interrupted), if !interrupted => {
                    interrupted = true;
                    self.intake.wind_down();
                }
                () = sleep(TICK) => {
                    if heard.elapsed() > PATIENCE {
                        bail!("{} has not answered for {PATIENCE:?}", self.awaited());
                    }
                    self.intake.idle();
                    continue;
                }
            }
            heard = Instant::now();
        }
    }

    async fn finish(&mut self) -> Result<(), Error> {
        let (source, queue) = (&mut self.link.source, &self.job.queue.name);
        send(source, queue, self.intake.acknowledgements())?;
        // The acknowledgements must reach the queue before the end of the channel does.
        if self.left.is_none() {
            await_no_consumer(source, queue).await?;
        } else {
            count(source, queue).await?;
        }
        renew_channel(source).await?;
        await_no_consumer(source, queue).await
    }

    async fn take_deliveries(&mut self, assembly: &mut Assembly) -> Result<()> {
        while self.has_room()
            && let Some(event) = assembly.next(&mut self.link.source.inbox).context("the source")?
        {
            let obstacle = match event {
                FromSource::Empty => {
                    self.intake.found_empty();
                    continue;
                }
                FromSource::Cancelled => {
                    self.intake.cancelled();
                    continue;
                }
                FromSource::TooLarge(size) => Left::TooLarge(size),
                FromSource::Message(message) => match self.left.clone().or_else(|| self.obstacle(&message)) {
                    Some(obstacle) => obstacle,
                    None => {
                        self.forward(&message).await?;
                        continue;
                    }
                },
            };
            self.intake.skipped();
            self.halt(obstacle);
        }
        Ok(())
    }

    fn obstacle(&self, message: &Message) -> Option<Left> {
        let properties = message.properties();
        if self.job.keeps_timers && properties.get(Property::Expiration).is_some() {
            return Some(Left::Timer(pattern_for(&self.job.queue.name)));
        }
        // The target would close the channel, and with it the confirms of earlier messages.
        let (allowed, claimed) = (self.job.only_user?, properties.get(Property::UserId)?);
        (claimed != allowed.as_bytes()).then(|| Left::UserId(String::from_utf8_lossy(claimed).into()))
    }

    async fn forward(&mut self, message: &Message) -> Result<()> {
        let queue = &self.job.queue.name;
        let exchange = if self.link.routes.leads_only_to(queue, message).await? {
            message.exchange()
        } else {
            self.detoured += 1;
            match &mut self.detour {
                Some(name) => name.as_bytes(),
                none => none.insert(declare_detour(&mut self.link.target, queue)?).as_bytes(),
            }
        };
        wire::publish(&mut self.link.target, exchange, message);
        self.intake.forwarded(message.weight());
        Ok(())
    }

    fn take_answers(&mut self) -> Result<(), Error> {
        while let Some(answer) = wire::next_answer(&mut self.link.target.inbox)? {
            match answer {
                // A return does not say which publish it is, so no later confirm can be trusted.
                FromTarget::Return => {
                    self.left = None;
                    self.halt(Left::Returned);
                }
                FromTarget::Confirm { tag, multiple, accepted } => {
                    self.intake.answered(tag, multiple, accepted && self.left != Some(Left::Returned));
                    if !accepted {
                        self.halt(Left::Refused);
                    }
                }
            }
        }
        Ok(())
    }

    fn halt(&mut self, why: Left) {
        self.intake.halt();
        if self.left.as_ref().is_none_or(|left| left.is_intended() && !why.is_intended()) {
            self.left = Some(why);
        }
    }

    fn has_room(&self) -> bool {
        self.link.target.outbox.len() < OUTBOX_BYTES
    }

    fn awaited(&self) -> &'static str {
        if self.intake.unconfirmed() > 0 { "the target" } else { "the source" }
    }

    fn show_progress(&self, silence: Duration) {
        let waiting =
            if silence >= TICK { format!(", waiting for {}", self.awaited()) } else { String::new() };
        eprintln!("{}: {} of {}{waiting}", label(self.job.queue), self.intake.moved, self.job.messages);
    }
}

fn send(source: &mut Client, queue: &str, requests: Vec<Request>) -> Result<(), Error> {
    requests.into_iter().try_for_each(|request| match request {
        Request::Get => source.send(basic::Get { queue: queue.into(), no_ack: false }),
        Request::Consume { prefetch } => {
            source.send(basic::Qos { prefetch_count: prefetch, global: false })?;
            source.send(basic::Consume {
                queue: queue.into(),
                consumer_tag: CONSUMER_TAG.into(),
                ..Default::default()
            })
        }
        Request::Cancel => wire::send(
            source,
            AMQPMethod::Cancel(basic::Cancel { consumer_tag: CONSUMER_TAG.into(), nowait: false }),
        ),
        Request::Ack { tag, multiple } => {
            wire::send(source, AMQPMethod::Ack(basic::Ack { delivery_tag: tag, multiple }))
        }
    })
}

/// The exchange lasts as long as its queue, since consumers often retry through the exchange that a message
/// came by. Nothing waits for a reply, which would drop the confirms that come before it.
fn declare_detour(target: &mut Client, queue: &str) -> Result<String, Error> {
    let name = private_exchange(queue);
    target.send(exchange::Declare {
        exchange: name.as_str().into(),
        kind: "fanout".into(),
        durable: true,
        auto_delete: true,
        ..Default::default()
    })?;
    target.send(queue::Bind { queue: queue.into(), exchange: name.as_str().into(), ..Default::default() })?;
    Ok(name)
}
