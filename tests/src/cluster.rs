//! A set of nodes that belong together.

use std::ops::{Deref, DerefMut};
use std::thread;

use nix::sys::signal::Signal;
use tokio::sync::{Mutex, MutexGuard};

use crate::Node;

const SECRET: &str = "a-secret-that-only-the-tests-know";

/// A process runs one cluster at a time, since tests of failover measure pauses.
static TURN: Mutex<()> = Mutex::const_new(());

/// Derefs to its nodes: `cluster[0]` has the node id 1.
pub struct Cluster {
    nodes: Vec<Node>,
    _turn: MutexGuard<'static, ()>,
}

impl Cluster {
    /// Three nodes, ready for clients.
    pub async fn running() -> Self {
        let cluster = Self::stopped().await;
        cluster.start().await;
        cluster
    }

    /// Three founders that have yet to start.
    pub async fn stopped() -> Self {
        let mut cluster = Self::unconfigured(3).await;
        let peers: Vec<_> =
            cluster.iter().map(|node| format!("{}={}", node.id, node.cluster_addr())).collect();
        for node in cluster.iter_mut() {
            node.variables.insert("LEVERET_CLUSTER_SECRET".into(), SECRET.into());
            let flags = [
                ("data-dir", node.path("data").display().to_string()),
                ("node-id", node.id.to_string()),
                ("cluster-addr", node.cluster_addr().to_string()),
                ("peers", peers.join(",")),
            ];
            node.flags.extend(flags);
        }
        cluster
    }

    /// Stopped nodes with no settings but their AMQP and HTTP addresses.
    pub async fn unconfigured(size: usize) -> Self {
        let turn = TURN.lock().await;
        Self { nodes: (1..=size).map(Node::new).collect(), _turn: turn }
    }

    pub async fn start(&self) {
        self.iter().for_each(Node::spawn);
        self.ready().await;
    }

    pub async fn ready(&self) {
        for node in self.iter() {
            node.ready().await;
        }
    }

    /// Like a power cut: no node lives to see another die.
    pub fn kill(&self) {
        self.iter().for_each(|node| node.signal(Signal::SIGSTOP));
        self.iter().for_each(Node::kill);
    }

    /// The node at `index`, and the two others.
    pub fn split(&self, index: usize) -> (&Node, [&Node; 2]) {
        (&self[index], [&self[(index + 1) % 3], &self[(index + 2) % 3]])
    }

    pub(crate) fn show_logs_on_failure(&self) {
        if thread::panicking() {
            self.iter().for_each(Node::show_log);
        }
    }
}

impl Deref for Cluster {
    type Target = [Node];

    fn deref(&self) -> &[Node] {
        &self.nodes
    }
}

impl DerefMut for Cluster {
    fn deref_mut(&mut self) -> &mut [Node] {
        &mut self.nodes
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        self.show_logs_on_failure();
    }
}
