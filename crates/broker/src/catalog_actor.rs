//! Drives this node's replica of the catalog, and tells the exchanges and connections what has changed.

use std::sync::Arc;
use std::time::Duration;

use actix::{Actor, AsyncContext, Context, Handler, StreamHandler};
use leveret_cluster::{Contact, Entry, Feed, Leadership};
use leveret_kv::Change;
use leveret_model::catalog::{Catalog, CatalogCommand, CatalogEffects, CatalogEntry};
use leveret_model::codec::encode;
use leveret_model::error::Error;
use leveret_model::ids::RunId;
use tokio::sync::oneshot;

use crate::node::Node;
use crate::replica::{Flush, HOUSEKEEPING, Opened, Proposer, Replica, SetRun, Submission};
use crate::runs::SILENCE;

/// The catalog is saved whole, so it waits until the log has grown by as much, and at least by this.
const CHECKPOINT_BYTES: usize = 1 << 20;
const WATCH_INTERVAL: Duration = Duration::from_millis(100);

pub(crate) struct CatalogActor {
    node: Arc<Node>,
    replica: Replica<CatalogCommand, Error>,
    checkpoint_bytes: usize,
    writing: Option<oneshot::Receiver<()>>,
}

impl CatalogActor {
    pub fn new(node: Arc<Node>, opened: Opened, context: &mut Context<Self>) -> Self {
        let replica = Replica::new(node.cluster.node(), opened, context);
        node.restart_exchanges(&node.catalog.read());
        context.run_interval(HOUSEKEEPING, |actor, _| actor.replica.resend_if_stalled());
        context.run_interval(WATCH_INTERVAL, Self::end_silent_runs);
        Self { node, replica, checkpoint_bytes: CHECKPOINT_BYTES, writing: None }
    }

    fn apply(&mut self, entries: &[Entry]) {
        let mut effects = CatalogEffects::default();
        let mut catalog = self.node.catalog.write();
        let mut changed_at = None;
        for entry in entries {
            let revision = catalog.revision;
            catalog.apply(self.replica.decode(entry), &mut effects);
            changed_at = (catalog.revision != revision).then_some(entry.index).or(changed_at);
        }
        // Under the lock, so that whoever has seen a change finds it ahead of them in the exchange's mailbox.
        self.node.update_exchanges(effects.routing);
        if let Some(index) = changed_at {
            self.node.catalog_index.send_replace(index);
        }
        drop(catalog);

        if effects.access_changed {
            self.node.close_unauthorized();
        }
        if let Some(proposer) = &mut self.replica.proposer {
            let run = proposer.run;
            effects
                .answers
                .into_iter()
                .filter(|(of, _)| *of == run)
                .for_each(|(_, answer)| proposer.answer(answer));
        }
    }

    fn reload(&mut self) {
        let loaded = Catalog::load(&self.replica.state, self.node.shard_count());
        let mut catalog = self.node.catalog.write();
        *catalog = loaded;
        self.node.restart_exchanges(&catalog);
        self.node.catalog_index.send_replace(self.replica.position.index());
        self.replica.catch_up(&catalog.runs);
        drop(catalog);
        self.node.close_unauthorized();
    }

    fn checkpoint_if_due(&mut self) {
        self.writing.take_if(|writing| !writing.is_empty());
        if self.replica.log_bytes >= self.checkpoint_bytes && self.writing.is_none() {
            let changes = self.node.catalog.read().checkpoint();
            let size = |change: &Change| if let Change::Put { value, .. } = change { value.len() } else { 0 };
            self.checkpoint_bytes = CHECKPOINT_BYTES.max(changes.iter().map(size).sum());
            self.writing = Some(self.replica.checkpoint(changes));
        }
    }

    /// A node whose port refuses connections is dead, so there is no need to wait out its silence.
    fn end_silent_runs(&mut self, context: &mut Context<Self>) {
        let idle =
            self.replica.proposer.as_ref().filter(|proposer| self.replica.is_leader && proposer.is_idle());
        let Some(run) = idle.map(|proposer| proposer.run) else { return };
        let live: Vec<(_, RunId)> = self.node.catalog.read().live_runs().collect();
        for (node, silent) in live {
            if !matches!(self.node.cluster.contact(node), Contact::Heard { ago } if ago < SILENCE) {
                let commands = vec![CatalogCommand::EndRun(silent)];
                self.replica.submit(Submission { run, commands, weight: 0, reply: None }, context);
            }
        }
    }

    fn flush(&mut self) {
        self.replica
            .flush(|proposer| proposer.send(false, |proposal| encode(&CatalogEntry::Proposal(proposal))));
    }
}

impl Actor for CatalogActor {
    type Context = Context<Self>;
}

impl StreamHandler<Feed> for CatalogActor {
    fn handle(&mut self, feed: Feed, _: &mut Context<Self>) {
        let done = match feed {
            Feed::Load { state, position, done } => {
                self.replica.reload(state, position);
                self.reload();
                done
            }
            Feed::Apply { entries, position, done } => {
                self.apply(&entries);
                self.replica.position = position;
                self.checkpoint_if_due();
                done
            }
        };
        _ = done.send(());
        self.flush();
    }
}

impl StreamHandler<Leadership> for CatalogActor {
    fn handle(&mut self, leadership: Leadership, _: &mut Context<Self>) {
        self.replica.follow(leadership);
    }
}

impl Handler<SetRun> for CatalogActor {
    type Result = ();

    fn handle(&mut self, SetRun(run): SetRun, _: &mut Context<Self>) {
        self.replica.proposer = run.map(Proposer::new);
    }
}

impl Handler<Submission<CatalogCommand, Error>> for CatalogActor {
    type Result = ();

    fn handle(&mut self, submission: Submission<CatalogCommand, Error>, context: &mut Context<Self>) {
        self.replica.submit(submission, context);
    }
}

impl Handler<Flush> for CatalogActor {
    type Result = ();

    fn handle(&mut self, _: Flush, _: &mut Context<Self>) {
        self.flush();
    }
}
