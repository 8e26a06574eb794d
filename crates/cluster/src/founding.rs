//! How a data directory comes to belong to a cluster.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use futures::future::join_all;
use leveret_store::Store;
use prost::Message;
use tokio::time::sleep;
use tonic::transport::Endpoint;
use tracing::info;

use crate::net::link::{RefusalLog, hello};
use crate::net::pass::Secret;
use crate::net::peer::client;
use crate::net::wire::{Charter, Identity, Introduction, RaftId};
use crate::{Config, NodeName, StartError};

const POLL_INTERVAL: Duration = Duration::from_millis(40);

/// Founders that start together find each other within this time, and need not say so.
const QUIET_WAIT: Duration = Duration::from_secs(2);

/// Reads the directory's identity, or gives it one. It is stored before any peer learns of it.
pub(crate) fn introduce(store: &Store, config: &Config) -> Result<Introduction, StartError> {
    let path = || config.data_dir.clone();
    let identity = match store.identity() {
        Some(stored) => Identity::decode(&stored[..]).map_err(|_| StartError::DamagedIdentity(path()))?,
        None => {
            let id = RaftId { node: config.node, directory: rand::random() };
            let identity = Identity { id: Some(id), charter: None };
            store.set_identity(&identity.encode_to_vec());
            identity
        }
    };
    let owner = identity.id.ok_or_else(|| StartError::DamagedIdentity(path()))?.node;
    if owner != config.node {
        return Err(StartError::AnotherNodesDirectory { path: path(), owner, node: config.node });
    }
    let Identity { id, charter } = identity;
    Ok(Introduction { id, founders: config.founders(), shards: config.shards.into(), charter })
}

/// Asks the peers of an empty node until there is a charter, and stores it.
pub(crate) async fn find_charter(
    store: &Store,
    own: &Introduction,
    endpoints: &BTreeMap<NodeName, Endpoint>,
    secret: &Secret,
) -> Result<Charter, StartError> {
    let mut peers: Vec<_> = endpoints
        .iter()
        .map(|(&node, at)| (node, client(at, secret.issue(0, own.node(), node)), RefusalLog::default()))
        .collect();
    let mut speak_up_at = Some(Instant::now() + QUIET_WAIT);
    loop {
        let answers = peers.iter_mut().map(|(node, client, refusals)| async {
            hello(client, secret).await.inspect_err(|status| refusals.note(*node, status)).ok()
        });
        let answers: Vec<_> = join_all(answers).await.into_iter().flatten().collect();
        if let Some(charter) = decide(own, &answers, rand::random())? {
            store.set_identity(&Identity { id: own.id, charter: Some(charter.clone()) }.encode_to_vec());
            return Ok(charter);
        }
        if speak_up_at.take_if(|at| *at <= Instant::now()).is_some() {
            let silent = |node: &&NodeName| answers.iter().all(|answer| answer.node() != **node);
            let nodes: Vec<_> = endpoints.keys().filter(silent).collect();
            info!(?nodes, "waiting for the other founders");
        }
        sleep(POLL_INTERVAL).await;
    }
}

/// An empty node takes the charter of any peer that has one. Only the first founder writes a new
/// one, so there are never two, and only when every founder has said that it is empty: a silent one
/// might hold the last copy of a cluster.
fn decide(own: &Introduction, answers: &[Introduction], new_id: u64) -> Result<Option<Charter>, StartError> {
    if let Some(charter) = answers.iter().find_map(|answer| answer.charter.clone()) {
        let (node, members) = (own.node(), charter.members());
        return if members.contains(&node) {
            Ok(Some(charter))
        } else {
            Err(StartError::NotAMember { node, members })
        };
    }
    for other in answers {
        let node = other.node();
        if other.founders != own.founders {
            return Err(StartError::DifferentPeers {
                node,
                theirs: other.founders.clone(),
                ours: own.founders.clone(),
            });
        }
        if other.shards != own.shards {
            return Err(StartError::DifferentShards { node, theirs: other.shards, ours: own.shards });
        }
    }
    let ours_to_write = own.founders.first() == Some(&own.node()) && answers.len() + 1 == own.founders.len();
    let founders = [own].into_iter().chain(answers).filter_map(|founder| founder.id).collect();
    Ok(ours_to_write.then_some(Charter { cluster: new_id, shards: own.shards, founders }))
}

impl Introduction {
    fn node(&self) -> NodeName {
        self.id.unwrap_or_default().node
    }
}

impl Charter {
    pub fn members(&self) -> Vec<NodeName> {
        self.founders.iter().map(|founder| founder.node).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn empty(node: NodeName) -> Introduction {
        let id = Some(RaftId { node, directory: node * 100 });
        Introduction { id, founders: vec![1, 2, 3], shards: 8, charter: None }
    }

    fn founded() -> Charter {
        decide(&empty(1), &[empty(2), empty(3)], 7).unwrap().unwrap()
    }

    #[test]
    fn the_first_founder_writes_the_charter_once_all_are_known_to_be_empty() {
        assert_eq!(founded().members(), [1, 2, 3]);
        assert_eq!(decide(&empty(1), &[empty(2)], 7).unwrap(), None);
        assert_eq!(decide(&empty(2), &[empty(1), empty(3)], 7).unwrap(), None);
    }

    #[test]
    fn an_empty_node_joins_the_cluster_that_any_peer_already_has() {
        let settled = Introduction { charter: Some(founded()), shards: 2, ..empty(3) };
        assert_eq!(decide(&empty(1), &[empty(2), settled.clone()], 8).unwrap(), Some(founded()));
        assert!(matches!(decide(&empty(4), &[settled], 8), Err(StartError::NotAMember { node: 4, .. })));
    }

    #[test]
    fn founders_that_disagree_are_told_how() {
        let fewer = decide(&empty(1), &[Introduction { founders: vec![1, 2], ..empty(2) }], 7);
        assert!(matches!(fewer, Err(StartError::DifferentPeers { node: 2, .. })));
        let other = decide(&empty(1), &[Introduction { shards: 4, ..empty(3) }], 7);
        assert!(matches!(other, Err(StartError::DifferentShards { node: 3, theirs: 4, ours: 8 })));
    }
}
