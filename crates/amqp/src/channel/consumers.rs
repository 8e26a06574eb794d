//! The consumers of a channel, from consume to release.

use std::collections::{BTreeMap, HashMap, VecDeque};

use amq_protocol::types::ShortString;
use leveret_broker::Delivery;
use leveret_model::ids::ConsumerId;
use rand::distr::{Alphanumeric, SampleString};

use super::link::Link;
use super::prefetch::{Follow, Limit, Prefetch};
use super::unacked::Unacked;
use crate::exception::{Exception, ReplyCode};
use crate::wire::method;

/// Idle getters are released when a channel has this many, or twice as many, and so on.
const GETTERS_BEFORE_SWEEP: usize = 64;

#[derive(Default)]
pub struct Consumers {
    pub(super) channel: u16,
    pub(super) all: BTreeMap<ConsumerId, Consumer>,
    pub(super) prefetch: Prefetch,
    pub(super) unacked: Unacked,
    pub(super) last_tag: u64,
    /// The deliveries that count towards the global prefetch.
    pub(super) outstanding: u64,
    /// Consumers that wait for room under the global prefetch.
    pub(super) held_back: Vec<ConsumerId>,
    by_tag: HashMap<String, ConsumerId>,
    getters: BTreeMap<String, ConsumerId>,
    reply_address: Option<(ConsumerId, String)>,
}

#[derive(Default)]
pub(super) struct Consumer {
    pub tag: String,
    pub stage: Stage,
    /// Absent where prefetch does not apply: for no-ack consumers and getters.
    pub limit: Option<Limit>,
    /// Deliveries that are not yet in the output.
    pub waiting: VecDeque<Delivery>,
    /// Whether it is in [`Link::turns`] or held back.
    pub has_turn: bool,
    /// Deliveries that the client has, and that the broker has not been told to settle.
    pub held: u64,
}

#[derive(Default, Clone, Copy, PartialEq, Eq)]
pub(super) enum Stage {
    #[default]
    Getter,
    /// Its deliveries wait for the `consume-ok`.
    Starting,
    /// Its queue went before the `consume-ok`.
    Orphaned,
    Running,
    Cancelling,
    /// Kept until what it holds is settled.
    Ended,
}

impl Consumers {
    pub fn new(channel: u16) -> Self {
        Self { channel, ..Self::default() }
    }

    /// Returns the consumer's id, tag and prefetch.
    pub fn add(
        &mut self,
        tag: &str,
        no_ack: bool,
        link: &mut Link,
    ) -> Result<(ConsumerId, String, u16), Exception> {
        if self.by_tag.contains_key(tag) {
            return Err(ReplyCode::NotAllowed.because(format!("attempt to reuse consumer tag '{tag}'")));
        }
        let tag = match tag {
            "" => format!("amq.ctag-{}", Alphanumeric.sample_string(&mut rand::rng(), 22)),
            tag => tag.to_owned(),
        };
        let id = link.new_consumer(self.channel)?;
        let limit = Some(self.prefetch.for_new_consumer()).filter(|_| !no_ack);
        let prefetch = limit.as_ref().map_or(0, |limit| limit.enforced);
        self.by_tag.insert(tag.clone(), id);
        self.all
            .insert(id, Consumer { tag: tag.clone(), stage: Stage::Starting, limit, ..Consumer::default() });
        Ok((id, tag, prefetch))
    }

    /// Adds the consumer for direct reply-to.
    pub fn add_for_replies(
        &mut self,
        tag: &str,
        no_ack: bool,
        link: &mut Link,
    ) -> Result<ConsumerId, Exception> {
        let (id, ..) = self.add(tag, true, link)?;
        if !no_ack {
            return Err(ReplyCode::PreconditionFailed.because("reply consumer cannot acknowledge"));
        }
        if self.reply_address.is_some() {
            return Err(ReplyCode::PreconditionFailed.because("reply consumer already set"));
        }
        self.reply_address = Some((id, link.ledger.reply_address(id)));
        Ok(id)
    }

    pub fn reply_address(&self) -> Option<&str> {
        self.reply_address.as_ref().map(|(_, address)| address.as_str())
    }

    pub(super) fn takes_replies(&self, id: ConsumerId) -> bool {
        self.reply_address.as_ref().is_some_and(|(replies, _)| *replies == id)
    }

