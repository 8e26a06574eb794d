//! Carries this node's proposals to the leader.

use std::time::Duration;

use bytes::Bytes;
use tokio::sync::mpsc;
use tokio::time::sleep;
use tokio_stream::wrappers::ReceiverStream;
use tonic::Status;

use super::Group;
use crate::NodeName;
use crate::net::LARGE_MESSAGE_BYTES;
use crate::net::peer::{Client, Lane, Peer, Reach};
use crate::net::wire::Proposal;

/// Keeps a leader that breaks every stream from causing a storm of resends.
const PAUSE_AFTER_BREAK: Duration = Duration::from_millis(20);

impl Group {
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
