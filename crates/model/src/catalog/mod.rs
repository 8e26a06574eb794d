//! The catalog: the state machine that holds virtual hosts, users, exchanges, queues, bindings, policies and runs.

mod apply;
mod arguments;
mod check;
mod command;
mod edit;
mod feeds;
mod keys;
mod pattern;
mod policy;
mod settings;
mod user;
mod vhost;

use std::collections::BTreeMap;

pub use arguments::{ExchangeOptions, QueueOptions, QueueType};
use bytes::Bytes;
pub use command::{CatalogCommand, CatalogEffects, CatalogEntry, RoutingChange, VhostCommand};
pub use feeds::Feeds;
pub use pattern::Pattern;
pub use policy::{ApplyTo, KeySupport, Policies, Policy, PolicyKind, Subject};
use serde::{Deserialize, Serialize};
pub use user::{Access, HashAlgorithm, PasswordHash, Permissions, User};
pub use vhost::{
    CANCEL_EXCHANGE, ExchangeRecord, Limit, PARKED_QUEUE, QueueRecord, Vhost, VhostOptions, is_built_in,
};

use crate::codec::{decode_stored, encode};
use crate::error::Error;
use crate::ids::{Name, NodeName, RunId};
use crate::routing::Index;
use crate::runs::Runs;
use leveret_kv::{Change, Storage};

/// The user that a new cluster has. It can log in only from loopback.
pub const GUEST: &str = "guest";

/// The catalog is stored whole, in pieces of this size under the keys 0, 1, 2 and so on.
const PIECE_BYTES: usize = 1 << 20;

#[derive(Clone, Serialize, Deserialize)]
pub struct Catalog {
    pub cluster_name: Name,
    pub vhosts: BTreeMap<Name, Vhost>,
    pub users: BTreeMap<Name, User>,
    /// Each node's latest run, which may have ended.
    pub nodes: BTreeMap<NodeName, NodeRun>,
    pub runs: Runs<Error>,
    pub feeds: Feeds,
    /// Rises with every change that a client could notice.
    pub revision: u64,
    ids: Ids,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct NodeRun {
    pub run: RunId,
    /// By this, a node knows the run that it asked for.
    pub nonce: u64,
}

/// The last of each kind that was given out.
#[derive(Default, Clone, Serialize, Deserialize)]
struct Ids {
    run: u64,
    queue: u64,
    exchange: u64,
}

impl Catalog {
    /// The catalog as of its last checkpoint, or as a new cluster has it.
    pub fn load(storage: &dyn Storage, shards: u16) -> Self {
        let mut whole = Vec::new();
        storage.scan(&piece_key(0), &piece_key(u32::MAX), &mut |_, piece| {
            whole.extend_from_slice(piece);
            true
        });
        if whole.is_empty() {
            return Self::new(shards);
        }
        let mut catalog: Self = decode_stored(&whole.into());
        catalog.vhosts.values_mut().for_each(Vhost::index_inbound);
        catalog
    }

    pub fn new(shards: u16) -> Self {
        let password = Some(PasswordHash::new(HashAlgorithm::Sha256, [0; 4], GUEST.as_bytes()));
        let mut catalog = Self {
            cluster_name: "leveret".into(),
            vhosts: BTreeMap::new(),
            users: [(GUEST.into(), User { password, tags: vec!["administrator".into()] })].into(),
            nodes: BTreeMap::new(),
            runs: Runs::default(),
            feeds: Feeds::new(shards),
            revision: 0,
            ids: Ids::default(),
        };
        let options = VhostOptions { description: "Default virtual host".into(), ..VhostOptions::default() };
        catalog.put_vhost("/".into(), options, Some(GUEST.into()), &mut CatalogEffects::default());
        catalog
    }

    pub fn checkpoint(&self) -> Vec<Change> {
        let whole = encode(self);
        let pieces = whole.chunks(PIECE_BYTES).map(|piece| Bytes::slice_ref(&whole, piece));
        let puts = (0..).zip(pieces).map(|(number, value)| Change::Put { key: piece_key(number), value });
        [Change::DeleteRange { from: piece_key(0), to: piece_key(u32::MAX) }]
            .into_iter()
            .chain(puts)
            .collect()
    }

    pub fn vhost(&self, name: &str) -> Result<&Vhost, Error> {
        self.vhosts.get(name).ok_or_else(|| Error::NoVhost(name.into()))
    }

    pub fn live_runs(&self) -> impl Iterator<Item = (NodeName, RunId)> {
        self.nodes.iter().map(|(node, latest)| (*node, latest.run)).filter(|(_, run)| self.runs.is_live(*run))
    }

    /// Every exchange, with its index filled.
    pub fn routing(&self) -> impl Iterator<Item = RoutingChange> {
        let exchanges =
            self.vhosts.values().flat_map(|vhost| vhost.exchanges.iter().map(move |entry| (vhost, entry)));
        exchanges.map(|(vhost, (name, exchange))| {
            let mut index = Index::new(exchange.routing, &exchange.options.arguments);
            for binding in &exchange.bindings {
                vhost.target(binding).into_iter().for_each(|target| index.bind(binding, target));
            }
            let (vhost, name) = (vhost.name.clone(), name.clone());
            RoutingChange::Created { id: exchange.id, vhost, name, delayed: exchange.delayed, index }
        })
    }
}

fn piece_key(number: u32) -> Vec<u8> {
    number.to_be_bytes().into()
}

/// Inserts or removes, and returns what was there.
fn set<K: Ord, V>(map: &mut BTreeMap<K, V>, key: K, value: Option<V>) -> Option<V> {
    match value {
        Some(value) => map.insert(key, value),
        None => map.remove(&key),
    }
}
