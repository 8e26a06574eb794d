//! Applies one entry of the catalog's log.

use super::edit::Edit;
use super::vhost::BUILT_IN_EXCHANGES;
use super::{
    Catalog, CatalogCommand, CatalogEffects, CatalogEntry, ExchangeOptions, NodeRun, Permissions, Vhost,
    VhostOptions,
};
use crate::error::Error;
use crate::ids::{Name, NodeName, RunId};
use crate::runs::Answer;
use crate::shard::ShardChange;

impl Catalog {
    pub fn apply(&mut self, entry: CatalogEntry, effects: &mut CatalogEffects) {
        match entry {
            CatalogEntry::BeginRun { node, nonce, after } => self.begin_run(node, nonce, after, effects),
            CatalogEntry::Proposal(proposal) if self.runs.admit(&proposal) => {
                let results = proposal.commands.into_iter().map(|command| self.execute(command, effects));
                let outcomes = results.enumerate().filter_map(|(index, result)| Some((index, result.err()?)));
                let answer = Answer { number: proposal.number, outcomes: outcomes.collect() };
                self.runs.record(proposal.run, &answer);
                effects.answers.push((proposal.run, answer));
            }
            CatalogEntry::Proposal(_) => {}
        }
    }

    fn execute(&mut self, command: CatalogCommand, effects: &mut CatalogEffects) -> Result<(), Error> {
        if !self.would_change(&command)? {
            return Ok(());
        }
        // A batch's own commands raise it, and only if all of them succeed.
        self.revision +=
            u64::from(!matches!(command, CatalogCommand::Reconciled(..) | CatalogCommand::Batch(_)));
        match command {
            CatalogCommand::EndRun(run) => self.end_run(run, effects),
            CatalogCommand::Reconciled(shard, committed) => self.feeds.trim(shard, committed),
            CatalogCommand::PutVhost { name, options, creator } => {
                self.put_vhost(name, options, creator, effects)
            }
            CatalogCommand::DeleteVhost(name) => self.delete_vhost(&name, effects),
            CatalogCommand::SetUser(name, user) => {
                effects.access_changed = true;
                if user.is_none() {
                    self.vhosts.values_mut().for_each(|vhost| drop(vhost.permissions.remove(&name)));
                }
                super::set(&mut self.users, name, user);
            }
            CatalogCommand::SetClusterName(name) => self.cluster_name = name,
            CatalogCommand::In(vhost, command) => self.edit(&vhost, effects)?.apply(command)?,
            CatalogCommand::Batch(commands) => {
                let (mut trial, mut trial_effects) = (self.clone(), CatalogEffects::default());
                commands.into_iter().try_for_each(|command| trial.execute(command, &mut trial_effects))?;
                *self = trial;
                effects.routing.append(&mut trial_effects.routing);
                effects.access_changed |= trial_effects.access_changed;
            }
        }
        Ok(())
    }

    fn edit<'a>(&'a mut self, vhost: &Name, effects: &'a mut CatalogEffects) -> Result<Edit<'a>, Error> {
        let vhost = self.vhosts.get_mut(vhost).ok_or_else(|| Error::NoVhost(vhost.clone()))?;
        Ok(Edit { vhost, ids: &mut self.ids, feeds: &mut self.feeds, effects })
    }

    fn begin_run(&mut self, node: NodeName, nonce: u64, after: Option<RunId>, effects: &mut CatalogEffects) {
        if self.nodes.get(&node).map(|latest| latest.run) != after {
            return;
        }
        if let Some(last) = after.filter(|run| self.runs.is_live(*run)) {
            self.end_run(last, effects);
        }
        self.revision += 1;
        self.ids.run += 1;
        let run = RunId(self.ids.run);
        self.nodes.insert(node, NodeRun { run, nonce });
        self.runs.begin(run);
        self.feeds.push_to_all(&ShardChange::BeginRun(run));
    }

    fn end_run(&mut self, run: RunId, effects: &mut CatalogEffects) {
        self.runs.end(run);
        self.feeds.push_to_all(&ShardChange::EndRun(run));
        for vhost in self.vhosts.values_mut() {
            let owned =
                vhost.queues.iter().filter(|(_, queue)| queue.owner.is_some_and(|owner| owner.run == run));
            let owned: Vec<_> = owned.map(|(name, _)| name.clone()).collect();
            let mut edit = Edit { vhost, ids: &mut self.ids, feeds: &mut self.feeds, effects };
            owned.iter().for_each(|name| edit.delete_queue(name));
        }
    }

    pub(super) fn put_vhost(
        &mut self,
        name: Name,
        options: VhostOptions,
        creator: Option<Name>,
        effects: &mut CatalogEffects,
    ) {
        if let Some(vhost) = self.vhosts.get_mut(&name) {
            vhost.options = options;
            return;
        }
        let creator = creator.filter(|user| self.users.contains_key(user));
        let permissions = creator.into_iter().map(|user| (user, Permissions::full())).collect();
        let vhost = self.vhosts.entry(name.clone()).or_insert(Vhost {
            name,
            options,
            permissions,
            ..Vhost::default()
        });
        let mut edit = Edit { vhost, ids: &mut self.ids, feeds: &mut self.feeds, effects };
        for (name, routing) in BUILT_IN_EXCHANGES {
            edit.create_exchange(
                name.into(),
                routing,
                false,
                ExchangeOptions { durable: true, ..Default::default() },
            );
        }
    }

    fn delete_vhost(&mut self, name: &Name, effects: &mut CatalogEffects) {
        effects.access_changed = true;
        let Some(mut vhost) = self.vhosts.remove(name) else { return };
        let (exchanges, queues): (Vec<_>, Vec<_>) =
            (vhost.exchanges.keys().cloned().collect(), vhost.queues.keys().cloned().collect());
        let mut edit = Edit { vhost: &mut vhost, ids: &mut self.ids, feeds: &mut self.feeds, effects };
        exchanges.iter().for_each(|name| drop(edit.remove_exchange(name, false)));
        queues.iter().for_each(|name| edit.delete_queue(name));
    }
}
