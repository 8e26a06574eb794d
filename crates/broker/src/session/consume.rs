//! Consuming, getting and settling.

use std::time::Instant;

use leveret_model::catalog::Access;
use leveret_model::error::{Error, ResourceKind};
use leveret_model::field::FieldTable;
use leveret_model::ids::{ConsumerId, Name, QueueAddress};
use leveret_model::queue::{Delivery, Mark, QueueCommand, Settlement, Subscription};
use leveret_model::shard::{Command, Outcome};
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

use super::settle::{Settle, by_queue};
use super::{Session, clean};
use crate::connections::{ConsumerReport, Event};
use crate::credit::Share;
use crate::node::Node;

#[derive(Debug, Default, Clone, Serialize, Deserialize)]
pub struct ConsumeOptions {
    pub tag: String,
    pub prefetch: u16,
    pub no_ack: bool,
    pub exclusive: bool,
    pub arguments: FieldTable,
}

/// Where a session's deliveries come from.
pub(super) enum Outlet {
    Queue(Box<Tap>),
    Replies,
}

pub(super) struct Tap {
    queue: QueueAddress,
    name: Name,
    kind: Kind,
    /// The deliveries below this number have reached the socket.
    written: u64,
    /// The weight of the deliveries that the shard knows to have reached it.
    credited_bytes: u64,
    credit: Share,
    /// A getter outlives a queue that is deleted and declared again. The new queue counts from zero, and the
    /// front door goes on from here.
    first_number: u64,
}

enum Kind {
    Consumer { options: ConsumeOptions, auto_delete: bool, cancelled: bool },
    Getter { deliveries: Option<UnboundedReceiver<Event>>, next_number: u64 },
}

impl Tap {
    fn new(queue: QueueAddress, name: &Name, kind: Kind, first_number: u64) -> Box<Self> {
        Box::new(Self {
            queue,
            name: name.clone(),
            kind,
            written: 0,
            credited_bytes: 0,
            credit: Share::default(),
            first_number,
        })
    }

    fn renew_credit(&mut self, node: &Node) -> u64 {
        node.credit.lock().renew(&mut self.credit, Instant::now());
        self.credit.bytes
    }

    fn tell(&self, node: &Node, id: ConsumerId, command: QueueCommand) {
        node.shard(self.queue.shard).tell(id.run, Command::Queue(self.queue.id, command));
    }
}

impl Outlet {
    pub(super) fn release(self, node: &Node, consumer: ConsumerId) {
        Self::release_all(node, [(consumer, self)]);
    }

    fn release_all(node: &Node, outlets: impl IntoIterator<Item = (ConsumerId, Self)>) {
        let mut taps = Vec::new();
        for (consumer, outlet) in outlets {
            match outlet {
                Self::Queue(tap) => taps.push((consumer, tap)),
                Self::Replies => node.replies.lock().close(consumer),
            }
        }
        let Some(run) = taps.first().map(|(consumer, _)| consumer.run) else { return };
        taps.sort_by_key(|(consumer, _)| *consumer);
        let releases = taps
            .iter()
            .map(|(id, tap)| (tap.queue, QueueCommand::Release { consumer: *id, unseen: tap.written }));
        by_queue(releases).for_each(|(shard, command)| node.shard(shard).tell(run, command));
        taps.iter().for_each(|(consumer, tap)| node.shard(tap.queue.shard).detach(tap.queue.id, *consumer));
    }
}

impl Session {
    pub fn new_consumer(&self) -> ConsumerId {
        ConsumerId { run: self.run(), number: self.node().next_number() }
    }

