//! The whole cluster as an operator sees it, from any node. Nothing here checks a permission: the caller does.

mod nodes;
mod queues;
mod rates;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::ops::Bound;
use std::time::Instant;

use futures::future::join_all;
use leveret_model::catalog::Vhost;
use leveret_model::ids::{ConnectionId, Name};
pub use nodes::{NodeReport, NodeStatus};
use parking_lot::{Mutex, RwLock};
pub use queues::{QueueStats, Totals};
pub use rates::Figures;
pub(crate) use rates::keep_sampling;

use crate::calls::Request;
use crate::shard::ShardHandle;
use crate::{Broker, ConnectionReport};

/// How many queues or exchanges are read before the catalog or a shard gets back to its work.
const STRIDE: usize = 2048;

/// What a node keeps only to tell operators.
pub(crate) struct Observations {
    started: Instant,
    listeners: Mutex<Vec<(Name, SocketAddr)>>,
    rates: RwLock<rates::Rates>,
}

impl Default for Observations {
    fn default() -> Self {
        Self { started: Instant::now(), listeners: Mutex::default(), rates: RwLock::default() }
    }
}

impl Broker {
    /// Brings this node's replicas up to what any node has answered, so that the next reads show it.
    pub async fn catch_up(&self) {
        join_all(self.0.shards.iter().map(ShardHandle::catch_up)).await;
    }

    /// Visits a virtual host's queues or exchanges in order of name, and lets changes through as it goes.
    pub fn scan<T>(
        &self,
        vhost: &str,
        part: fn(&Vhost) -> &BTreeMap<Name, T>,
        mut visit: impl FnMut(&Name, &T),
    ) {
        let mut after = Bound::Unbounded;
        loop {
            let catalog = self.0.catalog.read();
            let Some(records) = catalog.vhosts.get(vhost).map(part) else { return };
            let stride = records.range::<Name, _>((after, Bound::Unbounded)).take(STRIDE);
            let Some((last, _)) = stride.inspect(|(name, record)| visit(name, record)).last() else { return };
            after = Bound::Excluded(last.clone());
        }
    }

    /// The connections of every node that answers.
    pub async fn connections(&self) -> Vec<ConnectionReport> {
        let mut connections = self.0.call_all::<Vec<_>>(|| Request::ReportConnections).await.concat();
        connections.sort_by_key(|connection: &ConnectionReport| connection.id);
        connections
    }

    /// False: its node did not answer.
    pub async fn close_connection(&self, id: ConnectionId, reason: String) -> bool {
        self.0.call::<()>(id.run, Request::CloseConnection(id, reason)).await.is_some()
    }
}

impl ShardHandle {
    /// A shard that finds no leader in time is read as it is.
    pub async fn catch_up(&self) {
        _ = self.group.read_barrier().await;
    }
}
