//! The handle through which the rest of a node uses the cluster.

use std::io;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use bytes::Bytes;
use futures::future::join_all;
use leveret_store::Store;
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::{mpsc, oneshot};

use crate::group::BARRIER_TIMEOUT;
use crate::net::peer::Lane;
use crate::net::wire::{GroupIndex, Opaque};
use crate::node::Node;
use crate::threads::{Threads, within};
use crate::{Config, Contact, GroupId, NodeName, Replica, StartError, Unreachable};

const CALL_TIMEOUT: Duration = Duration::from_secs(5);
const QUEUED_CALLS: usize = 64;

/// A request from a broker on this node or another.
pub struct Call {
    pub request: Bytes,
    pub reply: oneshot::Sender<Bytes>,
}

/// Dropping the last clone stops the node without handing anything over.
#[derive(Clone)]
pub struct Cluster(Arc<Shared>);

struct Shared {
    node: Arc<Node>,
    calls: Mutex<Option<mpsc::Receiver<Call>>>,
    resources: Resources,
}

struct Resources {
    threads: Threads,
    store: Arc<Store>,
}

impl Resources {
    /// Raft must stop first, or it would take the closed store for a broken one.
    fn release(&self) {
        self.threads.stop();
        self.store.close();
    }
}

impl Drop for Resources {
    fn drop(&mut self) {
        self.release();
    }
}

impl Cluster {
    /// Opens the store, listens, and founds or finds the cluster. An empty node waits for the other
    /// founders, and a node with data for nobody. The replicas are the catalog, then the shards.
    pub async fn start(config: Config) -> Result<(Self, Vec<Replica>), StartError> {
        config.check()?;
        let threads = Threads::spawn(config.threads).map_err(StartError::Thread)?;
        let handles = threads.handles.clone();
        let runtime = handles[0].clone();
        let failed = |error| StartError::Thread(io::Error::from(error));

        let path = config.data_dir.clone();
        let store = Arc::new(runtime.spawn_blocking(move || Store::open(&path)).await.map_err(failed)??);
        let resources = Resources { threads, store: store.clone() };
        let (caller, calls) = mpsc::channel(QUEUED_CALLS);
        let (node, replicas) =
            runtime.spawn(Node::start(config, store, handles, caller)).await.map_err(failed)??;
        Ok((Self(Arc::new(Shared { node, calls: Mutex::new(Some(calls)), resources })), replicas))
    }

    pub fn node(&self) -> NodeName {
        self.0.node.peers.own.node
    }

    pub fn members(&self) -> Vec<NodeName> {
        self.0.node.peers.members.clone()
    }

    pub fn contact(&self, node: NodeName) -> Contact {
        match self.0.node.peers.get(node) {
            Some(peer) => peer.contact(),
            None if node == self.node() => Contact::Heard { ago: Duration::ZERO },
            None => Contact::Heard { ago: Duration::MAX },
        }
    }

    /// Whether a majority, this node included, was heard that recently.
    pub fn has_majority(&self, within: Duration) -> bool {
        self.0.node.peers.is_majority(|peer| peer.was_heard_within(within))
    }

    /// Waits, for up to a second, until a node's state machine has applied `index`.
    pub async fn wait_applied(&self, node: NodeName, group: GroupId, index: u64) -> Result<(), Unreachable> {
        let (own, group) = (self.0.node.clone(), group.number());
        within(self.runtime(), BARRIER_TIMEOUT, async move {
            if node == own.peers.own.node {
                return own.group(group)?.wait_applied(index).await;
            }
            let mut client = own.peers.get(node).ok_or(Unreachable)?.client(Lane::Control).await?;
            client.wait_applied(GroupIndex { group, index }).await.map(drop).map_err(|_| Unreachable)
        })
        .await
    }

    /// The calls that are made to this node.
    ///
    /// # Panics
    /// If they have been taken already.
    pub fn serve_calls(&self) -> mpsc::Receiver<Call> {
        self.0.calls.lock().take().expect("calls are served once")
    }

    /// Puts a request to a node, which may be this one, and waits up to five seconds for the reply.
    pub async fn call(&self, node: NodeName, request: Bytes) -> Result<Bytes, Unreachable> {
        let own = self.0.node.clone();
        within(self.runtime(), CALL_TIMEOUT, async move {
            if node == own.peers.own.node {
                return own.answer(request).await;
            }
            let mut client = own.peers.get(node).ok_or(Unreachable)?.client(Lane::Bulk).await?;
            Ok(client.call(Opaque { payload: request }).await.map_err(|_| Unreachable)?.into_inner().payload)
        })
        .await
    }

    /// Hands over leaderships, stops Raft and joins every thread.
    pub async fn shutdown(&self) {
        join_all(self.0.node.groups.iter().map(|group| group.hand_over())).await;
        let (shared, (done, released)) = (self.0.clone(), oneshot::channel());
        thread::spawn(move || {
            shared.resources.release();
            drop(shared);
            _ = done.send(());
        });
        _ = released.await;
    }

    fn runtime(&self) -> &Handle {
        &self.0.resources.threads.handles[0]
    }
}
