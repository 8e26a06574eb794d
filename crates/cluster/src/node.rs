//! A running node, and the order in which one starts.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use futures::future::join_all;
use leveret_store::Store;
use tokio::runtime::Handle;
use tokio::sync::{mpsc, oneshot};
use tokio::time::sleep;
use tonic::Status;
use tonic::transport::Endpoint;

use crate::clock::Clock;
use crate::group::Seat;
use crate::net::link::Link;
use crate::net::listener::listen;
use crate::net::pass::Secret;
use crate::net::peer::{Peers, endpoint};
use crate::net::service::Service;
use crate::net::{awake, wire};
use crate::raft::RaftId;
use crate::{Call, Config, Group, GroupId, NodeName, Replica, StartError, Unreachable, founding};

pub(crate) struct Node {
    pub cluster: u64,
    pub peers: Arc<Peers>,
    /// By group number.
    pub groups: Vec<Group>,
    calls: mpsc::Sender<Call>,
}

impl Node {
    pub async fn start(
        config: Config,
        store: Arc<Store>,
        threads: Vec<Handle>,
        calls: mpsc::Sender<Call>,
    ) -> Result<(Arc<Self>, Vec<Replica>), StartError> {
        let secret = Secret::new(config.secret.as_deref().unwrap_or_default());
        let own = founding::introduce(&store, &config)?;
        let service = Arc::new(Service::new(config.node, secret.clone(), own.clone()));
        if let Some(address) = config.listen.as_ref().filter(|_| config.has_peers()) {
            listen(address, service.clone(), &threads).await?;
        }
        let charter = match own.charter.clone() {
            Some(charter) => charter,
            None => {
                founding::find_charter(&store, &own, &endpoints(&config, &own.founders)?, &secret).await?
            }
        };
        service.introduction.lock().charter = Some(charter.clone());

        let id = own.id.unwrap_or_default().into();
        let endpoints = endpoints(&config, &charter.members())?;
        let peers = Arc::new(Peers::new(id, charter.cluster, &endpoints, &secret, &threads));
        let clock = Arc::new(Clock::new(peers.members.len()));
        let replicas = start_groups(&charter, &store, &peers, &clock, &threads).await?;
        let groups = replicas.iter().map(|replica| replica.group.clone()).collect();
        let node = Arc::new(Self { cluster: charter.cluster, peers: peers.clone(), groups, calls });
        _ = service.node.set(node.clone());

        for peer in peers.iter().cloned() {
            tokio::spawn(
                Link { peer, peers: peers.clone(), secret: secret.clone(), clock: clock.clone() }.keep(),
            );
        }
        tokio::spawn(async move {
            loop {
                sleep(awake::TICK).await;
                peers.awake.tick(Instant::now());
                clock.step();
            }
        });
        Ok((node, replicas))
    }

    pub fn group(&self, number: u32) -> Result<&Group, Unreachable> {
        self.groups.get(number as usize).ok_or(Unreachable)
    }

    /// Finds the replica that a Raft request is for. It must never answer for an earlier directory.
    pub fn target(&self, target: Option<wire::Target>) -> Result<&Group, Status> {
        let ours = target.filter(|target| target.directory == self.peers.own.directory);
        Ok(self.group(ours.ok_or_else(|| Status::not_found("that data directory is gone"))?.group)?)
    }

    /// Puts a call to this node's broker.
    pub async fn answer(&self, request: Bytes) -> Result<Bytes, Unreachable> {
        let (reply, replied) = oneshot::channel();
        self.calls.send(Call { request, reply }).await.map_err(|_| Unreachable)?;
        replied.await.map_err(|_| Unreachable)
    }
}

fn endpoints(config: &Config, members: &[NodeName]) -> Result<BTreeMap<NodeName, Endpoint>, StartError> {
    let find =
        |&node| Ok((node, endpoint(node, config.peers.get(&node).ok_or(StartError::NoAddress(node))?)?));
    members.iter().filter(|&&node| node != config.node).map(find).collect()
}

async fn start_groups(
    charter: &wire::Charter,
    store: &Arc<Store>,
    peers: &Arc<Peers>,
    clock: &Arc<Clock>,
    threads: &[Handle],
) -> Result<Vec<Replica>, StartError> {
    let ids = [GroupId::Catalog].into_iter().chain((0..charter.shards as u16).map(GroupId::Shard));
    let starting = ids.map(|id| {
        let thread = id.number() as usize % threads.len();
        let founders = charter.founders.iter().copied().map(RaftId::from).collect();
        let seat =
            Seat { id, thread, founders, store: store.clone(), peers: peers.clone(), clock: clock.clone() };
        threads[thread].spawn(seat.start())
    });
    let started = join_all(starting).await.into_iter();
    started.map(|replica| replica.map_err(|error| StartError::Thread(error.into()))?).collect()
}
