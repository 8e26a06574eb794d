//! Nodes in this process, with real disks and sockets, and a machine that keeps what it is fed.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, TcpListener};
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures::future::join_all;
use leveret_cluster::{Cluster, Config, Feed, Group, NodeName, Position, Replica, State};
use leveret_kv::{Change, Storage};
use parking_lot::Mutex;
use tempfile::TempDir;
use tokio::task::JoinSet;
use tokio::time::sleep;
use tracing_subscriber::EnvFilter;

use crate::cable::{Cable, Fault};

const PATIENCE: Duration = Duration::from_secs(30);

pub async fn eventually(what: &str, holds: impl Fn() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !holds() {
        assert!(Instant::now() < deadline, "timed out waiting until {what}");
        sleep(Duration::from_millis(2)).await;
    }
}

#[derive(Default)]
pub struct Machine {
    pub payloads: BTreeMap<u64, Bytes>,
    pub stamps: Vec<u64>,
    /// The index of each checkpoint that was loaded.
    pub loads: Vec<u64>,
    current: Option<(State, Position)>,
}

impl Machine {
    fn take(&mut self, item: Feed) {
        match item {
            Feed::Load { state, position, done } => {
                self.payloads.clear();
                state.scan(&[], &[0xff], &mut |key, payload| {
                    self.payloads
                        .insert(u64::from_be_bytes(key.try_into().unwrap()), Bytes::copy_from_slice(payload))
                        .is_none()
                });
                self.loads.push(position.index());
                self.current = Some((state, position));
                _ = done.send(());
            }
            Feed::Apply { entries, position, done } => {
                self.stamps.extend(entries.iter().map(|entry| entry.time_micros));
                self.payloads.extend(entries.into_iter().map(|entry| (entry.index, entry.payload)));
                self.current.as_mut().expect("a load comes first").1 = position;
                _ = done.send(());
            }
        }
    }
}

pub struct Seat {
    pub group: Group,
    pub machine: Arc<Mutex<Machine>>,
}

impl Seat {
    pub fn leader(&self) -> Option<NodeName> {
        self.group.leadership().borrow().leader
    }

    pub fn holds(&self, payload: &[u8]) -> bool {
        self.machine.lock().payloads.values().any(|held| held == payload)
    }

    /// Resends only when told to, so a proposal that is dropped in silence fails the test.
    pub async fn commit(&self, payload: impl Into<Bytes>) {
        let (payload, mut leadership) = (payload.into(), self.group.leadership());
        let resend = async {
            loop {
                self.group.propose(payload.clone());
                leadership.changed().await.unwrap();
            }
        };
        tokio::select! {
            () = eventually("a proposal is applied", || self.holds(&payload)) => {}
            () = resend => {}
        }
    }

    pub async fn checkpoint(&self) -> u64 {
        let (written, index) = {
            let machine = self.machine.lock();
            let (state, position) = machine.current.clone().unwrap();
            let put = |(index, value): (&u64, &Bytes)| Change::Put {
                key: index.to_be_bytes().into(),
                value: value.clone(),
            };
            let index = position.index();
            (self.group.checkpoint(&state, position, machine.payloads.iter().map(put).collect()), index)
        };
        written.await.unwrap();
        index
    }
}

pub struct Node {
    pub cluster: Cluster,
    pub seats: Vec<Seat>,
    machines: JoinSet<()>,
}

impl Node {
    pub async fn start(config: Config) -> Self {
        let (cluster, replicas) = Cluster::start(config).await.unwrap();
        let mut machines = JoinSet::new();
        let seat = |Replica { group, mut feed }| {
            let machine = Arc::new(Mutex::new(Machine::default()));
            let fed = machine.clone();
            machines.spawn(async move {
                while let Some(item) = feed.recv().await {
                    fed.lock().take(item);
                }
            });
            Seat { group, machine }
        };
        Self { cluster, seats: replicas.into_iter().map(seat).collect(), machines }
    }

