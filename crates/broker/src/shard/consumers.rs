//! The shard's queues that have consumers on this node, each with its actor.

use actix::{Actor, Addr};
use leveret_model::error::Error;
use leveret_model::ids::{ConsumerId, QueueId};
use leveret_model::shard::{ConsumerEvent, Effects, Shard};
use rustc_hash::{FxHashMap, FxHashSet};
use tokio::sync::mpsc::UnboundedSender;
use tokio::sync::oneshot;

use super::ShardHandle;
use crate::connections::Event;
use crate::queue_actor::{QueueActor, QueueMessage};

#[derive(Default)]
pub(super) struct LocalConsumers(FxHashMap<QueueId, LocalQueue>);

struct LocalQueue {
    actor: Addr<QueueActor>,
    consumers: FxHashSet<ConsumerId>,
    /// Those that the shard is known to have taken on. One that is missing later has been ended.
    confirmed: FxHashSet<ConsumerId>,
}

impl LocalConsumers {
    pub fn pass_on(&self, events: Vec<(QueueId, Vec<(ConsumerId, ConsumerEvent)>)>) {
        for (queue, events) in events {
            if let Some(queue) = self.0.get(&queue) {
                queue.actor.do_send(QueueMessage::Events(events));
            }
        }
    }

    /// Works out, from a snapshot, the events of the entries that it replaced.
    pub fn catch_up(&self, shard: &Shard, effects: &mut Effects) {
        for (id, queue) in &self.0 {
            shard.redeliver(*id, effects);
            let ended = queue.confirmed.iter().filter(|consumer| shard.has_cancelled(*id, **consumer));
            effects.events.push((*id, ended.map(|consumer| (*consumer, ConsumerEvent::Cancelled)).collect()));
        }
    }
}

impl ShardHandle {
    /// Has the consumer's events sent to `events`. Call it before the command that starts them.
    pub fn attach(&self, queue: QueueId, consumer: ConsumerId, events: UnboundedSender<Event>) {
        self.visit(move |shard, _| {
            let queue = shard.consumers.0.entry(queue).or_insert_with(|| {
                let (consumers, confirmed) = Default::default();
                LocalQueue { actor: QueueActor::default().start(), consumers, confirmed }
            });
            queue.consumers.insert(consumer);
            queue.actor.do_send(QueueMessage::Attach(consumer, events));
            shard.replica.group.set_watched(true);
        });
    }

    /// The shard has answered that it took the consumer on. It may have ended it since, inside a snapshot.
    pub fn confirm(&self, id: QueueId, consumer: ConsumerId) {
        self.visit(move |shard, _| {
            if let Some(queue) =
                shard.consumers.0.get_mut(&id).filter(|queue| queue.consumers.contains(&consumer))
                && queue.confirmed.insert(consumer)
                && shard.shard.has_cancelled(id, consumer)
            {
                queue.actor.do_send(QueueMessage::Events(vec![(consumer, ConsumerEvent::Cancelled)]));
            }
        });
    }

    pub fn detach(&self, id: QueueId, consumer: ConsumerId) {
        self.visit(move |shard, _| {
            let Some(queue) = shard.consumers.0.get_mut(&id) else { return };
            queue.actor.do_send(QueueMessage::Detach(consumer));
            queue.confirmed.remove(&consumer);
            if queue.consumers.remove(&consumer) && queue.consumers.is_empty() {
                shard.consumers.0.remove(&id);
                shard.replica.group.set_watched(!shard.consumers.0.is_empty());
            }
        });
    }

    /// Waits until the queue's events so far have reached their connections.
    pub async fn flush_events(&self, queue: QueueId) -> Result<(), Error> {
        let (reply, actor) = oneshot::channel();
        self.visit(move |shard, _| {
            _ = reply.send(shard.consumers.0.get(&queue).map(|queue| queue.actor.clone()))
        });
        let actor = actor.await.ok().flatten().ok_or(Error::Unavailable)?;
        actor.send(QueueMessage::Flush).await.map_err(|_| Error::Unavailable)
    }
}
