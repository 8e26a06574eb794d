//! The requests that one group's Raft sends to one peer.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use futures::future::BoxFuture;
use futures::stream::BoxStream;
use futures::{FutureExt, Stream, StreamExt};
use openraft::errors::{RPCError, ReplicationClosed, StreamingError, Unreachable};
use openraft::network::{
    Backoff, NetBackoff, NetSnapshot, NetStreamAppend, NetTransferLeader, NetVote, RPCOption,
};
use openraft::raft::{
    AppendEntriesRequest, AppendResult, SnapshotResponse, TransferLeaderRequest, TransferLeaderResponse,
    VoteRequest, VoteResponse,
};
use openraft::{EmptyNode, RaftNetworkFactory};
use tonic::Status;

use super::convert::required;
use super::pace::{Requests, paced};
use super::peer::{Client, Lane, Peers};
use super::{snapshot, wire};
use crate::raft::snapshot::SnapshotData;
use crate::raft::{RaftId, Snapshot, Types, Vote};

type Replies = BoxStream<'static, Result<AppendResult<Types>, Status>>;

#[derive(Clone)]
pub(crate) struct Network {
    pub peers: Arc<Peers>,
    pub group: u32,
    pub thread: usize,
    pub resting: Arc<AtomicUsize>,
}

impl RaftNetworkFactory<Types> for Network {
    type Network = RaftClient;

    async fn new_client(&mut self, to: RaftId, _: &EmptyNode) -> RaftClient {
        RaftClient { network: self.clone(), to, heartbeats: false }
    }

    async fn new_heartbeat_client(&mut self, to: RaftId, _: &EmptyNode) -> RaftClient {
        RaftClient { network: self.clone(), to, heartbeats: true }
    }
}

pub(crate) struct RaftClient {
    network: Network,
    to: RaftId,
    heartbeats: bool,
}

fn unreachable(status: Status) -> RPCError<Types> {
    Unreachable::new(&status).into()
}

impl RaftClient {
    fn client(&self, lane: Lane) -> Result<Client, Status> {
        let peer = self.network.peers.get(self.to.node).ok_or_else(|| Status::not_found("no such peer"))?;
        peer.client_for(self.to, lane)
    }

    fn target(&self) -> wire::Target {
        wire::Target { group: self.network.group, directory: self.to.directory }
    }

    fn send_heartbeats(&self, requests: Requests) -> Result<Replies, Status> {
        let client = self.client(Lane::Control)?;
        let send = move |request| {
            let mut client = client.clone();
            async move { client.heartbeat(request).await?.into_inner().into_raft() }
        };
        Ok(requests.then(send).boxed())
    }

    async fn send_entries(&self, requests: Requests) -> Result<Replies, Status> {
        let mut client = self.client(Lane::Log { thread: self.network.thread })?;
        let (requests, mut feedback) =
            paced(requests, self.network.peers.clone(), self.network.resting.clone());
        let opening: BoxFuture<_> = client.append(requests).boxed();
        let replies = opening.await?.into_inner().map(move |reply| {
            let reply = reply?;
            feedback.note_reply(reply.is_patient);
            reply.into_raft()
        });
        Ok(replies.boxed())
    }

    async fn ask(&self, request: VoteRequest<Types>, pre_vote: bool) -> Result<VoteResponse<Types>, Status> {
        let request = wire::VoteRequest {
            target: Some(self.target()),
            pre_vote,
            vote: Some(request.vote.into()),
            last: request.last_log_id.map(Into::into),
            transfer_from: request.leadership_transfer_from.map(Into::into),
        };
        let reply = self.client(Lane::Control)?.request_vote(request).await?.into_inner();
        let (vote, last_log_id) = (required(reply.vote)?, reply.last.map(Into::into));
        Ok(VoteResponse { vote, vote_granted: reply.granted, last_log_id })
    }
}

impl NetStreamAppend<Types> for RaftClient {
    fn stream_append<'s, S>(
        &'s mut self,
        input: S,
        _: RPCOption,
    ) -> BoxFuture<'s, Result<BoxStream<'s, Result<AppendResult<Types>, RPCError<Types>>>, RPCError<Types>>>
    where
        S: Stream<Item = AppendEntriesRequest<Types>> + Send + Unpin + 'static,
    {
        let target = self.target();
        let requests = input.map(move |request| wire::AppendRequest::from_raft(target, request)).boxed();
        async move {
            let replies = if self.heartbeats {
                self.send_heartbeats(requests)
            } else {
                self.send_entries(requests).await
            };
            Ok(replies.map_err(unreachable)?.map(|reply| reply.map_err(unreachable)).boxed())
        }
        .boxed()
    }
}

impl NetVote<Types> for RaftClient {
    async fn vote(
        &mut self,
        request: VoteRequest<Types>,
        _: RPCOption,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        self.ask(request, false).await.map_err(unreachable)
    }

    async fn pre_vote(
        &mut self,
        request: VoteRequest<Types>,
        _: RPCOption,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        self.ask(request, true).await.map_err(unreachable)
    }
}

impl NetTransferLeader<Types> for RaftClient {
    async fn transfer_leader(
        &mut self,
        request: TransferLeaderRequest<Types>,
        _: RPCOption,
    ) -> Result<TransferLeaderResponse<Types>, RPCError<Types>> {
        let request = wire::TransferLeaderRequest {
            target: Some(self.target()),
            from: Some((*request.from_leader()).into()),
            to: Some((*request.to_node_id()).into()),
            last: request.last_log_id().map(|last| (*last).into()),
        };
        self.client(Lane::Control)
            .map_err(unreachable)?
            .transfer_leader(request)
            .await
            .map_err(unreachable)?;
        Ok(Ok(()))
    }
}

impl NetSnapshot<Types> for RaftClient {
    type SnapshotData = SnapshotData;

    async fn full_snapshot(
        &mut self,
        vote: Vote,
        snapshot: Snapshot,
        cancel: impl Future<Output = ReplicationClosed> + Send + 'static,
        _: RPCOption,
    ) -> Result<SnapshotResponse<Types>, StreamingError<Types>> {
        let sending = async { snapshot::send(self.client(Lane::Bulk)?, self.target(), vote, snapshot).await };
        tokio::select! {
            closed = cancel => Err(closed.into()),
            sent = sending => Ok(SnapshotResponse::new(sent.map_err(|status| Unreachable::new(&status))?)),
        }
    }
}

impl NetBackoff<Types> for RaftClient {
    fn backoff(&self) -> Option<Backoff> {
        None
    }
}
