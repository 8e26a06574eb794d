//! The channels of one connection: finds the one that an input is for, and lets them take turns.

use std::collections::VecDeque;

use bytes::BytesMut;
use leveret_broker::Event;
use leveret_model::ids::ConsumerId;
use rustc_hash::FxHashMap;

use super::{Call, Channel, Completion, Link, State};
use crate::exception::{Exception, ReplyCode};
use crate::limits::MAX_UNANSWERED_BYTES;
use crate::wire::{Frame, Frames};

/// An error from any method closes the connection.
pub struct Multiplexer {
    pub link: Link,
    channel_max: u16,
    channels: FxHashMap<u16, Box<Channel>>,
    /// Channels that may have something to do.
    runnable: VecDeque<u16>,
}

impl Multiplexer {
    pub fn new(link: Link, channel_max: u16) -> Self {
        Self { link, channel_max, channels: FxHashMap::default(), runnable: VecDeque::new() }
    }

    /// Whether to read more from the client.
    pub fn has_appetite(&self) -> bool {
        self.link.gauges.unanswered.bytes() < MAX_UNANSWERED_BYTES && !self.link.is_backed_up()
    }

    pub fn is_idle(&self) -> bool {
        self.channels.values().all(|channel| channel.is_idle())
    }

    pub fn has_runnable(&self) -> bool {
        !self.runnable.is_empty() && !self.link.is_backed_up()
    }

    #[inline]
    pub fn receive(
        &mut self,
        frame: Frame,
        following: &mut Frames,
        arena: &mut BytesMut,
    ) -> Result<(), Exception> {
        let (number, limit) = (frame.channel, self.channel_max);
        // Some clients pick numbers past the limit, and RabbitMQ limits only how many are open.
        if number > limit && self.channels.len() >= limit.into() && !self.channels.contains_key(&number) {
            let cause = format!(
                "number of channels opened ({}) has reached the negotiated channel_max ({limit})",
                self.channels.len()
            );
            return Err(ReplyCode::NotAllowed.because(cause));
        }
        let channel = self.channels.entry(number).or_insert_with(|| Box::new(Channel::new(number)));
        channel.inbox.receive(frame, following, arena, &self.link.gauges);
        wake(channel, &mut self.runnable);
        Ok(())
    }

    /// Runs channels until one needs the broker.
    pub fn next_call(&mut self) -> Result<Option<(u16, Call)>, Exception> {
        while self.has_runnable()
            && let Some(number) = self.runnable.pop_front()
        {
            let Some(channel) = self.channels.get_mut(&number) else { continue };
            channel.runnable = false;
            match channel.advance(&mut self.link) {
                Ok(Some(call)) => return Ok(Some((number, call))),
                Ok(None) => {
                    if channel.state == State::Closed && !channel.inbox.is_mid_message() {
                        self.channels.remove(&number);
                    }
                }
                Err(exception) => {
                    // Its next turn discards what it still has.
                    wake(channel, &mut self.runnable);
                    return Err(exception);
                }
            }
        }
        Ok(None)
    }

    pub fn complete(&mut self, number: u16, completion: Completion) -> Result<(), Exception> {
        let Some(channel) = self.channels.get_mut(&number) else { return Ok(()) };
        wake(channel, &mut self.runnable);
        channel.complete(completion, &mut self.link)
    }

    pub fn handle(&mut self, event: Event) -> Result<(), Exception> {
        match event {
            Event::Deliveries { consumer, deliveries } => {
                self.with_owner(consumer, |channel, link| {
                    channel.consumers.receive(consumer, deliveries, link)
                });
            }
            Event::Cancelled(consumer) => {
                self.with_owner(consumer, |channel, link| channel.lose_queue(consumer, link));
            }
            Event::TimedOut(consumer) => self.time_out(consumer),
            Event::Close(reason) => return Err(ReplyCode::ConnectionForced.because(reason)),
            Event::Inspect(reply) => {
                let mut reports: Vec<_> =
                    self.channels.values().filter_map(|channel| channel.report()).collect();
                reports.sort_by_key(|report| report.number);
                // Whoever asked may have given up.
                let _ = reply.send(reports);
            }
        }
        Ok(())
    }

    /// Fills the output with deliveries, one consumer after another.
    pub fn deliver(&mut self) {
        while self.link.output.has_room()
            && let Some(consumer) = self.link.turns.pop_front()
        {
            self.with_owner(consumer, |channel, link| channel.consumers.take_turn(consumer, link));
        }
    }

    fn time_out(&mut self, consumer: ConsumerId) {
        let Some(channel) = self.link.channel_of(consumer).and_then(|number| self.channels.get_mut(&number))
        else {
            return;
        };
        let exception = ReplyCode::PreconditionFailed.because(format!(
            "delivery acknowledgement on channel {} timed out; x-consumer-timeout or a policy sets the time",
            channel.number
        ));
        channel.inbox.interrupt(exception, &self.link.gauges);
        wake(channel, &mut self.runnable);
    }

    fn with_owner(&mut self, consumer: ConsumerId, act: impl FnOnce(&mut Channel, &mut Link)) {
        if let Some(channel) =
            self.link.channel_of(consumer).and_then(|number| self.channels.get_mut(&number))
        {
            act(channel, &mut self.link);
        }
    }
}

#[inline]
fn wake(channel: &mut Channel, runnable: &mut VecDeque<u16>) {
    if !std::mem::replace(&mut channel.runnable, true) {
        runnable.push_back(channel.number);
    }
}