    /// Closes every socket at once, without a word to the peers.
    pub async fn kill(mut self) {
        self.machines.shutdown().await;
    }
}

/// A catalog and two shards, so that each of three nodes leads one group.
pub struct Nodes {
    running: BTreeMap<NodeName, Node>,
    peers: BTreeMap<NodeName, String>,
    cables: BTreeMap<(NodeName, NodeName), Cable>,
    root: TempDir,
}

impl Nodes {
    pub fn planned(count: u64) -> Self {
        _ = tracing_subscriber::fmt()
            .with_env_filter(EnvFilter::from_default_env())
            .with_test_writer()
            .try_init();
        // A port that is free on an address of our own stays free while its node is down.
        let host = Ipv4Addr::new(127, rand::random_range(1..255), rand::random(), rand::random_range(1..255));
        let ports: Vec<_> = (0..count).map(|_| TcpListener::bind((host, 0)).unwrap()).collect();
        let peers = (1..).zip(ports.iter().map(|port| port.local_addr().unwrap().to_string())).collect();
        Self { running: BTreeMap::new(), peers, cables: BTreeMap::new(), root: TempDir::new().unwrap() }
    }

    pub async fn three() -> Self {
        let mut nodes = Self::planned(3);
        nodes.start(&[1, 2, 3]).await;
        nodes.settle().await;
        nodes
    }

    pub async fn three_with_cables() -> Self {
        let mut nodes = Self::planned(3);
        for (from, to) in [(1, 2), (1, 3), (2, 1), (2, 3), (3, 1), (3, 2)] {
            nodes.cables.insert((from, to), Cable::to(nodes.peers[&to].clone()).await);
        }
        nodes.start(&[1, 2, 3]).await;
        nodes.settle().await;
        nodes
    }

    pub fn between(&self, one: NodeName, other: NodeName, fault: Fault) {
        for ends in [(one, other), (other, one)] {
            self.cables[&ends].fault.send_replace(fault);
        }
    }

    pub fn config(&self, node: NodeName) -> Config {
        let route =
            |(&to, direct)| (to, self.cables.get(&(node, to)).map_or(direct, |cable| &cable.address).clone());
        Config {
            data_dir: self.root.path().join(node.to_string()),
            node,
            listen: self.peers.get(&node).cloned(),
            peers: self.peers.iter().map(route).collect(),
            secret: Some("tea".into()),
            shards: 2,
            threads: 2,
        }
    }

    pub async fn start(&mut self, nodes: &[NodeName]) {
        let started = join_all(nodes.iter().map(|&node| Node::start(self.config(node)))).await;
        self.running.extend(nodes.iter().copied().zip(started));
    }

    pub async fn kill(&mut self, node: NodeName) {
        self.running.remove(&node).unwrap().kill().await;
    }

    pub async fn wipe(&mut self, node: NodeName) {
        self.kill(node).await;
        std::fs::remove_dir_all(self.config(node).data_dir).unwrap();
    }

    pub fn cluster(&self, node: NodeName) -> &Cluster {
        &self.running[&node].cluster
    }

    pub fn seats(&self, node: NodeName) -> &[Seat] {
        &self.running[&node].seats
    }

    pub fn catalog(&self, node: NodeName) -> &Seat {
        &self.seats(node)[0]
    }

    /// Waits until all agree that node 1 leads the catalog, and nodes 2 and 3 a shard each.
    pub async fn settle(&self) {
        let spread = |node: &Node| node.seats.iter().map(Seat::leader).eq([1, 2, 3].map(Some));
        eventually("leaders are spread", || self.running.values().all(spread)).await;
    }

    pub async fn converge(&self) {
        let payloads = |node: &Node| -> Vec<_> {
            node.seats.iter().map(|seat| seat.machine.lock().payloads.clone()).collect()
        };
        let agree = || {
            self.running.values().map(payloads).collect::<Vec<_>>().windows(2).all(|pair| pair[0] == pair[1])
        };
        eventually("replicas agree", agree).await;
    }
}
