//! The catalog under random commands.

use std::collections::BTreeSet;

use leveret_model::catalog::{
    ApplyTo, Catalog, CatalogCommand, CatalogEffects, CatalogEntry, ExchangeOptions, Limit, Pattern,
    Permissions, Policy, PolicyKind, QueueOptions, RoutingChange, User, VhostCommand, VhostOptions,
};
use leveret_model::codec::{decode, encode};
use leveret_model::error::{Error, ResourceKind};
use leveret_model::ids::{ConnectionId, ExchangeId, Name, QueueId, RunId, ShardId};
use leveret_model::routing::{Binding, Target};
use leveret_model::runs::Proposal;
use rand::Rng;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;

use crate::messages::table;
use crate::support::{Memory, with_seeds};

const SHARDS: u16 = 2;

/// Every binding that the exchanges have been told of.
type Told = BTreeSet<(ExchangeId, Binding, Target)>;

fn pick(random: &mut StdRng, names: &[&str]) -> Name {
    (*names.choose(random).unwrap()).into()
}

fn name(random: &mut StdRng) -> Name {
    pick(random, &["a", "a", "b", "b", "c", "", "amq.topic"])
}

fn vhost_command(random: &mut StdRng, catalog: &Catalog) -> VhostCommand {
    let by = catalog.nodes.get(&1).map(|node| ConnectionId { run: node.run, number: 0 });
    let (subject, is_odd) = (name(random), random.random_bool(0.3));
    let arguments =
        if random.random_bool(0.2) { table!("x-expires" => random.random_range(0..3)) } else { table!() };
    match random.random_range(0..20) {
        0..3 => {
            let kind = pick(random, &["topic", "headers", "x-consistent-hash", "unknown"]);
            let options = ExchangeOptions { auto_delete: is_odd, ..ExchangeOptions::default() };
            VhostCommand::DeclareExchange { name: subject, kind, options }
        }
        3 => VhostCommand::DeleteExchange { name: subject, if_unused: is_odd },
        4..7 => {
            let options = QueueOptions { exclusive: is_odd, arguments, ..QueueOptions::default() };
            VhostCommand::DeclareQueue { name: subject, options, by, shard: None }
        }
        7 => {
            let queue = catalog.vhosts.values().find_map(|vhost| vhost.queues.get(&subject));
            VhostCommand::ForgetQueue {
                name: subject,
                id: queue.map_or(QueueId(0), |queue| queue.address.id),
            }
        }
        8 => VhostCommand::SetPermissions { user: subject, permissions: is_odd.then(Permissions::full) },
        9 => {
            let definition = table!("max-length" => random.random_range(-1..3));
            let policy =
                Policy { pattern: Pattern::everything(), apply_to: ApplyTo::All, priority: 0, definition };
            VhostCommand::SetPolicy {
                kind: PolicyKind::User,
                name: subject,
                policy: (!is_odd).then_some(policy),
            }
        }
        10 => VhostCommand::SetLimit(Limit::MaxQueues, is_odd.then_some(1)),
        _ => {
            let kind = if random.random() { ResourceKind::Queue } else { ResourceKind::Exchange };
            let (destination, routing_key) = (name(random), pick(random, &["1", "#"]));
            let binding = Binding { source: subject, kind, destination, routing_key, arguments };
            if is_odd { VhostCommand::Unbind { binding, by } } else { VhostCommand::Bind { binding, by } }
        }
    }
}

fn command(random: &mut StdRng, catalog: &Catalog) -> CatalogCommand {
    let vhost = pick(random, &["/", "/", "/", "other"]);
    match random.random_range(0..100) {
        0 => CatalogCommand::EndRun(RunId(random.random_range(0..9))),
        1 => CatalogCommand::DeleteVhost(vhost),
        2..4 => CatalogCommand::Reconciled(ShardId(random.random_range(0..3)), random.random_range(0..50)),
        4..12 => CatalogCommand::PutVhost {
            name: vhost,
            options: VhostOptions::default(),
            creator: Some(name(random)),
        },
        12..15 => {
            let user = User { password: None, tags: Vec::new() };
            CatalogCommand::SetUser(name(random), random.random_bool(0.7).then_some(user))
        }
        15 => CatalogCommand::SetClusterName(name(random)),
        16..24 => CatalogCommand::Batch((0..3).map(|_| command(random, catalog)).collect()),
        _ => CatalogCommand::In(vhost, vhost_command(random, catalog)),
    }
}

