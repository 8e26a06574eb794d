//! One queue: a deterministic state machine that runs on every replica of its shard.

mod consumer;
mod deduplication;
mod deliver;
mod enqueue;
mod ready;
mod redrive;
mod report;
mod retry;
mod settings;
mod settle;
mod shared;
mod subscribe;
mod wake;

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

pub use consumer::{Delivery, Mark, Settlement, Subscription};
pub use ready::Place;
pub use redrive::{Redrive, RedriveFilter, RedriveProgress};
pub use report::{Browsed, Counters, QueueReport};
pub use retry::Retry;
use serde::{Deserialize, Serialize};
pub use settings::{Overflow, QueueSettings};

use self::consumer::{Consumer, Role};
use self::deduplication::Deduplication;
use self::ready::{Queued, Ready};
use self::redrive::RedriveJob;
use self::shared::Trash;
pub(crate) use self::shared::{Content, SharedMessages};
use crate::ids::{ConsumerId, Name, QueueId};
use crate::shard::{ConsumerEvent, Outcome, Step, Taken};
use crate::stored::{Checkpoint, Owner, Space, Table};
use crate::time::Time;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum QueueCommand {
    /// A declare: it renews `x-expires`.
    Touch,
    Purge,
    Delete {
        if_unused: bool,
        if_empty: bool,
    },
    Consume(ConsumerId, Subscription),
    Get(ConsumerId),
    SetPrefetch(ConsumerId, u16),
    /// The deliveries up to `mark` have reached the socket, and `credit` more may follow.
    Written {
        consumer: ConsumerId,
        mark: Mark,
        credit: u64,
    },
    Settle(ConsumerId, Settlement, Vec<Range<u64>>),
    /// Stops deliveries. What the consumer holds can still be settled.
    Cancel(ConsumerId),
    /// Takes back what the consumer holds, and forgets it. The client saw no delivery from `unseen` on.
    Release {
        consumer: ConsumerId,
        unseen: u64,
    },
    Redrive(Box<Redrive>),
    /// Settles and releases with no delivery between them, so that what they put back leaves in the queue's order.
    Together(Vec<QueueCommand>),
}

