//! Runs a batch of publishes and acknowledgements.

use leveret_model::error::Error;
use leveret_model::message::{Message, Property};

use super::confirms::Returnable;
use super::inbox::Batch;
use super::settlements::Settlements;
use super::{Call, Channel, DIRECT_REPLY_TO, Link};
use crate::exception::{Exception, ReplyCode};
use crate::gauge::Charge;
use crate::wire::MethodId;

/// The rest of a batch whose messages the broker is routing.
pub struct Routing {
    returnable: Returnable,
    settlements: Settlements,
    charge: Charge,
}

impl Channel {
    pub(super) fn run_batch(&mut self, mut batch: Batch, charge: Charge, link: &mut Link) -> Option<Call> {
        let mut settlements = Settlements::default();
        // Each step cuts the batch short at its first mistake, so a later step's mistake is the earlier one.
        let unaddressed = self.address_replies(&mut batch.messages);
        if let Err(exception) = self.take_tags(&mut batch, &mut settlements).and(unaddressed) {
            self.inbox.interrupt(exception, &link.gauges);
        }

        let Batch { messages, mandatory, .. } = batch;
        if let Some(transaction) = &mut self.transaction {
            transaction.stage(&mandatory, settlements);
            return (!messages.is_empty()).then_some(Call::Check(messages));
        }
        self.consumers.settle(&settlements.take_due(0), link);
        if messages.is_empty() {
            return None;
        }
        self.routing =
            Some(Routing { returnable: Returnable::new(&messages, &mandatory), settlements, charge });
        Some(Call::Publish { batch: self.confirms.next_batch(), messages })
    }

    pub(super) fn published(
        &mut self,
        accepted: usize,
        error: Option<Error>,
        link: &mut Link,
    ) -> Result<(), Exception> {
        if let Some(Routing { returnable, mut settlements, charge }) = self.routing.take() {
            self.confirms.expect(accepted, returnable, charge);
            self.consumers.settle(&settlements.take_due(accepted), link);
        }
        error.map_or(Ok(()), |error| Err(error.into()))
    }

    fn address_replies(&self, messages: &mut Vec<Message>) -> Result<(), Exception> {
        for (index, message) in messages.iter_mut().enumerate() {
            if message.properties().get(Property::ReplyTo) != Some(DIRECT_REPLY_TO.as_bytes()) {
                continue;
            }
            let Some(address) = self.consumers.reply_address() else {
                messages.truncate(index);
                let exception = ReplyCode::PreconditionFailed.because("fast reply consumer does not exist");
                return Err(exception.during(MethodId::PUBLISH));
            };
            *message = message.with_properties(&[(Property::ReplyTo, Some(address.as_bytes()))]);
        }
        Ok(())
    }

    fn take_tags(&mut self, batch: &mut Batch, settlements: &mut Settlements) -> Result<(), Exception> {
        for &(after, acknowledgement) in &batch.acknowledgements {
            if after > batch.messages.len() {
                break;
            }
            let taken = |run| settlements.push(run, acknowledgement.how, after);
            if self.consumers.unacked.take(acknowledgement.tag, acknowledgement.multiple, taken).is_err() {
                batch.messages.truncate(after);
                let cause = format!("unknown delivery tag {}", acknowledgement.tag);
                return Err(ReplyCode::PreconditionFailed.because(cause).during(acknowledgement.method));
            }
        }
        Ok(())
    }
}
