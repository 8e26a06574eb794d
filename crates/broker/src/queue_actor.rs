//! A queue on a node where it has consumers. The queue's replicated state is in its shard, which decides every
//! delivery; this actor gets each to the right connection, once and in order.

use actix::{Actor, Context, Handler};
use leveret_model::ids::ConsumerId;
use leveret_model::queue::Delivery;
use leveret_model::shard::ConsumerEvent;
use rustc_hash::FxHashMap;
use tokio::sync::mpsc::UnboundedSender;

use crate::connections::Event;

#[derive(Default)]
pub(crate) struct QueueActor {
    outlets: FxHashMap<ConsumerId, Outlet>,
}

struct Outlet {
    /// Bounded by the consumer's credit.
    events: UnboundedSender<Event>,
    /// After a snapshot, the shard repeats deliveries that may have been sent already.
    next_number: u64,
}

#[derive(actix::Message)]
#[rtype(result = "()")]
pub(crate) enum QueueMessage {
    Attach(ConsumerId, UnboundedSender<Event>),
    Detach(ConsumerId),
    Events(Vec<(ConsumerId, ConsumerEvent)>),
    /// Its answer shows that the events before it have been passed on.
    Flush,
}

impl Actor for QueueActor {
    type Context = Context<Self>;
}

impl Handler<QueueMessage> for QueueActor {
    type Result = ();

    fn handle(&mut self, message: QueueMessage, _: &mut Context<Self>) {
        match message {
            QueueMessage::Attach(id, events) => {
                drop(self.outlets.insert(id, Outlet { events, next_number: 0 }))
            }
            QueueMessage::Detach(id) => drop(self.outlets.remove(&id)),
            QueueMessage::Events(events) => self.pass_on(events),
            QueueMessage::Flush => {}
        }
    }
}

impl QueueActor {
    fn pass_on(&mut self, mut events: Vec<(ConsumerId, ConsumerEvent)>) {
        if self.outlets.len() > 1 {
            // The sort is stable, so each consumer gets one batch, in order.
            events.sort_by_key(|(id, _)| id.number);
        }
        let mut events = events.into_iter();
        while let Some((consumer, _)) = events.as_slice().first() {
            let consumer = *consumer;
            let count = events.as_slice().iter().take_while(|(id, _)| *id == consumer).count();
            let own = events.by_ref().take(count).map(|(_, event)| event);
            match self.outlets.get_mut(&consumer) {
                Some(outlet) => outlet.send(consumer, own),
                None => own.for_each(drop),
            }
        }
    }
}

impl Outlet {
    fn send(&mut self, consumer: ConsumerId, events: impl ExactSizeIterator<Item = ConsumerEvent>) {
        let mut deliveries: Vec<Delivery> = Vec::with_capacity(events.len());
        let mut end = None;
        for event in events {
            match event {
                ConsumerEvent::Delivery(delivery) if delivery.mark.number < self.next_number => {}
                ConsumerEvent::Delivery(delivery) => {
                    self.next_number = delivery.mark.number + 1;
                    deliveries.push(delivery);
                }
                ConsumerEvent::Cancelled => end = Some(Event::Cancelled(consumer)),
                ConsumerEvent::TimedOut => end = Some(Event::TimedOut(consumer)),
            }
        }
        let deliveries = (!deliveries.is_empty()).then_some(Event::Deliveries { consumer, deliveries });
        deliveries.into_iter().chain(end).for_each(|event| _ = self.events.send(event));
    }
}
