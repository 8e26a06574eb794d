//! Carries this node's proposals to the leader.

use std::time::Duration;

use bytes::Bytes;
use openraft::Instant;
use openraft::async_runtime::WatchReceiver;
use tokio::sync::mpsc;
use tokio::time::sleep;
use tokio_stream::wrappers::ReceiverStream;
use tonic::Status;

use super::Group;
use crate::NodeName;
use crate::net::LARGE_MESSAGE_BYTES;
use crate::net::peer::{Client, Lane, Peer, Reach};
use crate::net::wire::Proposal;
use crate::raft::{LEASE, Metrics, Stamped};

/// Keeps a leader that breaks every stream from causing a storm of resends.
const PAUSE_AFTER_BREAK: Duration = Duration::from_millis(20);

/// A lease with less than this left might run out before Raft sees the proposal.
const LEASE_MARGIN: Duration = Duration::from_millis(200);

/// Whether a proposal has to wait, because this node is about to be able to take it.
///
/// Raft drops what a leader is given before a majority has acknowledged it, or after its lease has
/// run out. No change of leader would follow to have that resent.
fn is_too_early(metrics: &Metrics) -> bool {
    let acknowledged = metrics.last_quorum_acked.is_some_and(|at| at.elapsed() < LEASE - LEASE_MARGIN);
    let alone = || metrics.membership_config.nodes().count() == 1;
    metrics.vote.leader_id.node_id == metrics.id && !(metrics.state.is_leader() && (acknowledged || alone()))
}

impl Group {
    /// Stamps and appends a proposal, or drops it if another node leads.
    pub(crate) async fn append(&self, payload: Bytes) {
        let mut metrics = self.0.raft.metrics();
        while is_too_early(&metrics.borrow_and_update()) {
            if metrics.changed().await.is_err() {
                return;
            }
        }
        let time_micros = self.0.clock.stamp_micros().await;
        _ = self.0.raft.client_write_ff(Stamped { time_micros, payload }, None).await;
    }

    pub(super) async fn forward_proposals(self, mut queue: mpsc::Receiver<Bytes>) {
        let mut leadership = self.leadership();
        loop {
            let leader = leadership.borrow_and_update().leader;
            tokio::select! {
                // What was resent for a new leader must not go to the old one.
                biased;
                _ = leadership.changed() => {}
                () = self.forward_to(leader, &mut queue) => {
                    // These would arrive after a gap. The notification has them resent in order.
                    while queue.try_recv().is_ok() {}
                    self.0.leadership.send_modify(|_| ());
                }
            }
        }
    }

    /// Returns when proposals may have been lost, and the way to the leader is open again.
    async fn forward_to(&self, leader: Option<NodeName>, queue: &mut mpsc::Receiver<Bytes>) {
        let Some(peer) = leader.and_then(|leader| self.0.peers.get(leader)) else {
            while let Some(payload) = queue.recv().await {
                if leader.is_some() {
                    self.append(payload).await;
                }
            }
            return;
        };
        let mut client = self.connect(peer).await;
        while self.stream_proposals(&mut client, queue).await.is_ok() {}
        sleep(PAUSE_AFTER_BREAK).await;
        self.connect(peer).await;
    }

    async fn connect(&self, peer: &Peer) -> Client {
        _ = peer.reach.subscribe().wait_for(|reach| matches!(reach, Reach::Connected(_))).await;
        peer.unchecked_client(Lane::Log { thread: self.0.thread })
    }

    /// Succeeds once the leader has taken everything up to and including a large proposal.
    async fn stream_proposals(
        &self,
        client: &mut Client,
        queue: &mut mpsc::Receiver<Bytes>,
    ) -> Result<(), Status> {
        let (stream, outgoing) = mpsc::channel(16);
        let group = self.id().number();
        let fill = async move {
            while let Some(payload) = queue.recv().await {
                let large = payload.len() >= LARGE_MESSAGE_BYTES;
                stream
                    .send(Proposal { group, payload })
                    .await
                    .map_err(|_| Status::aborted("stream closed"))?;
                if large {
                    break;
                }
            }
            Ok(())
        };
        tokio::try_join!(fill, client.propose(ReceiverStream::new(outgoing))).map(drop)
    }
}
