//! What an open channel does with each method, and with the broker's answer to it.

use amq_protocol::protocol::AMQPClass;
use amq_protocol::types::ShortString;
use leveret_broker::ConsumeOptions;

use super::call::wire_count;
use super::transaction::Transaction;
use super::{Call, Channel, DIRECT_REPLY_TO, Link, Outcome, names};
use crate::exception::{Exception, ReplyCode};
use crate::wire::{Method, method};

impl Channel {
    pub(super) fn run_method(
        &mut self,
        mut method: Method,
        link: &mut Link,
    ) -> Result<Option<Call>, Exception> {
        names::resolve(&mut method.fields, self.last_queue.as_ref())?;
        self.nowait = is_nowait(&method.fields);
        let reply = match method.fields {
            method!(channel::Open {}) => {
                return Err(ReplyCode::ChannelError.because("second 'channel.open' seen"));
            }
            method!(channel::Close { .. }) => {
                self.begin_close(None, link);
                return Ok(None);
            }
            method!(channel::Flow { active: true }) => method!(channel::FlowOk { active: true }),
            method!(channel::Flow { .. }) => return Err(ReplyCode::NotImplemented.because("active=false")),
            method!(access::Request { .. }) => method!(access::RequestOk {}),

            method!(queue::Declare { queue, .. }) if queue.as_str() == DIRECT_REPLY_TO => {
                method!(queue::DeclareOk { queue, message_count: 0, consumer_count: 1 })
            }
            AMQPClass::Exchange(_) | AMQPClass::Queue(_) if method.fields.can_be_sent_by_client() => {
                return Ok(Some(Call::Topology(Box::new(method))));
            }

            method!(basic::Qos { prefetch_count, global }) => {
                self.consumers.set_prefetch(prefetch_count, global, link);
                method!(basic::QosOk {})
            }
            method!(basic::Consume { queue, consumer_tag, no_ack, .. })
                if queue.as_str() == DIRECT_REPLY_TO =>
            {
                let consumer = self.consumers.add_for_replies(consumer_tag.as_str(), no_ack, link)?;
                self.consumers.start(consumer, self.nowait, link);
                return Ok(None);
            }
            method!(basic::Consume { queue, consumer_tag, no_ack, exclusive, .. }) => {
                let (consumer, tag, prefetch) = self.consumers.add(consumer_tag.as_str(), no_ack, link)?;
                let options = ConsumeOptions { tag, prefetch, no_ack, exclusive, arguments: method.table };
                return Ok(Some(Call::Consume { queue: queue.into(), consumer, options }));
            }
            method!(basic::Cancel { consumer_tag, .. }) => {
                if let Some(consumer) = self.consumers.begin_cancel(consumer_tag.as_str(), link) {
                    return Ok(Some(Call::Cancel(consumer)));
                }
                method!(basic::CancelOk { consumer_tag })
            }
            // Some clients answer our `basic.cancel`, though it asks for no answer.
            method!(basic::CancelOk { .. }) => return Ok(None),
            method!(basic::Get { queue, no_ack }) => {
                let getter = self.consumers.getter(queue.as_str(), link)?;
                return Ok(Some(Call::Get { queue: queue.into(), getter, no_ack }));
            }
            method!(basic::Recover { requeue }) | method!(basic::RecoverAsync { requeue }) => {
                if !requeue {
                    return Err(ReplyCode::NotImplemented.because("requeue=false"));
                }
                self.consumers.recover(link);
                method!(basic::RecoverOk {})
            }

            method!(confirm::Select { .. }) => {
                if self.transaction.is_some() {
                    return Err(
                        ReplyCode::PreconditionFailed.because("cannot switch from tx to confirm mode")
                    );
                }
                self.confirms.enabled = true;
                method!(confirm::SelectOk {})
            }
            method!(tx::Select {}) => {
                if self.confirms.enabled {
                    return Err(
                        ReplyCode::PreconditionFailed.because("cannot switch from confirm to tx mode")
                    );
                }
                self.transaction.get_or_insert_with(|| Transaction::new(link));
                method!(tx::SelectOk {})
            }
            method!(tx::Commit {}) => return Ok(Some(required(&mut self.transaction)?.commit())),
            method!(tx::Rollback {}) => {
                required(&mut self.transaction)?.roll_back(&mut self.consumers, link);
                method!(tx::RollbackOk {})
            }
            _ => return Err(ReplyCode::CommandInvalid.because(format!("unexpected {}", method.id))),
        };
        self.reply(reply, link);
        Ok(None)
    }

    pub(super) fn conclude(&mut self, outcome: Outcome, link: &mut Link) -> Result<(), Exception> {
        match outcome {
            Outcome::Published { accepted, error } => self.published(accepted, error, link)?,
            Outcome::Checked(messages) => required(&mut self.transaction)?.add(messages, link)?,
            Outcome::Committed(verdicts) => {
                required(&mut self.transaction)?.committed(&verdicts, &mut self.consumers, link)?;
                self.reply(method!(tx::CommitOk {}), link);
            }
            Outcome::Consuming(consumer) => self.consumers.start(consumer, self.nowait, link),
            Outcome::Cancelled(consumer) => {
                let consumer_tag = self.consumers.end(consumer, link);
                self.reply(method!(basic::CancelOk { consumer_tag }), link);
            }
            Outcome::Got { found: None, .. } => self.reply(method!(basic::GetEmpty {}), link),
            Outcome::Got { getter, no_ack, found: Some((delivery, remaining)) } => {
                self.consumers.got(getter, no_ack, delivery, remaining, link);
            }
            Outcome::Declared(status) => {
                let queue = self.last_queue.insert(ShortString::truncated(&*status.name)).clone();
                let (message_count, consumer_count) = (wire_count(status.ready), status.consumers);
                self.reply(method!(queue::DeclareOk { queue, message_count, consumer_count }), link);
            }
            Outcome::Reply(reply) => self.reply(reply, link),
            Outcome::Drained => self.end_close(link),
        }
        Ok(())
    }

    fn reply(&self, reply: AMQPClass, link: &mut Link) {
        if !self.nowait {
            link.output.method(self.number, reply);
        }
    }
}

fn required(transaction: &mut Option<Transaction>) -> Result<&mut Transaction, Exception> {
    transaction.as_mut().ok_or_else(|| ReplyCode::PreconditionFailed.because("channel is not transactional"))
}

fn is_nowait(method: &AMQPClass) -> bool {
    match method {
        method!(exchange::Declare { nowait, .. })
        | method!(exchange::Delete { nowait, .. })
        | method!(exchange::Bind { nowait, .. })
        | method!(exchange::Unbind { nowait, .. })
        | method!(queue::Declare { nowait, .. })
        | method!(queue::Bind { nowait, .. })
        | method!(queue::Purge { nowait, .. })
        | method!(queue::Delete { nowait, .. })
        | method!(basic::Consume { nowait, .. })
        | method!(basic::Cancel { nowait, .. })
        | method!(confirm::Select { nowait }) => *nowait,
        method!(basic::RecoverAsync { .. }) => true,
        _ => false,
    }
}
