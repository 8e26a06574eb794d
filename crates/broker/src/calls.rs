//! Requests from one node to another, about what is not replicated: connections and direct replies.

use std::sync::Arc;

use bytes::Bytes;
use futures::future::join_all;
use leveret_cluster::Call;
use leveret_model::codec::{decode, encode};
use leveret_model::ids::{ConnectionId, Name, NodeName, RunId};
use leveret_model::message::Message;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::node::Node;
use crate::replies::ReplyAddress;

#[derive(Serialize, Deserialize)]
pub(crate) enum Request {
    /// Answered with whether each address has a consumer. Without a message, it only asks that.
    Reply(Name, Vec<(ReplyAddress, Option<Message>)>),
    CountConnections(Name),
    ReportConnections,
    CloseConnection(ConnectionId, String),
    ReportNode,
}

pub(crate) async fn serve(node: Arc<Node>) {
    let mut calls = node.cluster.serve_calls();
    while let Some(Call { request, reply }) = calls.recv().await {
        let node = node.clone();
        if let Ok(request) = decode(&request) {
            tokio::spawn(async move { reply.send(node.answer(request).await) });
        }
    }
}

impl Node {
    /// `None`: the run has ended, or its node did not answer.
    pub async fn call<R: DeserializeOwned>(&self, run: RunId, request: Request) -> Option<R> {
        let (node, _) = self.catalog.read().live_runs().find(|(_, live)| *live == run)?;
        self.call_node(node, request).await
    }

    /// The answers of the nodes that serve clients.
    pub async fn call_all<R: DeserializeOwned>(&self, request: impl Fn() -> Request) -> Vec<R> {
        let nodes: Vec<_> = self.catalog.read().live_runs().map(|(node, _)| node).collect();
        join_all(nodes.into_iter().map(|node| self.call_node(node, request())))
            .await
            .into_iter()
            .flatten()
            .collect()
    }

    pub async fn count_connections(&self, vhost: &Name) -> u64 {
        self.call_all::<u64>(|| Request::CountConnections(vhost.clone())).await.into_iter().sum()
    }

    async fn call_node<R: DeserializeOwned>(&self, node: NodeName, request: Request) -> Option<R> {
        let answer = if node == self.cluster.node() {
            self.answer(request).await
        } else {
            self.cluster.call(node, encode(&request)).await.ok()?
        };
        decode(&answer).ok()
    }

    async fn answer(&self, request: Request) -> Bytes {
        match request {
            Request::Reply(vhost, replies) => {
                let mut consumers = self.replies.lock();
                let reached =
                    replies.into_iter().map(|(address, message)| consumers.deliver(&vhost, address, message));
                encode(&reached.collect::<Vec<bool>>())
            }
            Request::CountConnections(vhost) => encode(&self.connections.lock().count(&vhost)),
            Request::ReportConnections => encode(&self.report_connections().await),
            Request::ReportNode => encode(&self.report_node()),
            Request::CloseConnection(id, reason) => {
                self.close_connection(id, reason);
                Bytes::new()
            }
        }
    }
}
