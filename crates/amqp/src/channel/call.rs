//! What a channel asks of the broker, and what comes back.

use amq_protocol::protocol::AMQPClass;
use leveret_broker::{ConsumeOptions, Delivery, QueueStatus, Settle, Verdict};
use leveret_model::error::Error;
use leveret_model::ids::ConsumerId;
use leveret_model::message::Message;

use crate::wire::Method;

/// Counts a channel's calls to publish.
pub type BatchNumber = u64;

/// The messages of a batch that were not simply stored, by ascending index.
pub type Verdicts = Vec<(usize, Verdict)>;

/// A channel runs no other command until it has the call's [`Outcome`].
pub enum Call {
    /// Followed later by [`Completion::Stored`].
    Publish {
        batch: BatchNumber,
        messages: Vec<Message>,
    },
    Check(Vec<Message>),
    Commit {
        messages: Vec<Message>,
        settles: Vec<Settle>,
    },
    Consume {
        queue: String,
        consumer: ConsumerId,
        options: ConsumeOptions,
    },
    Cancel(ConsumerId),
    Get {
        queue: String,
        getter: ConsumerId,
        no_ack: bool,
    },
    /// A method of the exchange or queue class.
    Topology(Box<Method>),
    Drain,
}

pub enum Outcome {
    Published { accepted: usize, error: Option<Error> },
    Checked(Vec<Message>),
    Committed(Verdicts),
    Consuming(ConsumerId),
    Cancelled(ConsumerId),
    Got { getter: ConsumerId, no_ack: bool, found: Option<(Delivery, u64)> },
    Declared(QueueStatus),
    Reply(AMQPClass),
    Drained,
}

/// The end of something that a channel was waiting for.
pub enum Completion {
    Call(Result<Outcome, Error>),
    Stored(BatchNumber, Result<Verdicts, Error>),
    PrefetchGrace,
}

/// AMQP's counts have 32 bits.
pub fn wire_count(count: u64) -> u32 {
    count.try_into().unwrap_or(u32::MAX)
}
