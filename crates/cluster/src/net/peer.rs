//! What this node knows about the others, and its connections to them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::{Notify, watch};
use tonic::Status;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::{Channel, Endpoint};

use super::awake::AwakeClock;
use super::pass::{Presenter, Secret};
use super::wire::node_client::NodeClient;
use super::{
    CONNECTION_WINDOW_BYTES, FRAME_BYTES, KEEPALIVE_INTERVAL, KEEPALIVE_TIMEOUT, MAX_MESSAGE_BYTES,
    STREAM_WINDOW_BYTES,
};
use crate::raft::RaftId;
use crate::{NodeName, StartError, Unreachable};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(1);

/// A connected peer that has been silent for longer is given no leadership.
const RESPONSIVE_WITHIN: Duration = Duration::from_millis(500);

pub(crate) type Client = NodeClient<InterceptedService<Channel, Presenter>>;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Contact {
    /// Time for which this process itself did not run is left out. For a node that was never
    /// heard, it counts from our start.
    Heard { ago: Duration },
    /// This process has seen the node alive, and now its port refuses connections.
    Refused,
}

/// Each lane is a connection of its own, so that small requests never queue behind large ones.
#[derive(Clone, Copy)]
pub(crate) enum Lane {
    /// Pings, heartbeats, votes and barriers.
    Control,
    /// Snapshots and calls.
    Bulk,
    /// The entries and proposals of the groups on one thread.
    Log { thread: usize },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reach {
    Unknown,
    Refused,
    /// The node has proved that it knows the secret, and answers pings.
    Connected(RaftId),
}

pub(crate) fn endpoint(node: NodeName, address: &str) -> Result<Endpoint, StartError> {
    let endpoint = Endpoint::from_shared(format!("http://{address}"))
        .ok()
        .filter(|endpoint| endpoint.uri().port().is_some() && endpoint.uri().path() == "/")
        .ok_or_else(|| StartError::BadAddress { node, address: address.into() })?;
    Ok(endpoint
        .connect_timeout(CONNECT_TIMEOUT)
        .tcp_nodelay(true)
        .initial_stream_window_size(STREAM_WINDOW_BYTES)
        .initial_connection_window_size(CONNECTION_WINDOW_BYTES)
        .max_frame_size(FRAME_BYTES)
        .http2_keep_alive_interval(KEEPALIVE_INTERVAL)
        .keep_alive_timeout(KEEPALIVE_TIMEOUT))
}

/// Connects on first use, and again after a failure. The connection runs on the current runtime.
pub(crate) fn client(endpoint: &Endpoint, pass: Presenter) -> Client {
    NodeClient::with_interceptor(endpoint.connect_lazy(), pass).max_decoding_message_size(MAX_MESSAGE_BYTES)
}

pub(crate) struct Peer {
    pub node: NodeName,
    pub reach: watch::Sender<Reach>,
    /// Ends the pause between two attempts to connect.
    pub retry: Notify,
    /// In the order of [`Lane`].
    clients: Vec<Client>,
    report: Mutex<Report>,
    awake: Arc<AwakeClock>,
}

#[derive(Default)]
struct Report {
    heard_at: Option<Duration>,
    applied: Vec<u64>,
}

impl Peer {
    /// For the link itself, which has to talk to a node that is not yet trusted.
    pub fn unchecked_client(&self, lane: Lane) -> Client {
        let number = match lane {
            Lane::Control => 0,
            Lane::Bulk => 1,
            Lane::Log { thread } => 2 + thread,
        };
        self.clients[number].clone()
    }

    /// A client for one data directory of this peer, if that is what answers there.
    pub fn client_for(&self, id: RaftId, lane: Lane) -> Result<Client, Status> {
        if self.id() == Some(id) {
            Ok(self.unchecked_client(lane))
        } else {
            Err(Status::unavailable("no link"))
        }
    }