/// The next entry of node 1, which begins a new run when it has none.
fn entry(catalog: &Catalog, command: CatalogCommand) -> CatalogEntry {
    match catalog.nodes.get(&1).map(|node| node.run) {
        Some(run) if catalog.runs.is_live(run) => {
            let number = catalog.runs.answers(run, 0).len() as u64;
            CatalogEntry::Proposal(Proposal { run, number, seen: number, commands: vec![command] })
        }
        after => CatalogEntry::BeginRun { node: 1, nonce: 0, after },
    }
}

fn apply(catalog: &mut Catalog, entry: &CatalogEntry) -> CatalogEffects {
    let mut effects = CatalogEffects::default();
    catalog.apply(decode(&encode(entry)).unwrap(), &mut effects);
    effects
}

fn error(effects: &CatalogEffects) -> Option<Error> {
    Some(effects.answers.first()?.1.outcomes.first()?.1.clone())
}

/// All but the numbering of proposals.
fn contents(catalog: &Catalog) -> impl PartialEq + use<> {
    encode(&(&catalog.cluster_name, &catalog.vhosts, &catalog.users, &catalog.feeds))
}

fn tell(told: &mut Told, changes: Vec<RoutingChange>) {
    for change in changes {
        match change {
            RoutingChange::Bound(id, binding, to) => assert!(told.insert((id, (*binding).clone(), to))),
            RoutingChange::Unbound(id, binding, to) => assert!(told.remove(&(id, (*binding).clone(), to))),
            RoutingChange::Created { .. } | RoutingChange::Deleted(_) => {}
        }
    }
}

fn bindings(catalog: &Catalog) -> Told {
    let mut all = Told::new();
    for vhost in catalog.vhosts.values() {
        for exchange in vhost.exchanges.values() {
            let bindings = exchange.bindings.iter().map(|binding| (**binding).clone());
            all.extend(
                bindings.map(|binding| (exchange.id, binding.clone(), vhost.target(&binding).unwrap())),
            );
        }
    }
    all
}

#[test]
fn a_checkpoint_plus_replay_equals_full_replay_and_exchanges_hear_of_every_binding() {
    with_seeds(10, |random| {
        let (mut plain, mut restarting) = (Catalog::new(SHARDS), Catalog::new(SHARDS));
        let (memory, mut log, mut told) = (Memory::default(), Vec::<CatalogEntry>::new(), Told::new());
        for _ in 0..400 {
            let stale = log.choose(random).filter(|_| random.random_bool(0.1)).cloned();
            let entry = stale.unwrap_or_else(|| entry(&plain, command(random, &plain)));
            let effects = apply(&mut plain, &entry);
            assert_eq!(apply(&mut restarting, &entry).answers, effects.answers);
            log.push(entry);
            if random.random_bool(0.1) {
                memory.write(restarting.checkpoint());
                log.clear();
            }
            if random.random_bool(0.1) {
                restarting = Catalog::load(&memory, SHARDS);
                log.iter().for_each(|entry| drop(apply(&mut restarting, entry)));
            }
            assert!(encode(&restarting) == encode(&plain));
            tell(&mut told, effects.routing);
            assert_eq!(told, bindings(&plain));
        }
    });
}

#[test]
fn a_command_does_what_was_foreseen_and_one_that_fails_changes_nothing() {
    with_seeds(10, |random| {
        let mut catalog = Catalog::new(SHARDS);
        for _ in 0..400 {
            let command = command(random, &catalog);
            let (foreseen, before, revision) =
                (catalog.would_change(&command), contents(&catalog), catalog.revision);
            let entry = entry(&catalog, command.clone());
            let effects = apply(&mut catalog, &entry);
            let changed = contents(&catalog) != before;
            if error(&effects).is_some() {
                assert!(!changed && effects.routing.is_empty() && !effects.access_changed, "{command:?}");
                assert_eq!(catalog.revision, revision, "{command:?}");
            }
            let is_foreseeable =
                !matches!(command, CatalogCommand::Batch(_) | CatalogCommand::Reconciled(..));
            if is_foreseeable && matches!(entry, CatalogEntry::Proposal(_)) {
                assert_eq!(error(&effects).map_or(Ok(changed), Err), foreseen, "{command:?}");
            }
        }
    });
}
