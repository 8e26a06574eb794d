//! The publishes and acknowledgements that wait for `tx.commit`.

use std::mem;

use leveret_broker::Verdict;
use leveret_model::message::Message;

use super::call::Verdicts;
use super::confirms::Returnable;
use super::consumers::Consumers;
use super::settlements::Settlements;
use super::{Call, Link};
use crate::exception::{Exception, ReplyCode};
use crate::gauge::Charge;
use crate::limits::MAX_UNCOMMITTED_BYTES;

pub struct Transaction {
    messages: Vec<Message>,
    mandatory: Vec<usize>,
    settlements: Settlements,
    /// Filled while the commit is under way.
    returnable: Returnable,
    charge: Charge,
}

impl Transaction {
    pub fn new(link: &Link) -> Self {
        Self {
            messages: Vec::new(),
            mandatory: Vec::new(),
            settlements: Settlements::default(),
            returnable: Returnable::default(),
            charge: link.gauges.uncommitted.charge(0),
        }
    }

    pub fn uncommitted(&self) -> u64 {
        self.messages.len() as u64
    }

    /// Takes a batch, apart from its messages, which come to [`Transaction::add`] once they are checked.
    pub fn stage(&mut self, mandatory: &[usize], settlements: Settlements) {
        self.mandatory.extend(mandatory.iter().map(|index| self.messages.len() + index));
        self.settlements.append(settlements);
    }

    pub fn add(&mut self, messages: Vec<Message>, link: &Link) -> Result<(), Exception> {
        self.charge.add(messages.iter().map(Message::weight).sum());
        if link.gauges.uncommitted.bytes() > MAX_UNCOMMITTED_BYTES {
            return Err(ReplyCode::PreconditionFailed.because(format!(
                "the open transactions of this connection are larger than {MAX_UNCOMMITTED_BYTES} bytes"
            )));
        }
        // Copies: the wait may be long, and each original keeps a whole arena alive.
        self.messages.extend(messages.into_iter().map(|message| message.with_properties(&[])));
        Ok(())
    }

    pub fn commit(&mut self) -> Call {
        self.returnable = Returnable::new(&self.messages, &self.mandatory);
        Call::Commit { messages: mem::take(&mut self.messages), settles: self.settlements.to_settles() }
    }

    pub fn committed(
        &mut self,
        verdicts: &Verdicts,
        consumers: &mut Consumers,
        link: &mut Link,
    ) -> Result<(), Exception> {
        let done = mem::replace(self, Self::new(link));
        done.returnable.write(consumers.channel, verdicts, &mut link.output);
        consumers.forget(&done.settlements, link);
        if verdicts.iter().any(|(_, verdict)| *verdict == Verdict::Refused) {
            return Err(ReplyCode::PreconditionFailed.because("partial tx completion"));
        }
        Ok(())
    }

    pub fn roll_back(&mut self, consumers: &mut Consumers, link: &Link) {
        mem::replace(self, Self::new(link)).settlements.runs().for_each(|run| consumers.unacked.insert(run));
    }
}