    /// Waits for the link, unless the peer is known to be down.
    pub async fn client(&self, lane: Lane) -> Result<Client, Unreachable> {
        match self.reach.subscribe().wait_for(|reach| *reach != Reach::Unknown).await.as_deref() {
            Ok(Reach::Connected(_)) => Ok(self.unchecked_client(lane)),
            _ => Err(Unreachable),
        }
    }

    pub fn id(&self) -> Option<RaftId> {
        match *self.reach.borrow() {
            Reach::Connected(id) => Some(id),
            Reach::Unknown | Reach::Refused => None,
        }
    }

    pub fn refuses(&self) -> bool {
        *self.reach.borrow() == Reach::Refused
    }

    pub fn is_responsive(&self) -> bool {
        self.id().is_some() && self.silence() < RESPONSIVE_WITHIN
    }

    pub fn silence(&self) -> Duration {
        self.awake.read(Instant::now()).saturating_sub(self.report.lock().heard_at.unwrap_or_default())
    }

    pub fn contact(&self) -> Contact {
        let seen_alive = self.report.lock().heard_at.is_some();
        if seen_alive && self.refuses() { Contact::Refused } else { Contact::Heard { ago: self.silence() } }
    }

    pub fn was_heard_within(&self, limit: Duration) -> bool {
        let seen_alive = self.report.lock().heard_at.is_some();
        seen_alive && self.silence() <= limit
    }

    /// How far the peer last said that it had applied a group's log.
    pub fn applied(&self, group: u32) -> u64 {
        self.report.lock().applied.get(group as usize).copied().unwrap_or(0)
    }

    pub fn answered_ping(&self, applied: Vec<u64>) {
        *self.report.lock() = Report { heard_at: Some(self.awake.read(Instant::now())), applied };
    }
}

pub(crate) struct Peers {
    pub own: RaftId,
    /// Every node of the cluster, in order.
    pub members: Vec<NodeName>,
    pub awake: Arc<AwakeClock>,
    /// Fires when any peer's reach changes.
    pub changed: watch::Sender<()>,
    others: BTreeMap<NodeName, Arc<Peer>>,
}

impl Peers {
    pub fn new(
        own: RaftId,
        cluster: u64,
        endpoints: &BTreeMap<NodeName, Endpoint>,
        secret: &Secret,
        threads: &[Handle],
    ) -> Self {
        let awake = Arc::new(AwakeClock::starting_at(Instant::now()));
        let peer = |(&node, endpoint)| {
            let lanes = [&threads[0], &threads[0]].into_iter().chain(threads);
            let clients = lanes.map(|thread| {
                let _on_thread = thread.enter();
                client(endpoint, secret.issue(cluster, own.node, node))
            });
            let peer = Peer {
                node,
                reach: watch::Sender::new(Reach::Unknown),
                retry: Notify::new(),
                clients: clients.collect(),
                report: Mutex::default(),
                awake: awake.clone(),
            };
            (node, Arc::new(peer))
        };
        let others = endpoints.iter().map(peer).collect();
        let mut members: Vec<_> = endpoints.keys().copied().chain([own.node]).collect();
        members.sort_unstable();
        Self { own, members, awake, changed: watch::Sender::new(()), others }
    }

    pub fn get(&self, node: NodeName) -> Option<&Arc<Peer>> {
        self.others.get(&node)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Arc<Peer>> {
        self.others.values()
    }

    /// Whether this node and the peers that `count` make a majority.
    pub fn is_majority(&self, count: impl Fn(&Peer) -> bool) -> bool {
        1 + self.iter().filter(|peer| count(peer)).count() > self.members.len() / 2
    }

    pub fn set_reach(&self, peer: &Peer, reach: Reach) {
        if peer.reach.send_if_modified(|known| std::mem::replace(known, reach) != reach) {
            self.changed.send_replace(());
        }
    }

    /// A node that greets us has started, whatever its port said a moment ago.
    pub fn greeted_by(&self, node: NodeName) {
        let Some(peer) = self.get(node) else { return };
        if peer.refuses() {
            peer.report.lock().heard_at = Some(self.awake.read(Instant::now()));
            self.set_reach(peer, Reach::Unknown);
        }
        peer.retry.notify_one();
    }
}
