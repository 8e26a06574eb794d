//! Turns the shards' outcomes into a verdict on each message. A confirm follows the outcome, not the commit.

use std::ops::Range;

use futures::FutureExt;
use futures::future::BoxFuture;
use leveret_model::catalog::{Access, Permissions};
use leveret_model::error::{Error, Resource, ResourceKind};
use leveret_model::shard::Outcome;

use super::Session;
use crate::replica::Outcomes;

/// Ready once the messages are stored by a majority. It lists only the exceptions, by index, in order.
/// Dropping it cancels nothing.
pub type Receipt = BoxFuture<'static, Result<Vec<(usize, Verdict)>, Error>>;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    /// It reached no queue, or had nothing to cancel.
    Unroutable,
    /// A full queue refused it.
    Refused,
}

type Pending = BoxFuture<'static, Result<Outcomes<Outcome>, Error>>;

#[derive(Default)]
pub(super) struct Tally {
    /// Each submission's outcomes, with the messages that each of its commands stands for.
    pending: Vec<(Vec<Range<usize>>, Pending)>,
    reached: Vec<usize>,
}

impl Tally {
    pub fn expect(
        &mut self,
        spans: Vec<Range<usize>>,
        outcomes: impl Future<Output = Result<Outcomes<Outcome>, Error>> + Send + 'static,
    ) {
        self.pending.push((spans, outcomes.boxed()));
    }

    /// The message has arrived without passing through a shard.
    pub fn note_reached(&mut self, index: usize) {
        self.reached.push(index);
    }

    pub fn into_receipt(self, session: Session, count: usize) -> Receipt {
        self.verdicts(session, count).boxed()
    }

    async fn verdicts(self, session: Session, count: usize) -> Result<Vec<(usize, Verdict)>, Error> {
        let mut verdicts = vec![Some(Verdict::Unroutable); count];
        self.reached.iter().for_each(|index| verdicts[*index] = None);
        let mut refused = Vec::new();
        let mut is_live = false;
        for (spans, outcomes) in self.pending {
            let mut outcomes = outcomes.await?.into_iter().peekable();
            is_live = true;
            for (command, span) in spans.into_iter().enumerate() {
                match outcomes.next_if(|(index, _)| *index == command).map(|(_, outcome)| outcome) {
                    Some(Outcome::NoQueue | Outcome::NotHeld) => continue,
                    Some(Outcome::Forbidden(exchange)) => return Err(session.forbidden(&exchange)),
                    Some(Outcome::Refused(indexes)) => {
                        refused.extend(indexes.into_iter().map(|index| span.start + index))
                    }
                    _ => {}
                }
                verdicts[span].fill(None);
            }
        }
        refused.into_iter().for_each(|index| verdicts[index] = Some(Verdict::Refused));

        let exceptions: Vec<_> =
            verdicts.into_iter().enumerate().filter_map(|(index, verdict)| Some((index, verdict?))).collect();
        // "No route" may be a stale catalog's word, unless a shard has just accepted this run.
        if !is_live && !exceptions.is_empty() {
            session.node().barriers.confirm(session.run()).await?;
        }
        Ok(exceptions)
    }
}

impl Session {
    pub(super) fn forbidden(&self, exchange: &str) -> Error {
        let resource =
            Resource::exchange(self.vhost(), Permissions::name_of(ResourceKind::Exchange, exchange));
        Error::PermissionDenied { access: Access::Write.name().into(), resource, user: self.user().clone() }
    }
}
