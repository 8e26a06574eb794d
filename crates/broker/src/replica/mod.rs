//! What the catalog's actor and each shard's have in common: proposing, resending and checkpointing.

mod proposer;

use std::time::{Duration, Instant};

use actix::{Actor, AsyncContext, Context, StreamHandler};
use bytes::Bytes;
use leveret_cluster::{Feed, Group, Leadership, Position, State};
use leveret_kv::Change;
use leveret_model::codec;
use leveret_model::ids::{NodeName, RunId};
use leveret_model::runs::Runs;
pub(crate) use proposer::{Outcomes, Proposer, Submission};
use serde::de::DeserializeOwned;
use tokio::sync::{mpsc, oneshot};
use tokio_stream::wrappers::{ReceiverStream, WatchStream};

/// How often an actor looks after what no event prompts.
pub(crate) const HOUSEKEEPING: Duration = Duration::from_millis(250);
/// A change of leader prompts a resend at once. These cover the rare loss that nothing announces.
const FIRST_RESEND: Duration = Duration::from_millis(500);
const LONGEST_RESEND: Duration = Duration::from_secs(4);

/// Starts proposing for a run, or stops, and fails whatever the last one was waiting for.
#[derive(actix::Message)]
#[rtype(result = "()")]
pub(crate) struct SetRun(pub Option<RunId>);

/// Sends what has piled up. An actor gives itself this, so it comes after everything in the mailbox.
#[derive(actix::Message)]
#[rtype(result = "()")]
pub(crate) struct Flush;

/// A group's feed, once its first checkpoint has been taken from it.
pub(crate) struct Opened {
    pub group: Group,
    pub feed: mpsc::Receiver<Feed>,
    pub state: State,
    pub position: Position,
}

impl Opened {
    pub async fn new(leveret_cluster::Replica { group, mut feed }: leveret_cluster::Replica) -> Self {
        let Some(Feed::Load { state, position, done }) = feed.recv().await else {
            unreachable!("a feed begins with its checkpoint")
        };
        _ = done.send(());
        Self { group, feed, state, position }
    }
}

pub(crate) struct Replica<C, O> {
    pub group: Group,
    pub proposer: Option<Proposer<C, O>>,
    pub is_leader: bool,
    pub state: State,
    pub position: Position,
    /// What the log holds beyond the last checkpoint.
    pub log_bytes: usize,
    node: NodeName,
    flush_due: bool,
    /// The oldest unanswered proposal, since when, and how long it may take before it is sent again.
    stalled: Option<(u64, Instant, Duration)>,
}

impl<C, O> Replica<C, O> {
    pub fn new<A>(node: NodeName, opened: Opened, context: &mut Context<A>) -> Self
    where
        A: Actor<Context = Context<A>> + StreamHandler<Feed> + StreamHandler<Leadership>,
    {
        let Opened { group, feed, state, position } = opened;
        context.add_stream(ReceiverStream::new(feed));
        context.add_stream(WatchStream::new(group.leadership()));
        Self {
            group,
            proposer: None,
            is_leader: false,
            state,
            position,
            log_bytes: 0,
            node,
            flush_due: false,
            stalled: None,
        }
    }

    pub fn run(&self) -> Option<RunId> {
        self.proposer.as_ref().map(|proposer| proposer.run)
    }

    pub fn submit<A>(&mut self, submission: Submission<C, O>, context: &mut Context<A>)
    where
        A: Actor<Context = Context<A>> + actix::Handler<Flush>,
    {
        if let Some(proposer) = self.proposer.as_mut().filter(|proposer| proposer.run == submission.run) {
            proposer.submit(submission);
            if proposer.can_send() && !std::mem::replace(&mut self.flush_due, true) {
                context.notify(Flush);
            }
        }
    }

    /// Proposes what `next` makes, for as long as there is something to send and room for it.
    pub fn flush(&mut self, mut next: impl FnMut(&mut Proposer<C, O>) -> Bytes) {
        self.flush_due = false;
        while let Some(proposer) = self.proposer.as_mut().filter(|proposer| proposer.can_send()) {
            self.group.propose(next(proposer));
        }
    }

    pub fn follow(&mut self, leadership: Leadership) {
        self.is_leader = leadership.leader == Some(self.node);
        if leadership.leader.is_some() {
            self.resend();
        }
    }

    pub fn resend_if_stalled(&mut self) {
        let waiting = self.proposer.as_ref().filter(|proposer| !proposer.is_idle());
        self.stalled = match (waiting.map(Proposer::unanswered), self.stalled) {
            (None, _) => None,
            (Some(number), Some((last, since, patience)))
                if number == last && since.elapsed() >= patience =>
            {
                self.resend();
                Some((number, Instant::now(), LONGEST_RESEND.min(patience * 2)))
            }
            (Some(number), Some((last, ..))) if number == last => self.stalled,
            (Some(number), _) => Some((number, Instant::now(), FIRST_RESEND)),
        };
    }

    /// Skipping an entry would let this replica drift from the others, so it stops instead.
    pub fn decode<E: DeserializeOwned>(&mut self, entry: &leveret_cluster::Entry) -> E {
        self.log_bytes += entry.payload.len() + 256;
        codec::decode(&entry.payload).unwrap_or_else(|error| {
            let group = self.group.id();
            tracing::error!(%group, index = entry.index, %error, "the log has an entry from a newer version: upgrade this node");
            std::process::abort()
        })
    }

    pub fn reload(&mut self, state: State, position: Position) {
        (self.state, self.position, self.log_bytes) = (state, position, 0);
    }

    /// Answers the proposals that a snapshot has covered.
    pub fn catch_up(&mut self, runs: &Runs<O>)
    where
        O: Clone,
    {
        if let Some(proposer) = &mut self.proposer {
            runs.answers(proposer.run, proposer.unanswered())
                .into_iter()
                .for_each(|answer| proposer.answer(answer));
        }
    }

    pub fn checkpoint(&mut self, changes: Vec<Change>) -> oneshot::Receiver<()> {
        self.log_bytes = 0;
        self.group.checkpoint(&self.state, self.position.clone(), changes)
    }

    fn resend(&self) {
        self.proposer
            .iter()
            .flat_map(Proposer::in_flight)
            .for_each(|payload| self.group.propose(payload.clone()));
    }
}
