//! The connections of this node: what they are told, and what the management API learns of them.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::{Duration, SystemTime};

use futures::future::join_all;
use leveret_model::field::FieldTable;
use leveret_model::ids::{ConnectionId, ConsumerId, Name, NodeName};
use leveret_model::queue::Delivery;
use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;

use crate::node::Node;
use crate::session::{ConsumeOptions, Session, WeakSession};

/// A connection that is too busy to describe its channels in this time is listed without them.
const INSPECT_TIMEOUT: Duration = Duration::from_secs(1);

pub enum Event {
    Deliveries {
        consumer: ConsumerId,
        deliveries: Vec<Delivery>,
    },
    /// The consumer's queue has gone. This may come more than once.
    Cancelled(ConsumerId),
    /// The consumer held a message for longer than its time-out, and has lost all that it held.
    TimedOut(ConsumerId),
    /// The broker wants the connection closed, for this reason.
    Close(String),
    Inspect(oneshot::Sender<Vec<ChannelReport>>),
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Peer {
    pub remote: SocketAddr,
    pub local: SocketAddr,
    pub mechanism: String,
    pub client_properties: FieldTable,
    pub heartbeat: u16,
    pub frame_max: u32,
    pub channel_max: u16,
}

#[derive(Debug, Default, Clone, Serialize, Deserialize)]
pub struct ChannelReport {
    pub number: u16,
    pub consumers: Vec<ConsumerId>,
    pub unacknowledged: u64,
    pub unconfirmed: u64,
    pub uncommitted: u64,
    pub prefetch: u16,
    pub global_prefetch: u16,
    pub confirm: bool,
    pub transactional: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ConsumerReport {
    pub id: ConsumerId,
    pub queue: Name,
    pub options: ConsumeOptions,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ConnectionReport {
    pub id: ConnectionId,
    pub node: NodeName,
    pub user: Name,
    pub vhost: Name,
    pub since: SystemTime,
    pub peer: Peer,
    pub channels: Vec<ChannelReport>,
    pub consumers: Vec<ConsumerReport>,
}

#[derive(Default)]
pub(crate) struct Connections {
    open: BTreeMap<u64, Connection>,
    by_vhost: BTreeMap<Name, u64>,
}

struct Connection {
    session: WeakSession,
    vhost: Name,
    since: SystemTime,
    peer: Peer,
}

impl Connections {
    pub fn add(&mut self, session: &Session, peer: Peer) {
        let vhost = session.vhost().clone();
        *self.by_vhost.entry(vhost.clone()).or_default() += 1;
        self.open.insert(
            session.id().number,
            Connection { session: session.downgrade(), vhost, since: SystemTime::now(), peer },
        );
    }

    pub fn remove(&mut self, id: ConnectionId) {
        let Some(Connection { vhost, .. }) = self.open.remove(&id.number) else { return };
        self.by_vhost.entry(vhost.clone()).and_modify(|count| *count -= 1);
        if self.count(&vhost) == 0 {
            self.by_vhost.remove(&vhost);
        }
    }

    pub fn count(&self, vhost: &str) -> u64 {
        self.by_vhost.get(vhost).copied().unwrap_or(0)
    }
}

impl Node {
    pub fn close_connections(&self, reason: &str) {
        self.sessions().iter().for_each(|session| session.notify(Event::Close(reason.into())));
    }

    pub fn close_connection(&self, id: ConnectionId, reason: String) {
        let session =
            self.connections.lock().open.get(&id.number).map(|connection| connection.session.clone());
        if let Some(session) =
            session.and_then(|session| session.upgrade()).filter(|session| session.id() == id)
        {
            session.notify(Event::Close(reason));
        }
    }

    /// Closes the connections whose user, virtual host or permissions have gone.
    pub fn close_unauthorized(&self) {
        for session in self.sessions() {
            if let Err(error) = session.check_access() {
                session.notify(Event::Close(error.to_string()));
            }
        }
    }

    pub async fn report_connections(&self) -> Vec<ConnectionReport> {
        let reports = self.sessions().into_iter().map(|session| async move {
            let (reply, channels) = oneshot::channel();
            session.notify(Event::Inspect(reply));
            let channels = tokio::time::timeout(INSPECT_TIMEOUT, channels)
                .await
                .map_or(Ok(Vec::new()), |reply| reply)
                .ok()?;
            let (id, consumers) = (session.id(), session.report_consumers());
            let (since, peer) =
                self.connections.lock().open.get(&id.number).map(|open| (open.since, open.peer.clone()))?;
            let (node, user, vhost) = (self.cluster.node(), session.user().clone(), session.vhost().clone());
            Some(ConnectionReport { id, node, user, vhost, since, peer, channels, consumers })
        });
        join_all(reports).await.into_iter().flatten().collect()
    }

    /// A session takes the lock as it goes, so none may be dropped under it.
    fn sessions(&self) -> Vec<Session> {
        self.connections.lock().open.values().filter_map(|connection| connection.session.upgrade()).collect()
    }
}
