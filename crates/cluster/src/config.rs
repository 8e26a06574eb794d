use std::collections::BTreeMap;
use std::path::PathBuf;

use crate::{NodeName, StartError};

#[derive(Clone)]
pub struct Config {
    pub data_dir: PathBuf,
    pub node: NodeName,
    /// Where peers connect. A node without peers opens no socket.
    pub listen: Option<String>,
    /// Every node's `host:port`, this one's included. Empty for a single node.
    pub peers: BTreeMap<NodeName, String>,
    pub secret: Option<String>,
    /// Counts only when the cluster is founded.
    pub shards: u16,
    /// The threads that the groups are spread over.
    pub threads: usize,
}

impl Config {
    pub(crate) fn has_peers(&self) -> bool {
        self.peers.len() > 1
    }

    /// The nodes that found a cluster with this one, and this one, in order.
    pub(crate) fn founders(&self) -> Vec<NodeName> {
        if self.has_peers() { self.peers.keys().copied().collect() } else { vec![self.node] }
    }

    pub(crate) fn check(&self) -> Result<(), StartError> {
        if self.shards == 0 {
            Err(StartError::NoShards)
        } else if !self.peers.is_empty() && !self.peers.contains_key(&self.node) {
            Err(StartError::NoAddress(self.node))
        } else if self.has_peers() && self.listen.is_none() {
            Err(StartError::NoListenAddress)
        } else if self.has_peers() && self.secret.as_deref().is_none_or(str::is_empty) {
            Err(StartError::NoSecret)
        } else {
            Ok(())
        }
    }
}
