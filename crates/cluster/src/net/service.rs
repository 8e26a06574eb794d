//! Answers peers.

use std::collections::HashSet;
use std::future::ready;
use std::net::IpAddr;
use std::sync::{Arc, OnceLock};

use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use openraft::raft::{TransferLeaderRequest, VoteRequest};
use parking_lot::Mutex;
use tonic::{Request, Response, Status, Streaming};
use tracing::warn;

use super::convert::{required, stopping};
use super::pass::{Refusal, Secret};
use super::snapshot;
use super::wire::{self, AppendReply, AppendRequest, Empty, GroupIndex, Opaque, Pass, node_server};
use crate::clock::wall_micros;
use crate::node::Node;
use crate::{NodeName, Unreachable};

/// Strangers can be refused without end, so only this many different refusals are logged.
const MAX_LOGGED_REFUSALS: usize = 256;

type Reply<T> = Result<Response<T>, Status>;

pub(crate) struct Service {
    name: NodeName,
    secret: Secret,
    pub introduction: Mutex<wire::Introduction>,
    /// Set once the groups run. Until then, only greetings are answered.
    pub node: OnceLock<Arc<Node>>,
    logged_refusals: Mutex<HashSet<(Option<IpAddr>, Refusal)>>,
}

impl From<Unreachable> for Status {
    fn from(error: Unreachable) -> Self {
        Self::unavailable(error.to_string())
    }
}

impl Service {
    pub fn new(name: NodeName, secret: Secret, introduction: wire::Introduction) -> Self {
        let (node, logged_refusals) = Default::default();
        Self { name, secret, introduction: Mutex::new(introduction), node, logged_refusals }
    }

    /// Runs before a request's body is read.
    pub fn admit(&self, mut request: Request<()>) -> Result<Request<()>, Status> {
        let pass = self.secret.check(request.metadata(), self.name);
        let pass = pass.map_err(|refusal| self.refuse(&request, refusal))?;
        request.extensions_mut().insert(pass);
        Ok(request)
    }

    fn refuse<T>(&self, request: &Request<T>, refusal: Refusal) -> Status {
        let from = request.remote_addr().map(|address| address.ip());
        let mut logged = self.logged_refusals.lock();
        if logged.len() < MAX_LOGGED_REFUSALS && logged.insert((from, refusal.clone())) {
            warn!(from = from.map(tracing::field::display), cause = %refusal, "refused a peer");
        }
        Status::permission_denied(refusal.to_string())
    }

    /// Opens a request that only a node of this cluster may make.
    fn open<T>(&self, request: Request<T>) -> Result<(&Arc<Node>, T), Status> {
        let node = self.node.get().ok_or_else(|| Status::unavailable("this node is starting"))?;
        if request.extensions().get::<Pass>().is_none_or(|pass| pass.cluster != node.cluster) {
            return Err(self.refuse(&request, Refusal::WrongCluster));
        }
        Ok((node, request.into_inner()))
    }
}

#[tonic::async_trait]
impl node_server::Node for Service {
    type PingStream = BoxStream<'static, Result<wire::Pong, Status>>;
    type AppendStream = BoxStream<'static, Result<AppendReply, Status>>;

    async fn hello(&self, request: Request<wire::HelloRequest>) -> Reply<wire::HelloReply> {
        if let (Some(node), Some(pass)) = (self.node.get(), request.extensions().get::<Pass>()) {
            node.peers.greeted_by(pass.sender);
        }
        Ok(Response::new(self.secret.answer(&request.get_ref().challenge, &self.introduction.lock())))
    }

    async fn ping(&self, request: Request<Streaming<Empty>>) -> Reply<Self::PingStream> {
        let (node, pings) = self.open(request)?;
        let node = node.clone();
        let pongs = pings.map_ok(move |_| wire::Pong {
            wall_micros: wall_micros() as u64,
            applied: node.groups.iter().map(|group| group.applied()).collect(),
        });
        Ok(Response::new(pongs.boxed()))
    }