    pub async fn consume(&self, name: &str, id: ConsumerId, options: ConsumeOptions) -> Result<(), Error> {
        let name = clean(name);
        let (queue, auto_delete) = self
            .look(|scope| {
                scope.require(Access::Read, ResourceKind::Queue, &name)?;
                scope
                    .vhost
                    .queue(&name, Some(self.id()))
                    .map(|queue| (queue.address, queue.options.auto_delete))
            })
            .await?;
        let prefetch = if options.no_ack { 0 } else { options.prefetch };
        let subscription = Subscription { prefetch, exclusive: options.exclusive, ..Subscription::default() }
            .with_arguments(&options.arguments, &self.queue_named(&name))?;

        let mut tap = Tap::new(queue, &name, Kind::Consumer { options, auto_delete, cancelled: false }, 0);
        let subscription = Subscription { credit: tap.renew_credit(self.node()), ..subscription };
        self.0.state.lock().outlets.insert(id, Outlet::Queue(tap));
        self.shard(queue.shard).attach(queue.id, id, self.0.events.clone());
        let result = match self.ask_queue(queue, &name, QueueCommand::Consume(id, subscription)).await {
            Ok(Some(_)) => Err(Error::ExclusiveUse(self.queue_named(&name))),
            other => other.map(drop),
        };
        match result {
            Ok(()) => self.shard(queue.shard).confirm(queue.id, id),
            Err(_) => self.release(id),
        }
        result
    }

    /// When it returns, every delivery for the consumer has been sent. What it holds can still be settled.
    pub async fn cancel(&self, id: ConsumerId) -> Result<(), Error> {
        let Some(queue) = self.leave(id) else { return Ok(()) };
        self.shard(queue.shard).ask(self.run(), Command::Queue(queue.id, QueueCommand::Cancel(id))).await?;
        self.shard(queue.shard).flush_events(queue.id).await?;
        self.forget_auto_deleted().await
    }

    /// The next message, and how many are left. Use one `getter` for each channel and queue name.
    pub async fn get(&self, name: &str, getter: ConsumerId) -> Result<Option<(Delivery, u64)>, Error> {
        let name = clean(name);
        let queue = self.find_queue(&name, Some(Access::Read)).await?;
        let (mut deliveries, first_number) = self.take_getter(queue, &name, getter);
        let mut outcome = Some(Outcome::Busy);
        while outcome == Some(Outcome::Busy) {
            outcome = self.ask_queue(queue, &name, QueueCommand::Get(getter)).await?;
        }
        let got = match outcome {
            Some(Outcome::Got { left }) => {
                self.shard(queue.shard).confirm(queue.id, getter);
                let Some(Event::Deliveries { deliveries: mut batch, .. }) = deliveries.recv().await else {
                    return Err(self
                        .node()
                        .refuse(self.run(), Error::NotFound(self.queue_named(&name)))
                        .await);
                };
                batch.pop().map(|delivery| (delivery, left))
            }
            _ => None,
        };
        let got = got.map(|(delivery, left)| {
            (
                Delivery {
                    mark: Mark { number: delivery.mark.number + first_number, ..delivery.mark },
                    ..delivery
                },
                left,
            )
        });
        self.with_tap(getter, |tap| {
            if let Kind::Getter { deliveries: slot, next_number } = &mut tap.kind {
                *slot = Some(deliveries);
                *next_number = got.as_ref().map_or(*next_number, |(delivery, _)| delivery.mark.number + 1);
            }
        });
        Ok(got)
    }

    pub fn set_prefetch(&self, id: ConsumerId, prefetch: u16) {
        self.with_tap(id, |tap| {
            if let Kind::Consumer { options: options @ ConsumeOptions { no_ack: false, .. }, .. } =
                &mut tap.kind
            {
                options.prefetch = prefetch;
                tap.tell(self.node(), id, QueueCommand::SetPrefetch(id, prefetch));
            }
        });
    }

    /// The deliveries up to `mark` have gone to the socket. That returns credit, and settles those that need no ack.
    pub fn written(&self, id: ConsumerId, mark: Mark) {
        let is_tap = self.with_tap(id, |tap| {
            let Some(number) = mark.number.checked_sub(tap.first_number) else { return };
            let written = std::mem::replace(&mut tap.written, number + 1)..number + 1;
            if let Kind::Consumer { options: ConsumeOptions { no_ack: true, .. }, .. } = tap.kind {
                tap.tell(self.node(), id, QueueCommand::Settle(id, Settlement::Ack, vec![written]));
            }
            // Credit costs a command, so it goes back in large pieces.
            if mark.bytes >= tap.credited_bytes + tap.credit.bytes / 4 {
                tap.credited_bytes = mark.bytes;
                let (mark, credit) = (Mark { number, ..mark }, tap.renew_credit(self.node()));
                tap.tell(self.node(), id, QueueCommand::Written { consumer: id, mark, credit });
            }
        });
        if is_tap.is_none() {
            self.node().replies.lock().written(id, mark);
        }
    }

