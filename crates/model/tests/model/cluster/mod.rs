//! A catalog and its shards on simulated time, with what the broker does around them.

mod client;
mod leader;

use std::collections::BTreeMap;

pub use client::{CREDIT_BYTES, Consumer, named};
use leveret_model::catalog::{
    Catalog, CatalogCommand, CatalogEffects, CatalogEntry, RoutingChange, Vhost, VhostCommand,
};
use leveret_model::error::Error;
use leveret_model::ids::{ConsumerId, ExchangeId, Name, RunId, ShardId};
use leveret_model::message::Message;
use leveret_model::routing::{Hop, Index, Target, Targets, Walk};
use leveret_model::runs::Proposal;
use leveret_model::shard::{Command, ConsumerEvent, Outcome, Shard, ShardEntry};
use leveret_model::time::Time;

use crate::replicas::Replicas;

pub const SHARDS: u16 = 3;

pub struct Cluster {
    pub catalog: Catalog,
    pub shards: Vec<Replicas>,
    pub now: Time,
    pub run: RunId,
    exchanges: BTreeMap<ExchangeId, (Name, bool, Index)>,
    /// The next proposal number for each shard, or with none, for the catalog.
    numbers: BTreeMap<Option<ShardId>, u64>,
    events: BTreeMap<ConsumerId, Vec<ConsumerEvent>>,
    consumers: u64,
}

pub fn shard_ids() -> impl Iterator<Item = ShardId> {
    (0..SHARDS).map(ShardId)
}

impl Cluster {
    pub fn new() -> Self {
        Self::seeded(0)
    }

    pub fn seeded(seed: u64) -> Self {
        let mut cluster = Self {
            catalog: Catalog::new(SHARDS),
            shards: shard_ids().map(|id| Replicas::new(id, seed ^ u64::from(id.0))).collect(),
            now: Time(1_800_000_000_000_000),
            run: RunId(0),
            exchanges: BTreeMap::new(),
            numbers: BTreeMap::new(),
            events: BTreeMap::new(),
            consumers: 0,
        };
        cluster.follow(cluster.catalog.routing().collect());
        cluster.restart_node();
        cluster
    }

    /// Ends the node's run, and with it its consumers.
    pub fn restart_node(&mut self) {
        let after = self.catalog.nodes.get(&1).map(|latest| latest.run);
        self.apply(CatalogEntry::BeginRun { node: 1, nonce: 0, after });
        self.run = self.catalog.nodes[&1].run;
        self.numbers.clear();
        self.reconcile();
    }

    pub fn vhost(&self) -> &Vhost {
        self.catalog.vhost("/").unwrap()
    }

    pub fn shard(&self, id: ShardId) -> &Shard {
        self.shards[usize::from(id.0)].shard()
    }

    pub fn change(&mut self, command: VhostCommand) -> Result<(), Error> {
        let proposal = self.proposal(None, CatalogCommand::In("/".into(), command));
        let (_, mut answer) = self.apply(CatalogEntry::Proposal(proposal)).answers.remove(0);
        self.reconcile();
        answer.outcomes.pop().map_or(Ok(()), |(_, error)| Err(error))
    }

    /// Commits one entry.
    pub fn ask(&mut self, shard: ShardId, command: Command) -> Option<Outcome> {
        let changes = self.catalog.feeds.changes_from(shard, self.shard(shard).changes_applied());
        let entry = ShardEntry::V1 { changes, proposal: self.proposal(Some(shard), command) };
        let mut effects = self.shards[usize::from(shard.0)].apply(self.now, &entry, self.run);
        for (consumer, event) in effects.events.into_iter().flat_map(|(_, events)| events) {
            self.events.entry(consumer).or_default().push(event);
        }
        effects.answers.remove(0).outcomes.pop().map(|(_, outcome)| outcome)
    }

    fn proposal<C>(&mut self, group: Option<ShardId>, command: C) -> Proposal<C> {
        let next = self.numbers.entry(group).or_default();
        let number = std::mem::replace(next, *next + 1);
        Proposal { run: self.run, number, seen: number, commands: vec![command] }
    }

    fn reconcile(&mut self) {
        for shard in shard_ids() {
            if self.shard(shard).changes_applied() < self.catalog.feeds.end(shard) {
                self.ask(shard, Command::Tick);
            }
        }
    }

    fn apply(&mut self, entry: CatalogEntry) -> CatalogEffects {
        let mut effects = CatalogEffects::default();
        self.catalog.apply(entry, &mut effects);
        self.follow(std::mem::take(&mut effects.routing));
        effects
    }

    fn follow(&mut self, changes: Vec<RoutingChange>) {
        for change in changes {
            match change {
                RoutingChange::Created { id, name, delayed, index, .. } => {
                    self.exchanges.insert(id, (name, delayed, index));
                }
                RoutingChange::Deleted(id) => drop(self.exchanges.remove(&id)),
                RoutingChange::Bound(id, binding, target) => self.index(id).bind(&binding, target),
                RoutingChange::Unbound(id, binding, target) => self.index(id).unbind(&binding, target),
            }
        }
    }

    fn index(&mut self, exchange: ExchangeId) -> &mut Index {
        &mut self.exchanges.get_mut(&exchange).unwrap().2
    }

    fn walk(&self, start: ExchangeId, message: &Message) -> Walk {
        let mut walk = Walk::new(start);
        while let Some(exchange) = walk.next_exchange() {
            walk.follow(exchange, self.hop(exchange, message));
        }
        walk
    }

    fn hop(&self, exchange: ExchangeId, message: &Message) -> Hop {
        let (name, delayed, index) = &self.exchanges[&exchange];
        if let Some(delay) = message.delay().unwrap().filter(|_| *delayed) {
            return Hop::Hold(name.clone(), delay);
        }
        let mut targets: Targets = index.route(message);
        if name.is_empty() {
            let queue = |key: &[u8]| self.vhost().queues.get(str::from_utf8(key).unwrap());
            message.for_each_key(|key| targets.extend(queue(key).map(|queue| Target::Queue(queue.address))));
        }
        if targets.is_empty() {
            targets.extend(self.vhost().alternate(name).map(Target::Exchange));
        }
        Hop::To(targets)
    }
}
