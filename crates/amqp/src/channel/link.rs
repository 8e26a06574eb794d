//! What the channels of a connection share.

use std::collections::VecDeque;

use leveret_broker::{Mark, Settle};
use leveret_model::ids::ConsumerId;
use rustc_hash::FxHashMap;

use crate::exception::{Exception, ReplyCode};
use crate::gauge::Gauges;
use crate::limits::{MAX_CONSUMERS, MAX_UNWRITTEN_BYTES};
use crate::wire::Output;

/// The calls of a broker session that return at once.
pub trait Ledger {
    fn new_consumer(&self) -> ConsumerId;
    fn reply_address(&self, consumer: ConsumerId) -> String;
    fn set_prefetch(&self, consumer: ConsumerId, prefetch: u16);
    fn settle(&self, settles: Vec<Settle>);
    fn written(&self, consumer: ConsumerId, mark: Mark);
    fn release(&self, consumers: &[ConsumerId]);
}

pub struct Link {
    pub ledger: Box<dyn Ledger>,
    pub output: Output,
    pub gauges: Gauges,
    /// Whether the client understands a `basic.cancel` from us.
    pub notifies_cancel: bool,
    /// Consumers with deliveries to write, in turn.
    pub turns: VecDeque<ConsumerId>,
    /// Channels that want [`super::Completion::PrefetchGrace`] after a while.
    pub graces: Vec<u16>,
    channels: FxHashMap<ConsumerId, u16>,
    /// Deliveries in `output`, each with the position in the stream where it ends.
    unwritten: VecDeque<(u64, ConsumerId, Mark)>,
}

impl Link {
    pub fn new(ledger: Box<dyn Ledger>, frame_max: u32, notifies_cancel: bool) -> Self {
        Self {
            ledger,
            output: Output::new(frame_max),
            gauges: Gauges::default(),
            notifies_cancel,
            turns: VecDeque::new(),
            graces: Vec::new(),
            channels: FxHashMap::default(),
            unwritten: VecDeque::new(),
        }
    }

    pub fn is_backed_up(&self) -> bool {
        self.output.unwritten_bytes() > MAX_UNWRITTEN_BYTES
    }

    pub fn new_consumer(&mut self, channel: u16) -> Result<ConsumerId, Exception> {
        if self.channels.len() >= MAX_CONSUMERS {
            let cause = format!("reached maximum ({MAX_CONSUMERS}) of consumers per connection");
            return Err(ReplyCode::NotAllowed.because(cause));
        }
        let consumer = self.ledger.new_consumer();
        self.channels.insert(consumer, channel);
        Ok(consumer)
    }

    pub fn channel_of(&self, consumer: ConsumerId) -> Option<u16> {
        self.channels.get(&consumer).copied()
    }

    /// Notes that the last thing in the output is the delivery with this mark.
    pub fn mark(&mut self, consumer: ConsumerId, mark: Mark) {
        let end = self.output.written_bytes() + self.output.unwritten_bytes() as u64;
        self.unwritten.push_back((end, consumer, mark));
    }

    /// Notes that the socket has taken some of the output.
    pub fn wrote(&mut self, bytes: usize) {
        self.output.advance(bytes);
        self.report_through(self.output.written_bytes());
    }

    pub fn release(&mut self, consumers: &[ConsumerId]) {
        for consumer in consumers {
            self.channels.remove(consumer);
        }
        // What is in the output will reach the client, so it must not come back as if never sent.
        self.unwritten.retain(|&(_, owner, mark)| {
            let stays = self.channels.contains_key(&owner);
            if !stays {
                self.ledger.written(owner, mark);
            }
            stays
        });
        self.ledger.release(consumers);
    }

    /// Comes before the session's close. The client may have seen part of what is in the output.
    pub fn report_all(&mut self) {
        self.report_through(u64::MAX);
    }

    fn report_through(&mut self, position: u64) {
        while let Some(&(end, consumer, mark)) = self.unwritten.front()
            && end <= position
        {
            self.ledger.written(consumer, mark);
            self.unwritten.pop_front();
        }
    }
}
