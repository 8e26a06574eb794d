//! The members of the cluster, and what each says of its process.

use std::fs;
use std::net::SocketAddr;
use std::time::Duration;

use leveret_model::ids::{Name, NodeName, ShardId};
use serde::{Deserialize, Serialize};

use crate::Broker;
use crate::calls::Request;
use crate::node::Node;

#[derive(Debug, Clone)]
pub struct NodeStatus {
    pub node: NodeName,
    pub leads: Vec<ShardId>,
    /// `None`: it serves no clients, or did not answer.
    pub report: Option<NodeReport>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct NodeReport {
    pub node: NodeName,
    pub uptime: Duration,
    pub process_id: u32,
    pub processors: Option<usize>,
    pub resident_bytes: Option<u64>,
    pub open_files: Option<usize>,
    /// By protocol.
    pub listeners: Vec<(Name, SocketAddr)>,
}

impl Broker {
    pub fn node_name(&self) -> NodeName {
        self.0.cluster.node()
    }

    /// Every member has a replica of every shard.
    pub fn members(&self) -> Vec<NodeName> {
        self.0.cluster.members()
    }

    /// The members that serve clients.
    pub fn live_members(&self) -> Vec<NodeName> {
        self.0.catalog.read().live_runs().map(|(node, _)| node).collect()
    }

    /// By shard.
    pub fn leaders(&self) -> Vec<Option<NodeName>> {
        self.0.shards.iter().map(|shard| shard.group.leadership().borrow().leader).collect()
    }

    pub async fn nodes(&self) -> Vec<NodeStatus> {
        let reports: Vec<NodeReport> = self.0.call_all(|| Request::ReportNode).await;
        let leaders = self.leaders();
        let status = |node| NodeStatus {
            node,
            leads: (0..)
                .map(ShardId)
                .zip(&leaders)
                .filter(|led| *led.1 == Some(node))
                .map(|led| led.0)
                .collect(),
            report: reports.iter().find(|report| report.node == node).cloned(),
        };
        self.members().into_iter().map(status).collect()
    }

    pub fn announce_listener(&self, protocol: &str, address: SocketAddr) {
        self.0.observations.listeners.lock().push((protocol.into(), address));
    }

    pub fn listeners(&self) -> Vec<(Name, SocketAddr)> {
        self.0.observations.listeners.lock().clone()
    }
}

impl Node {
    pub fn report_node(&self) -> NodeReport {
        NodeReport {
            node: self.cluster.node(),
            uptime: self.observations.started.elapsed(),
            process_id: std::process::id(),
            processors: std::thread::available_parallelism().ok().map(usize::from),
            resident_bytes: resident_bytes(),
            open_files: fs::read_dir("/proc/self/fd").ok().map(Iterator::count),
            listeners: self.observations.listeners.lock().clone(),
        }
    }
}

fn resident_bytes() -> Option<u64> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:"))?;
    Some(line.trim().strip_suffix(" kB")?.parse::<u64>().ok()? << 10)
}
