//! Drives this node's replica of one shard: entries in, effects out, and on the leader, ticks and forwarding.

mod audit;
mod checkpoints;
mod consumers;
mod duties;
mod forward;
mod handle;
mod moves;

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use actix::{Actor, AsyncContext, Context, Handler, StreamHandler};
pub(crate) use handle::ShardHandle;
use leveret_cluster::{Feed, Leadership};
use leveret_model::codec::encode;
use leveret_model::ids::{RunId, ShardId};
use leveret_model::shard::{Command, Effects, Outcome, Shard, ShardEntry};
use leveret_model::time::Time;
use tokio::sync::oneshot;

use self::audit::Auditor;
use self::checkpoints::Checkpoints;
use self::consumers::LocalConsumers;
use self::duties::Duties;
use self::forward::Forwarder;
use crate::node::Node;
use crate::replica::{Flush, HOUSEKEEPING, Opened, Proposer, Replica, SetRun, Submission};

/// Under a light load, an entry of its own for each ack would double the commits. One that holds nothing up waits
/// this long for another command to travel with.
const ACK_DELAY: Duration = Duration::from_millis(4);

type Condition = Box<dyn Fn(&Shard) -> bool + Send>;

pub(crate) struct ShardActor {
    node: Arc<Node>,
    id: ShardId,
    shard: Shard,
    replica: Replica<Command, Outcome>,
    /// How many of the catalog's changes this run's proposals have carried.
    changes_sent: u64,
    is_deferring: bool,
    consumers: LocalConsumers,
    watchers: Vec<(Condition, oneshot::Sender<()>)>,
    checkpoints: Checkpoints,
    duties: Duties,
    forwarder: Forwarder,
    auditor: Auditor,
}

impl ShardActor {
    pub fn new(node: Arc<Node>, id: ShardId, opened: Opened, context: &mut Context<Self>) -> Self {
        let shard = Shard::load(id, Box::new(opened.state.clone()));
        let replica = Replica::new(node.cluster.node(), opened, context);
        context.run_interval(HOUSEKEEPING, |actor, context| {
            actor.replica.resend_if_stalled();
            actor.checkpoint_if_due(context);
            actor.keep_house(context);
            actor.show_seal(context);
        });
        let (consumers, watchers, checkpoints, duties, forwarder) = Default::default();
        Self {
            node,
            id,
            shard,
            replica,
            changes_sent: 0,
            is_deferring: false,
            consumers,
            watchers,
            checkpoints,
            duties,
            forwarder,
            auditor: Auditor::default(),
        }
    }

    fn own_handle(&self) -> &ShardHandle {
        self.node.shard(self.id)
    }

    fn watch(&mut self, run: RunId, condition: Condition, reply: oneshot::Sender<()>) {
        if self.replica.run() == Some(run) {
            self.watchers.push((condition, reply));
            self.wake_watchers();
        }
    }

    fn wake_watchers(&mut self) {
        let met = self.watchers.extract_if(.., |(condition, _)| condition(&self.shard));
        met.for_each(|(_, reply)| _ = reply.send(()));
    }

    fn perform(&mut self, effects: Effects) {
        effects.dissent.into_iter().for_each(|(node, seal)| self.hear_dissent(node, seal));
        // Whoever reads an answer may rely on this.
        self.own_handle().changes_applied.store(self.shard.changes_applied(), Ordering::Release);
        self.consumers.pass_on(effects.events);
        if let Some(proposer) = &mut self.replica.proposer {
            effects.answers.into_iter().for_each(|answer| proposer.answer(answer));
        }
        if self.replica.is_leader {
            self.duties.note_parked(effects.parked);
        }
    }

    fn flush(&mut self) {
        let (node, id, shard, sent) = (&self.node, self.id, &self.shard, &mut self.changes_sent);
        self.replica.flush(|proposer| {
            let catalog = node.catalog.read();
            let changes = catalog.feeds.changes_from(id, shard.changes_applied().max(*sent));
            // Commands wait until every change that they may rely on has gone ahead.
            let has_more = changes.end() < catalog.feeds.end(id);
            drop(catalog);
            *sent = changes.end();
            proposer.send(has_more, |proposal| encode(&ShardEntry::V1 { changes, proposal }))
        });
    }
}

impl Actor for ShardActor {
    type Context = Context<Self>;
}

impl StreamHandler<Feed> for ShardActor {
    fn handle(&mut self, feed: Feed, context: &mut Context<Self>) {
        let mut effects = Effects::for_run(self.replica.run());
        match feed {
            Feed::Load { state, position, done } => {
                self.shard = Shard::load(self.id, Box::new(state.clone()));
                self.replica.reload(state, position);
                self.consumers.catch_up(&self.shard, &mut effects);
                self.perform(effects);
                self.replica.catch_up(self.shard.runs());
                _ = done.send(());
            }
            Feed::Apply { entries, position, done } => {
                for entry in entries {
                    self.shard.apply(Time(entry.time_micros), self.replica.decode(&entry), &mut effects);
                }
                self.replica.position = position;
                self.perform(effects);
                self.after_apply(done, context);
            }
        }
        self.wake_watchers();
        self.lead(context);
        self.flush();
    }
}

impl StreamHandler<Leadership> for ShardActor {
    fn handle(&mut self, leadership: Leadership, context: &mut Context<Self>) {
        self.replica.follow(leadership);
        self.lead(context);
    }
}

impl Handler<SetRun> for ShardActor {
    type Result = ();

    fn handle(&mut self, SetRun(run): SetRun, _: &mut Context<Self>) {
        self.replica.proposer = run.map(Proposer::new);
        (self.changes_sent, self.consumers, self.watchers) = Default::default();
        self.forwarder.forget_progress();
    }
}

impl Handler<Submission<Command, Outcome>> for ShardActor {
    type Result = ();

    fn handle(&mut self, submission: Submission<Command, Outcome>, context: &mut Context<Self>) {
        let can_wait =
            submission.reply.is_none() && submission.commands.iter().all(|one| self.shard.can_wait(one));
        let Some(proposer) =
            self.replica.proposer.as_mut().filter(|own| can_wait && own.run == submission.run)
        else {
            return self.replica.submit(submission, context);
        };
        proposer.defer(submission);
        if !std::mem::replace(&mut self.is_deferring, true) {
            context.run_later(ACK_DELAY, |actor, _| {
                actor.is_deferring = false;
                actor.replica.proposer.iter_mut().for_each(Proposer::hurry);
                actor.flush();
            });
        }
    }
}

impl Handler<Flush> for ShardActor {
    type Result = ();

    fn handle(&mut self, _: Flush, _: &mut Context<Self>) {
        self.flush();
    }
}