    async fn append(&self, request: Request<Streaming<AppendRequest>>) -> Reply<Self::AppendStream> {
        let (node, mut requests) = self.open(request)?;
        let Some(first) = requests.message().await? else {
            return Ok(Response::new(stream::empty().boxed()));
        };
        let group = node.target(first.target)?;
        let requests = stream::iter([Ok(first)]).chain(requests);
        let requests = tokio_stream::StreamExt::map_while(requests, |request| request.ok()?.into_raft().ok());
        // Half of all requests only announce a commit, and their replies would say nothing new.
        let mut previous = None;
        let replies = group.raft().stream_append(requests).map_ok(AppendReply::from_raft).map_err(stopping);
        let news =
            replies.try_filter(move |reply| ready(previous.replace(reply.clone()).as_ref() != Some(reply)));
        let group = group.clone();
        Ok(Response::new(
            news.map_ok(move |reply| AppendReply { is_patient: group.is_patient(), ..reply }).boxed(),
        ))
    }

    async fn heartbeat(&self, request: Request<AppendRequest>) -> Reply<AppendReply> {
        let (node, request) = self.open(request)?;
        let result = node.target(request.target)?.raft().append_entries(request.into_raft()?).await;
        Ok(Response::new(AppendReply::from_raft(result.map_err(stopping)?)))
    }

    async fn request_vote(&self, request: Request<wire::VoteRequest>) -> Reply<wire::VoteReply> {
        let (node, request) = self.open(request)?;
        let group = node.target(request.target)?;
        let asked = VoteRequest {
            vote: required(request.vote)?,
            last_log_id: request.last.map(Into::into),
            leadership_transfer_from: request.transfer_from.map(Into::into),
        };
        let answer = if request.pre_vote {
            group.notice_candidate(&asked.vote).await;
            group.raft().pre_vote(asked).await.map_err(stopping)?
        } else {
            group.raft().vote(asked).await.map_err(stopping)?
        };
        let (vote, last) = (Some(answer.vote.into()), answer.last_log_id.map(Into::into));
        Ok(Response::new(wire::VoteReply { vote, granted: answer.vote_granted, last }))
    }

    async fn transfer_leader(&self, request: Request<wire::TransferLeaderRequest>) -> Reply<Empty> {
        let (node, request) = self.open(request)?;
        let last = request.last.map(Into::into);
        let transfer = TransferLeaderRequest::new(required(request.from)?, required(request.to)?, last);
        let answer = node.target(request.target)?.raft().handle_transfer_leader(transfer).await;
        answer.map_err(stopping)?.map_err(|error| Status::failed_precondition(error.to_string()))?;
        Ok(Response::new(Empty {}))
    }

    async fn install_snapshot(&self, request: Request<Streaming<wire::SnapshotChunk>>) -> Reply<wire::Vote> {
        let (node, chunks) = self.open(request)?;
        Ok(Response::new(snapshot::receive(node, chunks).await?.into()))
    }

    async fn propose(&self, request: Request<Streaming<wire::Proposal>>) -> Reply<Empty> {
        let (node, mut proposals) = self.open(request)?;
        while let Some(proposal) = proposals.message().await? {
            node.group(proposal.group)?.append(proposal.payload).await;
        }
        Ok(Response::new(Empty {}))
    }

    async fn read_index(&self, request: Request<GroupIndex>) -> Reply<GroupIndex> {
        let (node, GroupIndex { group, .. }) = self.open(request)?;
        Ok(Response::new(GroupIndex { group, index: node.group(group)?.read_index().await? }))
    }

    async fn wait_applied(&self, request: Request<GroupIndex>) -> Reply<Empty> {
        let (node, GroupIndex { group, index }) = self.open(request)?;
        node.group(group)?.wait_applied(index).await?;
        Ok(Response::new(Empty {}))
    }

    async fn call(&self, request: Request<Opaque>) -> Reply<Opaque> {
        let (node, Opaque { payload }) = self.open(request)?;
        Ok(Response::new(Opaque { payload: node.answer(payload).await? }))
    }
}
