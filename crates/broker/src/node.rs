//! What all the actors and sessions of a node share.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};

use actix::{Addr, ArbiterHandle};
use leveret_cluster::{Cluster, Group};
use leveret_model::catalog::Catalog;
use leveret_model::ids::{ExchangeId, RunId, ShardId};
use parking_lot::{Mutex, RwLock};
use rustc_hash::FxHashMap;
use tokio::sync::watch;

use crate::catalog_actor::CatalogActor;
use crate::changes::Barriers;
use crate::connections::Connections;
use crate::credit::Credit;
use crate::exchange_actor::ExchangeActor;
use crate::management::Observations;
use crate::replies::Replies;
use crate::shard::ShardHandle;

pub(crate) struct Node {
    pub cluster: Cluster,
    /// This node's replica. Only its actor writes to it.
    pub catalog: RwLock<Catalog>,
    pub catalog_actor: Addr<CatalogActor>,
    pub catalog_group: Group,
    /// The log index up to which `catalog` has every change that a client could notice.
    pub catalog_index: watch::Sender<u64>,
    /// Every node that serves clients has applied the catalog up to here.
    pub spread_index: AtomicU64,
    pub barriers: Barriers,
    pub exchanges: RwLock<FxHashMap<ExchangeId, Addr<ExchangeActor>>>,
    pub shards: Vec<ShardHandle>,
    /// What checkpoints of all shards would free.
    pub unsaved_bytes: AtomicUsize,
    pub service: watch::Sender<Service>,
    pub connections: Mutex<Connections>,
    pub credit: Mutex<Credit>,
    pub replies: Mutex<Replies>,
    pub observations: Observations,
    pub arbiters: Vec<ArbiterHandle>,
    pub next_arbiter: AtomicUsize,
    pub next_shard: AtomicUsize,
    pub last_number: AtomicU64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Service {
    /// It has no run, or has not caught up.
    Waiting,
    Serving(RunId),
    /// It takes no more clients, and finishes with those that it has.
    Stopping(Option<RunId>),
}

impl Node {
    pub fn shard(&self, id: ShardId) -> &ShardHandle {
        &self.shards[usize::from(id.0)]
    }

    pub fn shard_count(&self) -> u16 {
        self.shards.len() as u16
    }

    /// A shard for a new queue: each in turn of those that this node leads. Whoever declares a queue tends to use it,
    /// and a command to a leader elsewhere crosses the network once more.
    pub fn near_shard(&self) -> Option<ShardId> {
        let is_near =
            |shard: &&ShardHandle| shard.group.leadership().borrow().leader == Some(self.cluster.node());
        let near: Vec<_> = self.shards.iter().filter(is_near).collect();
        let turn = self.next_shard.fetch_add(1, Ordering::Relaxed).checked_rem(near.len())?;
        Some(near[turn].id)
    }

    pub fn serving_run(&self) -> Option<RunId> {
        match *self.service.borrow() {
            Service::Serving(run) => Some(run),
            _ => None,
        }
    }

    pub fn is_live(&self, run: RunId) -> bool {
        self.catalog.read().runs.is_live(run)
    }

    /// Whether this node still acts for the run.
    pub fn is_current(&self, run: RunId) -> bool {
        matches!(*self.service.borrow(), Service::Serving(own) | Service::Stopping(Some(own)) if own == run)
    }

    pub fn next_arbiter(&self) -> &ArbiterHandle {
        &self.arbiters[self.next_arbiter.fetch_add(1, Ordering::Relaxed) % self.arbiters.len()]
    }

    /// A number for a connection or a consumer.
    pub fn next_number(&self) -> u64 {
        self.last_number.fetch_add(1, Ordering::Relaxed) + 1
    }
}
