//! How the rest of a node talks to a shard. What one task sends is proposed in that order.

use std::sync::atomic::{AtomicU64, Ordering};

use actix::{Addr, Context, Handler};
use leveret_cluster::Group;
use leveret_model::error::Error;
use leveret_model::ids::{RunId, ShardId};
use leveret_model::shard::{Command, Outcome, Shard};
use leveret_model::time::Time;
use tokio::sync::oneshot;

use super::ShardActor;
use crate::replica::{Outcomes, Submission};

pub(crate) struct ShardHandle {
    pub id: ShardId,
    pub actor: Addr<ShardActor>,
    pub group: Group,
    pub(super) changes_applied: AtomicU64,
}

type Errand = dyn FnOnce(&mut ShardActor, &mut Context<ShardActor>) + Send;

#[derive(actix::Message)]
#[rtype(result = "()")]
struct Visit(Box<Errand>);

impl Handler<Visit> for ShardActor {
    type Result = ();

    fn handle(&mut self, Visit(errand): Visit, context: &mut Context<Self>) {
        errand(self, context);
    }
}

impl ShardHandle {
    pub fn new(id: ShardId, actor: Addr<ShardActor>, group: Group) -> Self {
        Self { id, actor, group, changes_applied: 0.into() }
    }

    pub fn now(&self) -> Time {
        Time(self.group.now_micros())
    }

    /// How many of the catalog's changes this node's replica has applied.
    pub fn changes_applied(&self) -> u64 {
        self.changes_applied.load(Ordering::Acquire)
    }

    pub fn tell(&self, run: RunId, command: Command) {
        self.actor.do_send(Submission {
            run,
            weight: command.weight(),
            commands: vec![command],
            reply: None,
        });
    }

    /// Sends at once; the future only waits. The commands go into one entry.
    pub fn submit(
        &self,
        run: RunId,
        commands: Vec<Command>,
    ) -> impl Future<Output = Result<Outcomes<Outcome>, Error>> + use<> {
        let (reply, outcomes) = oneshot::channel();
        let weight = commands.iter().map(Command::weight).sum();
        self.actor.do_send(Submission { run, commands, weight, reply: Some(reply) });
        async { outcomes.await.map_err(|_| Error::Unavailable) }
    }

    pub fn ask(
        &self,
        run: RunId,
        command: Command,
    ) -> impl Future<Output = Result<Option<Outcome>, Error>> + use<> {
        let outcomes = self.submit(run, vec![command]);
        async { Ok(outcomes.await?.pop().map(|(_, outcome)| outcome)) }
    }

    /// Reads this node's replica, which may be a moment behind the leader's.
    pub fn read<R, F>(&self, read: F) -> impl Future<Output = Result<R, Error>> + use<R, F>
    where
        R: Send + 'static,
        F: FnOnce(&Shard) -> R + Send + 'static,
    {
        let (reply, result) = oneshot::channel();
        self.visit(|actor, _| _ = reply.send(read(&actor.shard)));
        async { result.await.map_err(|_| Error::Unavailable) }
    }

    /// Waits until this node's replica meets the condition.
    pub async fn wait_until(
        &self,
        run: RunId,
        condition: impl Fn(&Shard) -> bool + Send + 'static,
    ) -> Result<(), Error> {
        let (reply, met) = oneshot::channel();
        self.visit(move |actor, _| actor.watch(run, Box::new(condition), reply));
        met.await.map_err(|_| Error::Unavailable)
    }

    pub(super) fn visit(
        &self,
        errand: impl FnOnce(&mut ShardActor, &mut Context<ShardActor>) + Send + 'static,
    ) {
        self.actor.do_send(Visit(Box::new(errand)));
    }
}
