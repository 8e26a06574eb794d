//! What a shard's leader does unasked. Any run may do these, and doing one twice does no harm.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use actix::{ActorFutureExt, AsyncContext, Context, SpawnHandle, WrapFuture};
use leveret_model::catalog::{CatalogCommand, PARKED_QUEUE, VhostCommand};
use leveret_model::ids::{Name, RunId};
use leveret_model::message::ParkReason;
use leveret_model::shard::Command;
use leveret_model::time::Time;

use super::ShardActor;
use crate::replica::Submission;

/// The clock may step, so no timer is trusted for longer.
const LONGEST_TIMER: Duration = Duration::from_secs(1);
const PARKING_LOG_INTERVAL: Duration = Duration::from_secs(60);
const FORGET_AT_ONCE: usize = 1000;

#[derive(Default)]
pub(super) struct Duties {
    timer: Option<(Time, SpawnHandle)>,
    is_ticking: bool,
    is_forgetting: bool,
    is_trimming: bool,
    /// Parked since the last log line.
    parked: BTreeMap<(Name, ParkReason), u64>,
    last_parking_log: Option<Instant>,
}

impl Duties {
    pub fn note_parked(&mut self, parked: Vec<(Name, ParkReason)>) {
        parked.into_iter().for_each(|key| *self.parked.entry(key).or_default() += 1);
    }

    fn log_parked(&mut self) {
        if self.parked.is_empty()
            || self.last_parking_log.is_some_and(|at| at.elapsed() < PARKING_LOG_INTERVAL)
        {
            return;
        }
        self.last_parking_log = Some(Instant::now());
        for ((vhost, reason), count) in std::mem::take(&mut self.parked) {
            tracing::warn!(
                ?vhost,
                reason = reason.name(),
                count,
                "messages had nowhere to go, and wait in {PARKED_QUEUE}"
            );
        }
    }
}

impl ShardActor {
    pub(super) fn lead(&mut self, context: &mut Context<Self>) {
        if let Some(run) = self.leading_run() {
            self.tick_when_due(run, context);
            self.forget_departed(run, context);
            self.forward(run, context);
        }
    }

    pub(super) fn keep_house(&mut self, context: &mut Context<Self>) {
        self.duties.log_parked();
        let Some(run) = self.leading_run() else { return };
        let applied = self.shard.changes_applied();
        let (reconciled, end) = {
            let feeds = &self.node.catalog.read().feeds;
            (feeds.reconciled(self.id), feeds.end(self.id))
        };
        if applied < end {
            self.tick(run, context);
        }
        if applied > reconciled {
            let command = CatalogCommand::Reconciled(self.id, applied);
            self.tell_catalog(run, vec![command], |duties| &mut duties.is_trimming, context);
        }
        self.lead(context);
    }

    fn leading_run(&self) -> Option<RunId> {
        self.replica.run().filter(|_| self.replica.is_leader)
    }

    fn tick_when_due(&mut self, run: RunId, context: &mut Context<Self>) {
        let due = self.shard.next_due();
        if due == Time::NEVER || self.duties.timer.is_some_and(|(set_for, _)| set_for <= due) {
            return;
        }
        let wait = Duration::from_micros(due.0.saturating_sub(self.own_handle().now().0));
        if wait.is_zero() {
            return self.tick(run, context);
        }
        let timer = context.run_later(wait.min(LONGEST_TIMER), |actor, context| {
            actor.duties.timer = None;
            actor.lead(context);
        });
        if let Some((_, replaced)) = self.duties.timer.replace((due, timer)) {
            context.cancel_future(replaced);
        }
    }

    fn tick(&mut self, run: RunId, context: &mut Context<Self>) {
        if !std::mem::replace(&mut self.duties.is_ticking, true) {
            context.spawn(self.own_handle().ask(run, Command::Tick).into_actor(self).map(
                |_, actor, context| {
                    actor.duties.is_ticking = false;
                    actor.lead(context);
                },
            ));
        }
    }

    fn forget_departed(&mut self, run: RunId, context: &mut Context<Self>) {
        if self.shard.departed().is_empty() || self.duties.is_forgetting {
            return;
        }
        let forget = self.shard.departed().iter().map(|(id, queue)| {
            CatalogCommand::In(
                queue.vhost.clone(),
                VhostCommand::ForgetQueue { name: queue.name.clone(), id: *id },
            )
        });
        let catalog = self.node.catalog.read();
        let commands: Vec<_> =
            forget.filter(|command| catalog.would_change(command) == Ok(true)).take(FORGET_AT_ONCE).collect();
        drop(catalog);
        if !commands.is_empty() {
            self.tell_catalog(run, commands, |duties| &mut duties.is_forgetting, context);
        }
    }

    /// Proposes to the catalog, unless the last proposal under the same `busy` flag is still unanswered.
    fn tell_catalog(
        &mut self,
        run: RunId,
        commands: Vec<CatalogCommand>,
        busy: fn(&mut Duties) -> &mut bool,
        context: &mut Context<Self>,
    ) {
        if !std::mem::replace(busy(&mut self.duties), true) {
            let (reply, answered) = tokio::sync::oneshot::channel();
            self.node.catalog_actor.do_send(Submission {
                run,
                weight: commands.len() * 512,
                commands,
                reply: Some(reply),
            });
            context.spawn(answered.into_actor(self).map(move |_, actor, _| *busy(&mut actor.duties) = false));
        }
    }
}
