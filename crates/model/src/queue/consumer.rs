//! One consumer: what it holds, and whether it may be sent more.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::ready::{Place, Queued};
use crate::message::Message;
use crate::stored::{Space, Table};
use crate::time::{Millis, Time};

#[derive(Debug, Default, Clone, PartialEq, Serialize, Deserialize)]
pub struct Subscription {
    /// Zero sets no limit.
    pub prefetch: u16,
    /// The weight of deliveries that may be on their way to its socket. One delivery always may.
    pub credit: u64,
    pub priority: i64,
    pub exclusive: bool,
    /// Takes the place of the queue's.
    pub timeout: Option<Millis>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Delivery {
    pub message: Message,
    pub redelivered: bool,
    pub mark: Mark,
}

/// A delivery's place in its consumer's stream.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mark {
    pub number: u64,
    /// The weight of the stream up to and including this delivery.
    pub bytes: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Settlement {
    Ack,
    /// A reject or nack that does not requeue.
    Discard,
    /// A reject that requeues, or the loss of the consumer.
    Fail,
    /// A nack that requeues, or `basic.recover`.
    Return,
    /// It never reached the client, so it comes back as it was.
    Unseen,
}

impl Settlement {
    /// The work for one delivery, as so many bytes of log. All but an ack move the message.
    pub fn weight_of_one(self) -> usize {
        if self == Self::Ack { 16 } else { 1024 }
    }

    pub fn weight(self, numbers: &[Range<u64>]) -> usize {
        numbers.iter().map(|range| range.clone().count()).sum::<usize>().saturating_mul(self.weight_of_one())
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Role {
    /// It is sent messages.
    Subscribed,
    /// It only holds messages: it was cancelled, or it asks for each with `basic.get`.
    Holding,
    /// What it holds is going back to the queue. The client never saw the deliveries from `unseen` on.
    Leaving { unseen: u64 },
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Held {
    pub place: Place,
    pub queued: Queued,
    pub since: Time,
    pub stream_bytes: u64,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Consumer {
    pub role: Role,
    pub subscription: Subscription,
    pub since: Time,
    /// Whether it is in the queue's round of consumers that have room.
    pub in_round: bool,
    /// By delivery number.
    pub held: Table<u64, Held>,
    pub next_number: u64,
    pub sent_bytes: u64,
    /// The last delivery known to have reached the socket.
    pub written: Option<Mark>,
}

impl Consumer {
    pub fn new(space: Space, role: Role, subscription: Subscription, since: Time) -> Self {
        let held = Table::new(space);
        Self {
            role,
            subscription,
            since,
            in_round: false,
            held,
            next_number: 0,
            sent_bytes: 0,
            written: None,
        }
    }

    #[inline]
    pub fn has_room(&self) -> bool {
        let prefetch = u64::from(self.subscription.prefetch);
        let unwritten = self.sent_bytes.saturating_sub(self.written.map_or(0, |mark| mark.bytes));
        self.role == Role::Subscribed
            && (prefetch == 0 || self.held.len() < prefetch)
            && unwritten <= self.subscription.credit
    }
}

impl Held {
    #[inline]
    pub fn delivery(&self, number: u64, message: Message, counted: bool) -> Delivery {
        let returns = &self.queued.returns;
        let message = if counted && *returns > 0 {
            message.rewritten(|draft| draft.headers.set("x-delivery-count", i64::from(*returns)))
        } else {
            message.into_history()
        };
        Delivery { message, redelivered: *returns > 0, mark: Mark { number, bytes: self.stream_bytes } }
    }
}
