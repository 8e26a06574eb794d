use std::io;
use std::path::PathBuf;

use leveret_store::OpenError;

use crate::{GroupId, NodeName};

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error(transparent)]
    Store(#[from] OpenError),
    #[error("the data directory {path:?} belongs to node {owner}, but --node-id is {node}")]
    AnotherNodesDirectory { path: PathBuf, owner: NodeName, node: NodeName },
    #[error("the data directory {0:?} is damaged: its identity is unreadable")]
    DamagedIdentity(PathBuf),
    #[error("the data of {group} is damaged: {cause}")]
    DamagedGroup { group: GroupId, cause: String },
    #[error("a cluster needs at least one shard")]
    NoShards,
    #[error("--peers has no address for node {0}, which is part of the cluster")]
    NoAddress(NodeName),
    #[error("the address of node {node} in --peers must be HOST:PORT, not {address:?}")]
    BadAddress { node: NodeName, address: String },
    #[error("a node with --peers needs --cluster-addr")]
    NoListenAddress,
    #[error("a node with --peers needs the cluster's secret: set LEVERET_CLUSTER_SECRET")]
    NoSecret,
    #[error("cannot listen for peers on {address:?}: {cause}")]
    Listen { address: String, cause: io::Error },
    #[error("founders need the same --peers: node {node} lists nodes {theirs:?}, and this node {ours:?}")]
    DifferentPeers { node: NodeName, theirs: Vec<NodeName>, ours: Vec<NodeName> },
    #[error("founders need the same number of shards: node {node} wants {theirs}, and this node {ours}")]
    DifferentShards { node: NodeName, theirs: u32, ours: u32 },
    #[error("node {node} is not part of the cluster at --peers, which has nodes {members:?}")]
    NotAMember { node: NodeName, members: Vec<NodeName> },
    #[error("cannot start a thread: {0}")]
    Thread(io::Error),
}

/// A node, or a group's majority, did not answer in time. The request may still have taken effect.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("the cluster did not answer in time")]
pub struct Unreachable;
