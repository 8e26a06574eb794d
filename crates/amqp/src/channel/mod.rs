//! The rules of a channel: frames and the broker's answers go in, frames and calls come out.
//!
//! A channel runs its commands one at a time, in order. Channels do not wait for each other.

mod assembly;
mod call;
mod confirms;
mod consumers;
mod deliveries;
mod inbox;
mod link;
mod methods;
mod multiplexer;
mod names;
mod prefetch;
mod publishing;
mod settlements;
mod transaction;
mod unacked;

use amq_protocol::types::ShortString;
pub use call::{Call, Completion, Outcome, wire_count};
use confirms::Confirms;
use consumers::Consumers;
use inbox::{Command, Inbox};
use leveret_broker::ChannelReport;
use leveret_model::error::ErrorKind;
use leveret_model::ids::ConsumerId;
pub use link::{Ledger, Link};
pub use multiplexer::Multiplexer;
use publishing::Routing;
use transaction::Transaction;

use crate::exception::{Exception, ReplyCode};
use crate::gauge::Charge;
use crate::wire::{Method, MethodId, method};

const DIRECT_REPLY_TO: &str = "amq.rabbitmq.reply-to";

#[derive(Default)]
struct Channel {
    number: u16,
    state: State,
    inbox: Inbox,
    /// Whether it is among the multiplexer's runnable channels.
    runnable: bool,
    /// The method whose call is under way.
    calling: Option<MethodId>,
    /// Whether the current method wants no reply.
    nowait: bool,
    last_queue: Option<ShortString>,
    consumers: Consumers,
    /// Consumers whose queue went while the channel was waiting for a `queue.delete`.
    orphans: Vec<ConsumerId>,
    routing: Option<Routing>,
    confirms: Confirms,
    transaction: Option<Transaction>,
}

#[derive(Default, PartialEq, Eq)]
enum State {
    #[default]
    Closed,
    Open,
    /// Waits for what it has handed on, before it sends this `channel.close` or else a `close-ok`.
    Draining(Option<Exception>),
    /// We have sent `channel.close`; `crossed` if the client has too.
    Closing {
        crossed: bool,
    },
    /// It has caused the connection to close.
    Failed,
}

impl Channel {
    fn new(number: u16) -> Self {
        Self { number, consumers: Consumers::new(number), ..Self::default() }
    }

    /// Runs commands until one needs the broker. An error closes the connection.
    fn advance(&mut self, link: &mut Link) -> Result<Option<Call>, Exception> {
        self.confirms.write(self.number, &mut link.output);
        if self.calling.is_some() {
            return Ok(None);
        }
        loop {
            if let State::Draining(_) = self.state {
                self.calling = self.confirms.is_empty().then_some(MethodId::CHANNEL_CLOSE);
                return Ok(self.calling.map(|_| Call::Drain));
            }
            // Clients take a later reply as proof that no return is coming.
            let awaits_returns =
                self.confirms.may_return() && matches!(self.inbox.peek(), Some(Command::Method(_)));
            if awaits_returns {
                return Ok(None);
            }
            let Some((command, charge)) = self.inbox.pop() else { return Ok(None) };
            match self.run(command, charge, link) {
                Ok(None) => {}
                Ok(Some((method, call))) => {
                    self.calling = Some(method);
                    return Ok(Some(call));
                }
                Err(exception) => self.fail(exception, link)?,
            }
        }
    }

    /// An error closes the connection.
    fn complete(&mut self, completion: Completion, link: &mut Link) -> Result<(), Exception> {
        match completion {
            Completion::Call(outcome) => {
                let Some(method) = self.calling.take() else { return Ok(()) };
                if let Err(exception) =
                    outcome.map_err(Exception::from).and_then(|done| self.conclude(done, link))
                {
                    self.fail(exception.during(method), link)?;
                }
                std::mem::take(&mut self.orphans).into_iter().for_each(|id| self.lose_queue(id, link));
            }
            // The messages may yet be stored, so neither an ack nor a nack would be true.
            Completion::Stored(_, Err(error)) if error.kind() == ErrorKind::Unavailable => {
                self.fail(error.into(), link)?;
            }
            Completion::Stored(batch, Err(error)) => {
                self.confirms.resolve(batch, None);
                if self.state == State::Open {
                    self.inbox.interrupt(Exception::from(error).during(MethodId::PUBLISH), &link.gauges);
                }
            }
            Completion::Stored(batch, Ok(verdicts)) => self.confirms.resolve(batch, Some(verdicts)),
            Completion::PrefetchGrace => self.consumers.follow_prefetch(link),
        }
        Ok(())
    }