    /// Cancels the consumer if need be, requeues what it holds, and forgets it.
    pub fn release(&self, id: ConsumerId) {
        self.release_together(&[id]);
    }

    pub fn release_together(&self, ids: &[ConsumerId]) {
        let outlets = ids.iter().filter_map(|id| {
            self.leave(*id);
            self.0.state.lock().outlets.remove_entry(id)
        });
        Outlet::release_all(self.node(), outlets);
    }

    /// What to put in `reply_to` so that replies come straight to this consumer.
    pub fn reply_address(&self, id: ConsumerId) -> String {
        self.0.state.lock().outlets.insert(id, Outlet::Replies);
        self.node().replies.lock().open(id, self.vhost().clone(), self.0.events.clone()).to_string()
    }

    pub(crate) fn report_consumers(&self) -> Vec<ConsumerReport> {
        let state = self.0.state.lock();
        let consumers = state.outlets.iter().filter_map(|(id, outlet)| match outlet {
            Outlet::Queue(tap) => match &tap.kind {
                Kind::Consumer { options, cancelled: false, .. } => {
                    Some(ConsumerReport { id: *id, queue: tap.name.clone(), options: options.clone() })
                }
                _ => None,
            },
            Outlet::Replies => None,
        });
        consumers.collect()
    }

    pub(super) fn release_all(&self) {
        let ids: Vec<_> = self.0.state.lock().outlets.keys().copied().collect();
        self.release_together(&ids);
    }

    pub(super) fn settle_command(
        &self,
        Settle { consumer, how, mut numbers }: Settle,
    ) -> Option<(QueueAddress, QueueCommand)> {
        self.with_tap(consumer, |tap| {
            let own = |number: u64| number.saturating_sub(tap.first_number);
            numbers.iter_mut().for_each(|range| *range = own(range.start)..own(range.end));
            (tap.queue, QueueCommand::Settle(consumer, how, numbers))
        })
    }

    fn with_tap<R>(&self, id: ConsumerId, act: impl FnOnce(&mut Tap) -> R) -> Option<R> {
        match self.0.state.lock().outlets.get_mut(&id)? {
            Outlet::Queue(tap) => Some(act(tap)),
            Outlet::Replies => None,
        }
    }

    /// Notes that a consumer is stopping, and returns its queue.
    fn leave(&self, id: ConsumerId) -> Option<QueueAddress> {
        let mut state = self.0.state.lock();
        let state = &mut *state;
        let Outlet::Queue(tap) = state.outlets.get_mut(&id)? else { return None };
        let Kind::Consumer { auto_delete, cancelled: cancelled @ false, .. } = &mut tap.kind else {
            return None;
        };
        *cancelled = true;
        if *auto_delete {
            state.left_queues.insert(tap.queue, tap.name.clone());
        }
        Some(tap.queue)
    }

    /// Where the getter's next delivery will arrive, and the number of its first.
    fn take_getter(
        &self,
        queue: QueueAddress,
        name: &Name,
        id: ConsumerId,
    ) -> (UnboundedReceiver<Event>, u64) {
        let mut first_number = 0;
        let kept = self.with_tap(id, |tap| {
            let Kind::Getter { deliveries, next_number } = &mut tap.kind else { return None };
            first_number = *next_number;
            // Anything that is waiting there is the news that the queue has dropped this getter.
            deliveries
                .take()
                .filter(|waiting| tap.queue == queue && waiting.is_empty())
                .zip(Some(tap.first_number))
        });
        kept.flatten().unwrap_or_else(|| {
            self.release(id);
            let (sender, deliveries) = unbounded_channel();
            let mut tap = Tap::new(
                queue,
                name,
                Kind::Getter { deliveries: None, next_number: first_number },
                first_number,
            );
            tap.renew_credit(self.node());
            self.0.state.lock().outlets.insert(id, Outlet::Queue(tap));
            self.shard(queue.shard).attach(queue.id, id, sender);
            (deliveries, first_number)
        })
    }
}
