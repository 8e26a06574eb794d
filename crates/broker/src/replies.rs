//! Direct reply-to: a reply goes straight to the connection that asked, at most once, and is never stored.

use std::fmt;

use leveret_model::ids::{ConsumerId, Name, RunId};
use leveret_model::message::Message;
use leveret_model::queue::{Delivery, Mark};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc::UnboundedSender;

use crate::connections::Event;

pub(crate) const REPLY_QUEUE: &str = "amq.rabbitmq.reply-to";
/// There is no queue to hold replies for a client that does not read, so past this they are refused.
const MAX_UNWRITTEN_BYTES: u64 = 64 << 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct ReplyAddress {
    pub consumer: ConsumerId,
    /// Only those who were sent the address can use it.
    secret: u64,
}

impl ReplyAddress {
    pub fn parse(routing_key: &[u8]) -> Option<Self> {
        let text = str::from_utf8(routing_key.strip_prefix(REPLY_QUEUE.as_bytes())?).ok()?;
        let mut numbers = text.strip_prefix('.')?.split('.').map(|part| u64::from_str_radix(part, 16).ok());
        let consumer = ConsumerId { run: RunId(numbers.next()??), number: numbers.next()?? };
        Some(Self { consumer, secret: numbers.next()?? })
    }
}

impl fmt::Display for ReplyAddress {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            formatter,
            "{REPLY_QUEUE}.{:x}.{:x}.{:x}",
            self.consumer.run.0, self.consumer.number, self.secret
        )
    }
}

#[derive(Default)]
pub(crate) struct Replies(FxHashMap<ConsumerId, Asker>);

struct Asker {
    vhost: Name,
    secret: u64,
    events: UnboundedSender<Event>,
    next_number: u64,
    sent_bytes: u64,
    written_bytes: u64,
}

impl Replies {
    pub fn open(
        &mut self,
        consumer: ConsumerId,
        vhost: Name,
        events: UnboundedSender<Event>,
    ) -> ReplyAddress {
        let new = || Asker {
            vhost,
            secret: rand::random(),
            events,
            next_number: 0,
            sent_bytes: 0,
            written_bytes: 0,
        };
        ReplyAddress { consumer, secret: self.0.entry(consumer).or_insert_with(new).secret }
    }

    pub fn close(&mut self, consumer: ConsumerId) {
        self.0.remove(&consumer);
    }

    pub fn written(&mut self, consumer: ConsumerId, mark: Mark) {
        self.0.entry(consumer).and_modify(|asker| asker.written_bytes = mark.bytes);
    }

    /// Returns whether anyone is there to take it.
    pub fn deliver(&mut self, vhost: &Name, address: ReplyAddress, message: Option<Message>) -> bool {
        let consumer = address.consumer;
        let asker =
            self.0.get_mut(&consumer).filter(|asker| asker.secret == address.secret && asker.vhost == *vhost);
        let Some(asker) = asker.filter(|asker| asker.sent_bytes - asker.written_bytes < MAX_UNWRITTEN_BYTES)
        else {
            return false;
        };
        let Some(message) = message else { return true };
        asker.sent_bytes += message.weight() as u64;
        let mark = Mark { number: asker.next_number, bytes: asker.sent_bytes };
        asker.next_number += 1;
        let deliveries = vec![Delivery { message, redelivered: false, mark }];
        asker.events.send(Event::Deliveries { consumer, deliveries }).is_ok()
    }
}