    /// A `basic.cancel` follows the `delete-ok`: py-amqp raises one that comes first as the delete's failure.
    fn lose_queue(&mut self, consumer: ConsumerId, link: &mut Link) {
        if self.calling == Some(MethodId::QUEUE_DELETE) {
            self.orphans.push(consumer);
        } else {
            self.consumers.lose_queue(consumer, link);
        }
    }

    fn run(
        &mut self,
        command: Command,
        charge: Charge,
        link: &mut Link,
    ) -> Result<Option<(MethodId, Call)>, Exception> {
        let id = match &command {
            Command::Method(payload) => MethodId::split(payload).0,
            Command::Batch(batch) => batch.first_method(),
            Command::Fail(exception) => exception.method,
        };
        if self.state != State::Open {
            return self.run_unopened(id, link).map(|()| None);
        }
        Ok(match command {
            Command::Batch(batch) => {
                self.run_batch(batch, charge, link).map(|call| (MethodId::PUBLISH, call))
            }
            Command::Method(payload) => {
                let call =
                    self.run_method(Method::decode(&payload)?, link).map_err(|error| error.during(id))?;
                call.map(|call| (id, call))
            }
            Command::Fail(exception) => return Err(exception),
        })
    }

    fn run_unopened(&mut self, method: MethodId, link: &mut Link) -> Result<(), Exception> {
        match (&self.state, method) {
            // After crossed closes, some clients send no `close-ok`.
            (State::Closed | State::Closing { crossed: true }, MethodId::CHANNEL_OPEN) => {
                let (inbox, runnable) = (std::mem::take(&mut self.inbox), self.runnable);
                *self = Self { state: State::Open, inbox, runnable, ..Self::new(self.number) };
                link.output.method(self.number, method!(channel::OpenOk {}));
            }
            (State::Closed | State::Closing { .. }, MethodId::CHANNEL_CLOSE_OK) => self.state = State::Closed,
            (State::Closing { .. }, MethodId::CHANNEL_CLOSE) => {
                self.state = State::Closing { crossed: true };
                link.output.method(self.number, method!(channel::CloseOk {}));
            }
            (State::Closed, _) => {
                return Err(ReplyCode::ChannelError.because("expected 'channel.open'").during(method));
            }
            _ => {}
        }
        Ok(())
    }

    fn fail(&mut self, exception: Exception, link: &mut Link) -> Result<(), Exception> {
        if exception.code.closes_connection() {
            self.confirms.write(self.number, &mut link.output);
            (self.state, self.calling, self.routing, self.confirms) =
                (State::Failed, None, None, Confirms::default());
            return Err(exception);
        }
        if self.state == State::Open {
            tracing::info!(channel = self.number, reason = ?exception.text, "closing a channel");
            self.begin_close(Some(exception), link);
        } else {
            // The drain itself failed, and asking again would not help.
            self.end_close(link);
        }
        Ok(())
    }

    fn begin_close(&mut self, exception: Option<Exception>, link: &mut Link) {
        self.transaction = None;
        self.consumers.release_all(link);
        self.state = State::Draining(exception);
    }

    fn end_close(&mut self, link: &mut Link) {
        if let State::Draining(Some(exception)) = std::mem::take(&mut self.state) {
            self.state = State::Closing { crossed: false };
            link.output.method(self.number, exception.channel_close());
        } else {
            link.output.method(self.number, method!(channel::CloseOk {}));
        }
    }

    /// Whether everything that it has received has been answered.
    fn is_idle(&self) -> bool {
        !self.runnable && self.calling.is_none() && self.confirms.is_empty() && self.inbox.peek().is_none()
    }

    fn report(&self) -> Option<ChannelReport> {
        (self.state == State::Open).then(|| ChannelReport {
            number: self.number,
            consumers: self.consumers.running(),
            unacknowledged: self.consumers.held(),
            unconfirmed: self.confirms.unconfirmed(),
            uncommitted: self.transaction.as_ref().map_or(0, Transaction::uncommitted),
            prefetch: self.consumers.prefetch.per_consumer,
            global_prefetch: self.consumers.prefetch.global,
            confirm: self.confirms.enabled,
            transactional: self.transaction.is_some(),
        })
    }
}
