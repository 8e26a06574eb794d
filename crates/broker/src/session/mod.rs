//! One user's use of one virtual host: a connection, or a request. Every operation checks its permission here.

mod browse;
mod consume;
mod held;
mod plan;
mod publish;
mod queues;
mod receipt;
mod schedule;
mod settle;
mod topology;
mod transaction;

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

pub use browse::Page;
pub use consume::ConsumeOptions;
use futures::future::try_join_all;
pub use held::{HeldCursor, HeldFilter};
use leveret_model::catalog::{Access, Catalog, Permissions, Vhost};
use leveret_model::error::{Error, Resource, ResourceKind};
use leveret_model::ids::{ConnectionId, ConsumerId, Name, QueueAddress, RunId, ShardId};
use parking_lot::Mutex;
pub use publish::Published;
pub use queues::QueueStatus;
pub use receipt::{Receipt, Verdict};
use rustc_hash::FxHashMap;
pub use settle::Settle;
use tokio::sync::mpsc::UnboundedSender;

use self::consume::Outlet;
use crate::connections::Event;
use crate::node::Node;
use crate::shard::ShardHandle;

#[derive(Clone)]
pub struct Session(Arc<Shared>);

#[derive(Clone)]
pub(crate) struct WeakSession(Weak<Shared>);

struct Shared {
    node: Arc<Node>,
    id: ConnectionId,
    user: Name,
    vhost: Name,
    events: UnboundedSender<Event>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    outlets: FxHashMap<ConsumerId, Outlet>,
    exclusive_queues: BTreeMap<QueueAddress, Name>,
    /// Auto-delete queues that this session has left, and so may have ended.
    left_queues: BTreeMap<QueueAddress, Name>,
}

/// A user's view of the catalog.
struct Scope<'a> {
    catalog: &'a Catalog,
    vhost: &'a Vhost,
    user: &'a Name,
    permissions: &'a Permissions,
}

impl Scope<'_> {
    fn require(&self, access: Access, kind: ResourceKind, name: &str) -> Result<(), Error> {
        if self.permissions.allow(access, kind, name) {
            return Ok(());
        }
        let resource =
            Resource { kind, vhost: self.vhost.name.clone(), name: Permissions::name_of(kind, name).into() };
        Err(Error::PermissionDenied { access: access.name().into(), resource, user: self.user.clone() })
    }
}

impl Session {
    pub(crate) fn new(
        node: Arc<Node>,
        id: ConnectionId,
        user: Name,
        vhost: Name,
        events: UnboundedSender<Event>,
    ) -> Self {
        Self(Arc::new(Shared { node, id, user, vhost, events, state: Mutex::default() }))
    }

    pub fn id(&self) -> ConnectionId {
        self.0.id
    }

    pub fn user(&self) -> &Name {
        &self.0.user
    }

    pub fn vhost(&self) -> &Name {
        &self.0.vhost
    }

    /// Waits until everything that this session has handed on has taken effect.
    pub async fn drain(&self) -> Result<(), Error> {
        try_join_all(self.node().shards.iter().map(|shard| shard.submit(self.run(), Vec::new()))).await?;
        self.forget_auto_deleted().await
    }

    /// Releases the consumers, drains, and deletes the exclusive queues.
    pub async fn close(&self) {
        self.release_all();
        let exclusive = std::mem::take(&mut self.0.state.lock().exclusive_queues);
        let deletions = exclusive.iter().map(|(queue, name)| self.end_queue(*queue, name, false, false));
        // A failure means that the run has ended, and that does the same.
        _ = futures::future::join(self.drain(), futures::future::join_all(deletions)).await;
        self.node().connections.lock().remove(self.id());
    }

    pub(crate) fn check_access(&self) -> Result<(), Error> {
        if !self.node().is_current(self.run()) {
            return Err(Error::Unavailable);
        }
        self.scope(&self.node().catalog.read()).map(drop)
    }

    pub(crate) fn notify(&self, event: Event) {
        _ = self.0.events.send(event);
    }

    pub(crate) fn downgrade(&self) -> WeakSession {
        WeakSession(Arc::downgrade(&self.0))
    }

    fn node(&self) -> &Node {
        &self.0.node
    }

    fn run(&self) -> RunId {
        self.0.id.run
    }

    fn shard(&self, id: ShardId) -> &ShardHandle {
        self.node().shard(id)
    }

    fn scope<'a>(&'a self, catalog: &'a Catalog) -> Result<Scope<'a>, Error> {
        let (vhost, user) = (catalog.vhost(self.vhost())?, self.user());
        let refused = || Error::VhostRefused { vhost: vhost.name.clone(), user: user.clone() };
        Ok(Scope { catalog, vhost, user, permissions: vhost.permissions.get(user).ok_or_else(refused)? })
    }

    /// Reads the catalog as this user. A refusal stands only once the catalog is known to have been fresh.
    async fn look<R>(&self, read: impl FnOnce(Scope) -> Result<R, Error>) -> Result<R, Error> {
        let result = self.scope(&self.node().catalog.read()).and_then(read);
        match result {
            Err(error) => Err(self.node().refuse(self.run(), error).await),
            found => found,
        }
    }
}

impl WeakSession {
    pub fn upgrade(&self) -> Option<Session> {
        self.0.upgrade().map(Session)
    }
}

impl Drop for Shared {
    /// A request can be dropped at any point, and must not leave messages held.
    fn drop(&mut self) {
        self.state.get_mut().outlets.drain().for_each(|(id, outlet)| outlet.release(&self.node, id));
        self.node.connections.lock().remove(self.id);
    }
}

/// A name as it is declared and looked up. One read from a file often keeps its line ending, which RabbitMQ drops.
fn clean(name: &str) -> Name {
    if name.contains(['\r', '\n']) { name.replace(['\r', '\n'], "").into() } else { name.into() }
}
