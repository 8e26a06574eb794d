//! Keeps in touch with one peer: checks who it is, pings it, and notices when it goes.

use std::convert::Infallible;
use std::error::Error;
use std::io;
use std::iter::successors;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Code, Status};
use tracing::{info, warn};

use super::pass::Secret;
use super::peer::{Client, Lane, Peer, Peers, Reach};
use super::wire::{Empty, HelloRequest, Introduction};
use crate::NodeName;
use crate::clock::{Clock, Reading};

const PING_INTERVAL: Duration = Duration::from_millis(100);
const HELLO_TIMEOUT: Duration = Duration::from_secs(2);

/// A dying process may close its connections a moment before its port, so retries start at once.
const FIRST_RETRY: Duration = Duration::from_millis(1);
const SLOWEST_RETRY: Duration = Duration::from_millis(200);

/// Asks a node who it is, and checks that it knows the secret.
pub(crate) async fn hello(client: &mut Client, secret: &Secret) -> Result<Introduction, Status> {
    let challenge = Bytes::copy_from_slice(&rand::random::<[u8; 16]>());
    let reply = timeout(HELLO_TIMEOUT, client.hello(HelloRequest { challenge: challenge.clone() })).await;
    let reply = reply.map_err(|_| Status::deadline_exceeded("no answer"))??.into_inner();
    secret.check_answer(&challenge, reply).map_err(|refusal| Status::permission_denied(refusal.to_string()))
}

/// Logs a peer's refusals, each cause once in a row.
#[derive(Default)]
pub(crate) struct RefusalLog(Option<String>);

impl RefusalLog {
    pub fn note(&mut self, node: NodeName, status: &Status) {
        if status.code() == Code::PermissionDenied && self.0.as_deref() != Some(status.message()) {
            warn!(node, cause = ?status.message(), "a peer refuses this node");
            self.0 = Some(status.message().into());
        }
    }
}

pub(crate) struct Link {
    pub peer: Arc<Peer>,
    pub peers: Arc<Peers>,
    pub secret: Secret,
    pub clock: Arc<Clock>,
}

impl Link {
    pub async fn keep(self) {
        let node = self.peer.node;
        let mut refusals = RefusalLog::default();
        let mut pause = FIRST_RETRY;
        let mut lost = false;
        loop {
            let Err(status) = self.ping_until_failure(lost).await;
            if self.peer.id().is_some() {
                warn!(node, "lost contact with a peer");
                (lost, pause, refusals) = (true, FIRST_RETRY, RefusalLog::default());
            }
            refusals.note(node, &status);
            self.peers
                .set_reach(&self.peer, if is_refused(&status) { Reach::Refused } else { Reach::Unknown });
            _ = timeout(pause, self.peer.retry.notified()).await;
            pause = (pause * 2).min(SLOWEST_RETRY);
        }
    }

    async fn ping_until_failure(&self, lost: bool) -> Result<Infallible, Status> {
        let ended = || Status::unavailable("the peer ended the pings");
        let mut client = self.peer.unchecked_client(Lane::Control);
        let id = hello(&mut client, &self.secret).await?.id.unwrap_or_default().into();
        let (pings, outgoing) = mpsc::channel(1);
        let mut pongs = client.ping(ReceiverStream::new(outgoing)).await?.into_inner();
        if lost {
            info!(node = self.peer.node, "a peer is back");
        }
        loop {
            let asked_micros = self.clock.monotonic_micros();
            pings.send(Empty {}).await.map_err(|_| ended())?;
            let pong = pongs.message().await?.ok_or_else(ended)?;
            let (answered_micros, wall_micros) = (self.clock.monotonic_micros(), pong.wall_micros as i64);
            self.clock.observe_peer(self.peer.node, Reading { asked_micros, answered_micros, wall_micros });
            self.peer.answered_ping(pong.applied);
            self.peers.set_reach(&self.peer, Reach::Connected(id));
            tokio::select! {
                () = sleep(PING_INTERVAL) => {}
                unasked = pongs.message() => return Err(unasked.err().unwrap_or_else(ended)),
            }
        }
    }
}

fn is_refused(status: &Status) -> bool {
    successors(status.source(), |&error| error.source())
        .filter_map(|error| error.downcast_ref::<io::Error>())
        .any(|error| error.kind() == io::ErrorKind::ConnectionRefused)
}