impl QueueCommand {
    pub(crate) fn weight(&self) -> usize {
        match self {
            Self::Settle(_, how, numbers) => how.weight(numbers),
            Self::Together(commands) => commands.iter().map(|command| 32 + command.weight()).sum(),
            _ => 0,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Life {
    Open,
    /// It has expired. Clients no longer see it, but its messages are still leaving.
    Emptying,
    Over,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Queue {
    pub vhost: Name,
    pub name: Name,
    pub life: Life,
    /// Nothing falls due before this. It may be early, which spares the hot path from keeping it exact.
    pub due: Time,
    settings: QueueSettings,
    spaces: Spaces,
    next_position: u64,
    ready: Ready,
    /// Messages that wait out a retry back-off, by due time and position.
    waiting: Table<(Time, u64), (u8, Queued)>,
    consumers: BTreeMap<ConsumerId, Box<Consumer>>,
    /// Consumers that have room, by falling priority and then by turn.
    round: VecDeque<(i64, ConsumerId)>,
    leaving: VecDeque<ConsumerId>,
    subscribed: u32,
    /// The only consumer that may be sent anything: an exclusive one, or the single active one.
    sole: Option<ConsumerId>,
    /// No consumer times out before this.
    timeout_due: Time,
    last_used: Time,
    pub accepted: Taken,
    deduplication: Option<Box<Deduplication>>,
    redrive: Option<Box<RedriveJob>>,
    counters: Counters,
    /// It has had a shared message, so it cannot drop its messages unseen.
    shares: bool,
}

/// Hands out the key ranges of one queue's collections.
#[derive(Serialize, Deserialize)]
struct Spaces {
    queue: QueueId,
    next: u64,
}

impl Spaces {
    fn next(&mut self) -> Space {
        self.next += 1;
        Space::new(Owner::Queue, self.queue.0, self.next)
    }
}

impl Queue {
    pub fn new(id: QueueId, vhost: Name, name: Name, settings: QueueSettings, now: Time) -> Self {
        let mut spaces = Spaces { queue: id, next: 0 };
        Self {
            vhost,
            name,
            life: Life::Open,
            due: now.deadline(settings.expires),
            settings,
            next_position: 0,
            ready: Ready::new(&mut spaces),
            waiting: Table::new(spaces.next()),
            spaces,
            consumers: BTreeMap::new(),
            round: VecDeque::new(),
            leaving: VecDeque::new(),
            subscribed: 0,
            sole: None,
            timeout_due: Time::NEVER,
            last_used: now,
            accepted: Vec::new(),
            deduplication: None,
            redrive: None,
            counters: Counters::default(),
            shares: false,
        }
    }

    pub fn id(&self) -> QueueId {
        self.spaces.queue
    }

    pub fn apply(&mut self, step: &mut Step, command: QueueCommand) -> Option<Outcome> {
        match command {
            QueueCommand::Touch => return Some(self.touch(step)),
            QueueCommand::Purge => return Some(Outcome::Removed(self.purge(step))),
            QueueCommand::Delete { if_unused, if_empty } => return Some(self.delete(if_unused, if_empty)),
            QueueCommand::Consume(id, subscription) => return self.consume(step, id, subscription),
            QueueCommand::Get(id) => return Some(self.get(step, id)),
            QueueCommand::Redrive(redrive) => return self.begin_redrive(step, *redrive),
            QueueCommand::SetPrefetch(id, prefetch) => {
                self.adjust(id, |consumer| consumer.subscription.prefetch = prefetch);
            }
            QueueCommand::Written { consumer, mark, credit } => self.adjust(consumer, |consumer| {
                (consumer.written, consumer.subscription.credit) = (Some(mark), credit);
            }),
            QueueCommand::Settle(id, how, numbers) => self.settle(step, id, how, numbers),
            QueueCommand::Cancel(id) => self.cancel(step, id),
            QueueCommand::Release { consumer, unseen } => self.release(step, consumer, unseen),
            QueueCommand::Together(commands) => {
                for command in commands {
                    self.apply(step, command);
                }
            }
        }
        None
    }

    pub fn configure(&mut self, step: &mut Step, settings: QueueSettings) {
        if settings.expires != self.settings.expires {
            self.last_used = step.now;
        }
        self.settings = settings;
        self.timeout_due = step.now;
        self.due = step.now;
    }

    /// Ends the queue and its consumers, and gives back its storage.
    pub fn discard(self, step: &mut Step) {
        let id = self.id();
        for (consumer_id, consumer) in self.consumers {
            if consumer.role == Role::Subscribed {
                step.effects.tell(id, consumer_id, || ConsumerEvent::Cancelled);
            }
            throw_away(step, self.shares, Trash::Held(consumer.held));
        }
        throw_away(step, self.shares, Trash::Ready(self.ready));
        throw_away(step, self.shares, Trash::Waiting(self.waiting));
        if let Some(deduplication) = self.deduplication {
            deduplication.discard(step.disk);
        }
    }

    pub fn save(&mut self, checkpoint: &mut Checkpoint) {
        self.consumers.values_mut().for_each(|consumer| consumer.held.save(checkpoint));
        // With no consumer, and nothing about to fall due, nobody is going to read the rest.
        let withheld =
            if self.consumers.is_empty() && self.due == Time::NEVER { checkpoint.allowance } else { 0 };
        checkpoint.allowance -= withheld;
        self.waiting.save(checkpoint);
        self.ready.save(checkpoint);
        if let Some(deduplication) = &mut self.deduplication {
            deduplication.save(checkpoint);
        }
        checkpoint.allowance += withheld;
    }

    fn touch(&mut self, step: &Step) -> Outcome {
        self.last_used = step.now;
        Outcome::Status { ready: self.ready.len() + self.returning(), consumers: self.subscribed }
    }

    fn purge(&mut self, step: &mut Step) -> u64 {
        let ready = std::mem::replace(&mut self.ready, Ready::new(&mut self.spaces));
        let waiting = std::mem::replace(&mut self.waiting, Table::new(self.spaces.next()));
        let removed = ready.len() + waiting.len() + self.returning();
        for consumer in self.leaving.drain(..).filter_map(|id| self.consumers.remove(&id)) {
            throw_away(step, self.shares, Trash::Held(consumer.held));
        }
        throw_away(step, self.shares, Trash::Ready(ready));
        throw_away(step, self.shares, Trash::Waiting(waiting));
        removed
    }

    fn delete(&mut self, if_unused: bool, if_empty: bool) -> Outcome {
        let messages = self.ready.len() + self.waiting.len() + self.returning();
        if if_empty && messages > 0 {
            Outcome::NotEmpty
        } else if if_unused && self.subscribed > 0 {
            Outcome::InUse
        } else {
            self.life = Life::Over;
            Outcome::Removed(messages)
        }
    }

    /// Messages on their way back from consumers that have left. To a client they are ready already.
    fn returning(&self) -> u64 {
        self.leaving.iter().map(|id| self.consumers[id].held.len()).sum()
    }

    #[inline]
    fn wake_by(&mut self, time: Time) {
        self.due = self.due.min(time);
    }
}

fn throw_away(step: &mut Step, shares: bool, trash: Trash) {
    if shares { step.shared.trash.push_back(trash) } else { trash.discard(step.disk) }
}
