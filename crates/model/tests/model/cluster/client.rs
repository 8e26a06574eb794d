//! What a client can do.

use leveret_model::catalog::{
    ApplyTo, ExchangeOptions, Pattern, Policy, PolicyKind, QueueOptions, VhostCommand,
};
use leveret_model::error::{Error, ResourceKind};
use leveret_model::field::FieldTable;
use leveret_model::ids::{ConsumerId, QueueAddress};
use leveret_model::message::Message;
use leveret_model::queue::{Delivery, Place, QueueCommand, QueueReport, Settlement, Subscription};
use leveret_model::routing::Binding;
use leveret_model::shard::{Action, Command, ConsumerEvent, Destination, Hold, Named, Outcome, Until};
use leveret_model::time::Time;

use super::{Cluster, SHARDS};
use crate::messages::table;

#[derive(Clone, Copy)]
pub struct Consumer {
    pub queue: QueueAddress,
    pub id: ConsumerId,
}

pub const CREDIT_BYTES: u64 = 2 << 20;

pub fn named(id: &str) -> Named {
    Named { vhost: "/".into(), id: id.into(), writable: None }
}

impl Cluster {
    pub fn try_declare(&mut self, name: &str, arguments: FieldTable) -> Result<(), Error> {
        let options = QueueOptions { durable: true, arguments, ..QueueOptions::default() };
        self.change(VhostCommand::DeclareQueue { name: name.into(), options, by: None, shard: None })
    }

    pub fn declare(&mut self, name: &str, arguments: FieldTable) {
        self.try_declare(name, arguments).unwrap();
    }

    /// Declares a queue whose dead letters go to the queue `target`.
    pub fn declare_dying_into(&mut self, name: &str, target: &str, arguments: FieldTable) {
        self.declare(
            name,
            arguments.with("x-dead-letter-exchange", "").with("x-dead-letter-routing-key", target),
        );
    }

    pub fn declare_exchange(&mut self, name: &str, kind: &str, arguments: FieldTable) -> Result<(), Error> {
        let options = ExchangeOptions { arguments, ..ExchangeOptions::default() };
        self.change(VhostCommand::DeclareExchange { name: name.into(), kind: kind.into(), options })
    }

    pub fn declare_delayed(&mut self, name: &str) {
        self.declare_exchange(name, "x-delayed-message", table!("x-delayed-type" => "fanout")).unwrap();
    }

    pub fn bind(&mut self, exchange: &str, queue: &str, key: &str) {
        let (source, destination, routing_key) = (exchange.into(), queue.into(), key.into());
        let binding =
            Binding { source, kind: ResourceKind::Queue, destination, routing_key, arguments: table!() };
        self.change(VhostCommand::Bind { binding, by: None }).unwrap();
    }

    pub fn set_policy(&mut self, kind: PolicyKind, pattern: &str, priority: i64, definition: FieldTable) {
        let policy =
            Policy { pattern: Pattern::new(pattern).unwrap(), apply_to: ApplyTo::All, priority, definition };
        self.change(VhostCommand::SetPolicy { kind, name: pattern.into(), policy: Some(policy) }).unwrap();
    }

    pub fn address(&self, queue: &str) -> QueueAddress {
        self.vhost().queues[queue].address
    }

    pub fn tell(&mut self, queue: QueueAddress, command: QueueCommand) -> Option<Outcome> {
        self.ask(queue.shard, Command::Queue(queue.id, command))
    }

    /// Returns whether it was routed, and taken everywhere.
    pub fn publish(&mut self, mut message: Message) -> bool {
        message.admit().unwrap();
        let name = str::from_utf8(message.exchange()).unwrap();
        let (vhost, exchange) = (self.vhost().name.clone(), self.vhost().exchanges[name].id);
        let id = message.schedule_id().unwrap().map(|id| named(&id));
        let destinations = match message.deliver_at(self.now).unwrap() {
            Some(time) => {
                let hold = Hold { vhost, exchange, exchange_name: name.into(), until: Until::At(time), id };
                [hold.into_destination(SHARDS)].into()
            }
            None => self.walk(exchange, &message).into_destinations(&vhost, SHARDS, &Action::Publish, id),
        };
        let mut taken = !destinations.is_empty();
        let is_same_command =
            |a: &Destination, b: &Destination| a.lane.shard == b.lane.shard && a.action == b.action;
        for group in destinations.chunk_by(is_same_command) {
            let command = match &group[0].action {
                Action::Hold(hold) => Command::Hold(hold.clone(), message.clone()),
                _ => Command::Enqueue {
                    queues: group.iter().filter_map(|destination| destination.lane.queue).collect(),
                    messages: [message.clone()].into(),
                },
            };
            taken &= self.ask(group[0].lane.shard, command).is_none();
        }
        taken
    }

