//! Makes the broker calls that channels ask for.

use std::task::{Context, Poll};

use futures::future::LocalBoxFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use leveret_broker::{Mark, Published, Session, Settle};
use leveret_model::error::Error;
use leveret_model::ids::ConsumerId;

use super::topology;
use crate::channel::{Call, Completion, Ledger, Outcome};
use crate::limits::{MAX_CALLS, PREFETCH_GRACE};

type Wait = LocalBoxFuture<'static, (u16, Completion)>;

/// A channel, its call's outcome, and what else the call has left it waiting for.
type Answer = (u16, Result<Outcome, Error>, Option<Wait>);

pub struct Calls {
    pub session: Session,
    calls: FuturesUnordered<LocalBoxFuture<'static, Answer>>,
    /// Receipts and timers, which hold up no command.
    waits: FuturesUnordered<Wait>,
}

impl Calls {
    pub fn new(session: Session) -> Self {
        Self { session, calls: FuturesUnordered::new(), waits: FuturesUnordered::new() }
    }

    pub fn has_room(&self) -> bool {
        self.calls.len() < MAX_CALLS
    }

    pub fn start(&mut self, channel: u16, call: Call) {
        let session = self.session.clone();
        self.calls.push(Box::pin(async move {
            let mut wait = None;
            let outcome = ask(&session, channel, call, &mut wait).await;
            (channel, outcome, wait)
        }));
    }

    pub fn start_grace(&mut self, channel: u16) {
        let grace = tokio::time::sleep(PREFETCH_GRACE).map(move |()| (channel, Completion::PrefetchGrace));
        self.waits.push(Box::pin(grace));
    }

    pub fn poll_next(&mut self, context: &mut Context) -> Option<(u16, Completion)> {
        if let Poll::Ready(Some((channel, outcome, wait))) = self.calls.poll_next_unpin(context) {
            self.waits.extend(wait);
            return Some((channel, Completion::Call(outcome)));
        }
        match self.waits.poll_next_unpin(context) {
            Poll::Ready(completed) => completed,
            Poll::Pending => None,
        }
    }
}

async fn ask(session: &Session, channel: u16, call: Call, wait: &mut Option<Wait>) -> Result<Outcome, Error> {
    match call {
        Call::Publish { batch, messages } => {
            let Published { accepted, error, receipt } = session.publish(messages).await;
            *wait =
                Some(Box::pin(receipt.map(move |verdicts| (channel, Completion::Stored(batch, verdicts)))));
            Ok(Outcome::Published { accepted, error })
        }
        Call::Check(mut messages) => {
            for message in &mut messages {
                session.check_publish(message).await?;
            }
            Ok(Outcome::Checked(messages))
        }
        Call::Commit { messages, settles } => session.commit(messages, settles).await.map(Outcome::Committed),
        Call::Consume { queue, consumer, options } => {
            session.consume(&queue, consumer, options).await.map(|()| Outcome::Consuming(consumer))
        }
        Call::Cancel(consumer) => session.cancel(consumer).await.map(|()| Outcome::Cancelled(consumer)),
        Call::Get { queue, getter, no_ack } => {
            session.get(&queue, getter).await.map(|found| Outcome::Got { getter, no_ack, found })
        }
        // Boxed, so that every other call does not pay for its size.
        Call::Topology(method) => Box::pin(topology::ask(session, *method)).await,
        Call::Drain => session.drain().await.map(|()| Outcome::Drained),
    }
}

impl Ledger for Session {
    fn new_consumer(&self) -> ConsumerId {
        self.new_consumer()
    }

    fn reply_address(&self, consumer: ConsumerId) -> String {
        self.reply_address(consumer)
    }

    fn set_prefetch(&self, consumer: ConsumerId, prefetch: u16) {
        self.set_prefetch(consumer, prefetch);
    }

    fn settle(&self, settles: Vec<Settle>) {
        self.settle_all(settles);
    }

    fn written(&self, consumer: ConsumerId, mark: Mark) {
        self.written(consumer, mark);
    }

    fn release(&self, consumers: &[ConsumerId]) {
        self.release_together(consumers);
    }
}