    pub fn start(&mut self, id: ConsumerId, nowait: bool, link: &mut Link) {
        let Some(consumer) = self.all.get_mut(&id) else { return };
        if !nowait {
            let consumer_tag = ShortString::truncated(&consumer.tag);
            link.output.method(self.channel, method!(basic::ConsumeOk { consumer_tag }));
        }
        match std::mem::replace(&mut consumer.stage, Stage::Running) {
            Stage::Orphaned => self.lose_queue(id, link),
            _ => self.receive(id, Vec::new(), link),
        }
    }

    /// Returns the consumer if the broker has to cancel it. Otherwise nothing is left to do.
    pub fn begin_cancel(&mut self, tag: &str, link: &mut Link) -> Option<ConsumerId> {
        let id = *self.by_tag.get(tag)?;
        if self.takes_replies(id) {
            self.end(id, link);
            self.reply_address = None;
            return None;
        }
        self.all.get_mut(&id)?.stage = Stage::Cancelling;
        Some(id)
    }

    pub fn lose_queue(&mut self, id: ConsumerId, link: &mut Link) {
        let Some(consumer) = self.all.get_mut(&id) else { return };
        match consumer.stage {
            Stage::Starting => consumer.stage = Stage::Orphaned,
            Stage::Running => {
                let consumer_tag = self.end(id, link);
                if link.notifies_cancel {
                    link.output.method(self.channel, method!(basic::Cancel { consumer_tag, nowait: true }));
                }
            }
            _ => {}
        }
    }

    /// Writes its last deliveries, and returns its tag, which is free again.
    pub fn end(&mut self, id: ConsumerId, link: &mut Link) -> ShortString {
        self.flush(id, link);
        let Some(consumer) = self.all.get_mut(&id) else { return ShortString::default() };
        consumer.stage = Stage::Ended;
        let tag = std::mem::take(&mut consumer.tag);
        self.by_tag.remove(&tag);
        if consumer.held == 0 {
            self.release(id, link);
        }
        ShortString::truncated(tag)
    }

    pub fn getter(&mut self, queue: &str, link: &mut Link) -> Result<ConsumerId, Exception> {
        if let Some(id) = self.getters.get(queue) {
            return Ok(*id);
        }
        if self.getters.len() >= GETTERS_BEFORE_SWEEP && self.getters.len().is_power_of_two() {
            let is_idle =
                |_: &String, id: &mut ConsumerId| self.all.get(id).is_none_or(|getter| getter.held == 0);
            let idle: Vec<_> = self.getters.extract_if(.., is_idle).collect();
            idle.into_iter().for_each(|(_, id)| self.release(id, link));
        }
        let id = link.new_consumer(self.channel)?;
        self.getters.insert(queue.to_owned(), id);
        self.all.insert(id, Consumer::default());
        Ok(id)
    }

    pub fn set_prefetch(&mut self, count: u16, global: bool, link: &mut Link) {
        // As in RabbitMQ, a per-consumer limit lifts the global one.
        let global_count = if global { count } else { 0 };
        if std::mem::replace(&mut self.prefetch.global, global_count) != global_count {
            self.announce_prefetch(link);
            link.turns.extend(self.held_back.drain(..));
        }
        if !global {
            match self.prefetch.set_per_consumer(count, !self.by_tag.is_empty()) {
                Follow::Now => self.follow_prefetch(link),
                Follow::AfterGrace => link.graces.push(self.channel),
                Follow::NotYet => {}
            }
        }
    }

    pub fn follow_prefetch(&mut self, link: &Link) {
        self.prefetch.follow(self.all.values_mut().filter_map(|consumer| consumer.limit.as_mut()));
        self.announce_prefetch(link);
    }

    /// Gives back everything that the channel holds.
    pub fn release_all(&mut self, link: &mut Link) {
        let Self { all, .. } = std::mem::replace(self, Self::new(self.channel));
        link.release(&all.into_keys().collect::<Vec<_>>());
    }

    pub fn running(&self) -> Vec<ConsumerId> {
        self.all.iter().filter(|(_, consumer)| consumer.stage == Stage::Running).map(|(id, _)| *id).collect()
    }

    pub fn held(&self) -> u64 {
        self.all.values().map(|consumer| consumer.held).sum()
    }

    pub(super) fn release(&mut self, id: ConsumerId, link: &mut Link) {
        self.all.remove(&id);
        self.held_back.retain(|held_back| *held_back != id);
        link.release(&[id]);
    }

    fn announce_prefetch(&mut self, link: &Link) {
        for (id, consumer) in self.all.iter_mut().filter(|(_, consumer)| consumer.stage != Stage::Ended) {
            if let Some(changed) = consumer.limit.as_mut().and_then(|limit| self.prefetch.refresh(limit)) {
                link.ledger.set_prefetch(*id, changed);
            }
        }
    }
}