    /// In one entry.
    pub fn enqueue(&mut self, queue: &str, messages: impl IntoIterator<Item = Message>) {
        let QueueAddress { shard, id } = self.address(queue);
        let command = Command::Enqueue { queues: vec![id].into(), messages: messages.into_iter().collect() };
        assert_eq!(self.ask(shard, command), None);
    }

    pub fn unschedule(&mut self, id: &str) -> bool {
        self.ask(named(id).shard(SHARDS), Command::Unschedule(Box::new(named(id)))).is_none()
    }

    pub fn reschedule(&mut self, id: &str, due: Time) -> bool {
        self.ask(named(id).shard(SHARDS), Command::Reschedule(Box::new(named(id)), due)).is_none()
    }

    pub fn new_consumer(&mut self, queue: &str) -> Consumer {
        self.consumers += 1;
        Consumer { queue: self.address(queue), id: ConsumerId { run: self.run, number: self.consumers } }
    }

    pub fn subscribe(&mut self, queue: &str, subscription: Subscription) -> Consumer {
        let consumer = self.new_consumer(queue);
        assert_eq!(
            self.tell(
                consumer.queue,
                QueueCommand::Consume(consumer.id, Subscription { credit: CREDIT_BYTES, ..subscription })
            ),
            None
        );
        consumer
    }

    pub fn consume(&mut self, queue: &str, prefetch: u16) -> Consumer {
        self.subscribe(queue, Subscription { prefetch, ..Subscription::default() })
    }

    /// What the consumer has been told since it last asked.
    pub fn events(&mut self, consumer: Consumer) -> Vec<ConsumerEvent> {
        self.events.remove(&consumer.id).unwrap_or_default()
    }

    pub fn deliveries(&mut self, consumer: Consumer) -> Vec<Delivery> {
        let delivery = |event| match event {
            ConsumerEvent::Delivery(delivery) => delivery,
            other => panic!("expected a delivery, got {other:?}"),
        };
        self.events(consumer).into_iter().map(delivery).collect()
    }

    pub fn received(&mut self, consumer: Consumer) -> Vec<Message> {
        self.deliveries(consumer).into_iter().map(|delivery| delivery.message).collect()
    }

    pub fn settle(&mut self, consumer: Consumer, how: Settlement, number: u64) {
        let numbers = std::iter::once(number..number + 1).collect();
        self.tell(consumer.queue, QueueCommand::Settle(consumer.id, how, numbers));
    }

    pub fn release(&mut self, consumer: Consumer, unseen: u64) {
        self.tell(consumer.queue, QueueCommand::Release { consumer: consumer.id, unseen });
    }

    /// Gets the first message and settles it.
    pub fn get(&mut self, queue: &str, how: Settlement) -> Option<Message> {
        self.run_until_quiet();
        let getter = self.new_consumer(queue);
        self.tell(getter.queue, QueueCommand::Get(getter.id));
        self.settle(getter, how, 0);
        self.release(getter, 1);
        self.received(getter).pop()
    }

    /// The ready messages, once everything that is on its way has arrived.
    pub fn ready(&mut self, queue: &str) -> Vec<Message> {
        self.run_until_quiet();
        let Some(queue) = self.vhost().queues.get(queue).map(|queue| queue.address) else {
            return Vec::new();
        };
        self.shard(queue.shard).browse(queue.id, Place::FRONT).map(|browsed| browsed.message).collect()
    }

    pub fn report(&self, queue: &str) -> QueueReport {
        let queue = self.address(queue);
        self.shard(queue.shard).report(queue.id).unwrap()
    }
}
