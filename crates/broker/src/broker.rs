//! The handle that front doors hold.

use std::sync::Arc;
use std::time::{Duration, Instant};

use actix::dev::channel::{AddressReceiver, channel};
use actix::{Actor, Addr, ArbiterHandle, Context};
use leveret_cluster::{Cluster, Replica};
use leveret_model::catalog::{Catalog, CatalogCommand, GUEST, Limit};
use leveret_model::error::Error;
use leveret_model::ids::{ConnectionId, Name, ShardId};
use tokio::sync::{mpsc, watch};

use crate::catalog_actor::CatalogActor;
use crate::changes::Barriers;
use crate::connections::{Event, Peer};
use crate::credit::Credit;
use crate::node::{Node, Service};
use crate::replica::Opened;
use crate::session::Session;
use crate::shard::{ShardActor, ShardHandle};

/// How long a node that is stopping tries to tell the cluster.
const FAREWELL: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub struct Broker(pub(crate) Arc<Node>);

/// Proof that a user gave the right password.
#[derive(Debug, Clone)]
pub struct Login {
    user: Name,
}

impl Login {
    pub fn user(&self) -> &Name {
        &self.user
    }
}

impl Broker {
    /// Starts the node's actors on the arbiters. It is ready once it has joined the cluster and caught up.
    pub async fn start(cluster: Cluster, replicas: Vec<Replica>, arbiters: Vec<ArbiterHandle>) -> Self {
        let mut groups = futures::future::join_all(replicas.into_iter().map(Opened::new)).await;
        let catalog = groups.remove(0);
        let (catalog_actor, catalog_mailbox) = mailbox();
        let (shard_actors, shard_mailboxes): (Vec<_>, Vec<_>) = groups.iter().map(|_| mailbox()).unzip();
        let handle = |(id, (actor, opened)): (u16, (_, &Opened))| {
            ShardHandle::new(ShardId(id), actor, opened.group.clone())
        };
        let (barriers, barrier_requests) = Barriers::new();

        let node = Arc::new(Node {
            cluster,
            catalog: Catalog::load(&catalog.state, groups.len() as u16).into(),
            catalog_actor,
            catalog_group: catalog.group.clone(),
            catalog_index: watch::Sender::new(catalog.position.index()),
            spread_index: 0.into(),
            barriers,
            exchanges: Default::default(),
            shards: (0..).zip(shard_actors.into_iter().zip(&groups)).map(handle).collect(),
            unsaved_bytes: 0.into(),
            service: watch::Sender::new(Service::Waiting),
            connections: Default::default(),
            credit: Credit::new(Instant::now()).into(),
            replies: Default::default(),
            observations: Default::default(),
            arbiters,
            next_arbiter: 0.into(),
            next_shard: 0.into(),
            last_number: 0.into(),
        });

        for (id, (opened, mailbox)) in (0..).zip(groups.into_iter().zip(shard_mailboxes)) {
            start_actor(&node, mailbox, move |node, context| {
                ShardActor::new(node, ShardId(id), opened, context)
            });
        }
        start_actor(&node, catalog_mailbox, |node, context| CatalogActor::new(node, catalog, context));
        node.next_arbiter().spawn(crate::runs::keep_running(node.clone()));
        node.next_arbiter().spawn(crate::calls::serve(node.clone()));
        node.next_arbiter().spawn(crate::changes::serve_barriers(node.clone(), barrier_requests));
        node.next_arbiter().spawn(crate::management::keep_sampling(node.clone()));
        Self(node)
    }

    pub fn is_ready(&self) -> bool {
        self.0.serving_run().is_some()
    }

    /// Fails readiness and refuses new clients. Those that are here can finish.
    pub fn begin_stop(&self) {
        self.0.service.send_replace(Service::Stopping(self.0.serving_run()));
    }

    /// Ends the run, so that nobody waits for this node, and leaves the cluster.
    pub async fn stop(&self) {
        let service = *self.0.service.borrow();
        if let Service::Stopping(Some(run)) = service {
            _ = tokio::time::timeout(FAREWELL, self.0.propose(run, CatalogCommand::EndRun(run))).await;
        }
        self.0.cluster.shutdown().await;
    }

    pub fn cluster_name(&self) -> String {
        self.0.catalog.read().cluster_name.to_string()
    }

    pub fn next_arbiter(&self) -> ArbiterHandle {
        self.0.next_arbiter().clone()
    }

    pub async fn login(&self, user: &str, password: &[u8], from_loopback: bool) -> Result<Login, Error> {
        self.0.serving_run().ok_or(Error::Unavailable)?;
        let hash = self.0.catalog.read().users.get(user).and_then(|user| user.password.clone());
        if !hash.is_some_and(|hash| hash.verify(password)) {
            return Err(Error::LoginRefused);
        }
        if user == GUEST && !from_loopback {
            return Err(Error::LoopbackOnly(user.into()));
        }
        Ok(Login { user: user.into() })
    }

    /// A session for a client's connection, which the management API lists and can close.
    pub async fn open(
        &self,
        login: &Login,
        vhost: &str,
        peer: Peer,
    ) -> Result<(Session, mpsc::UnboundedReceiver<Event>), Error> {
        let (session, events) = self.session(login, vhost)?;
        let limit = self.0.catalog.read().vhost(vhost)?.limits.get(&Limit::MaxConnections).copied();
        if let Some(limit) = limit
            && self.0.count_connections(session.vhost()).await >= limit
        {
            return Err(Error::ConnectionLimit { vhost: vhost.into(), user: login.user.clone(), limit });
        }
        self.0.connections.lock().add(&session, peer);
        // Whatever would have closed it may have happened before it was listed.
        session.check_access()?;
        Ok((session, events))
    }

    /// A session for one request. It has the user's permissions, but is no connection.
    pub fn session(
        &self,
        login: &Login,
        vhost: &str,
    ) -> Result<(Session, mpsc::UnboundedReceiver<Event>), Error> {
        let run = self.0.serving_run().ok_or(Error::Unavailable)?;
        let id = ConnectionId { run, number: self.0.next_number() };
        let (sender, events) = mpsc::unbounded_channel();
        let session = Session::new(self.0.clone(), id, login.user.clone(), vhost.into(), sender);
        session.check_access()?;
        Ok((session, events))
    }

    /// Reads this node's replica of the catalog, which has every change that has been answered. Changes wait
    /// meanwhile, so keep it short.
    pub fn catalog<R>(&self, read: impl FnOnce(&Catalog) -> R) -> R {
        read(&self.0.catalog.read())
    }

    /// Changes the catalog on every node. The caller has checked the user's right to.
    pub async fn change(&self, command: CatalogCommand) -> Result<(), Error> {
        self.0.change(self.0.serving_run().ok_or(Error::Unavailable)?, command).await
    }
}

/// An address before its actor: the node holds the addresses, and each actor holds the node.
fn mailbox<A: Actor>() -> (Addr<A>, AddressReceiver<A>) {
    let (sender, receiver) = channel(0);
    (Addr::new(sender), receiver)
}

fn start_actor<A: Actor<Context = Context<A>>>(
    node: &Arc<Node>,
    mailbox: AddressReceiver<A>,
    create: impl FnOnce(Arc<Node>, &mut Context<A>) -> A + Send + 'static,
) {
    let own = node.clone();
    node.next_arbiter().spawn_fn(move || {
        let mut context = Context::with_receiver(mailbox);
        let actor = create(own, &mut context);
        context.run(actor);
    });
}
