//! When a follower is sent its next request.
//!
//! Most of what a small commit costs is messages and syncs, whatever they carry. A follower whose clients wait on the
//! group gets everything at once. Any other can hear of a commit with the next entry, and if the majority does not
//! need it, can take its entries a pause's worth at a time. It stands in for a slow one at most that much later.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::{self, BoxStream};
use prost::Message;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, watch};
use tokio::time::timeout;

use super::LARGE_MESSAGE_BYTES;
use super::peer::Peers;
use super::wire::AppendRequest;

/// What a follower may have been sent and not yet synced. It bounds that follower's memory.
const UNACKNOWLEDGED_BYTES: usize = 4 << 20;
const PAUSE: Duration = Duration::from_millis(2);
/// A request of this size is worth its cost, and more may be waiting behind it.
const FULL_REQUEST_BYTES: usize = 256 << 10;

pub(super) type Requests = BoxStream<'static, AppendRequest>;

/// The leader's side of a stream's replies.
pub(super) struct Feedback {
    /// These own the window, so dropping them also ends a request's wait for room.
    unacknowledged: mpsc::UnboundedReceiver<OwnedSemaphorePermit>,
    is_patient: watch::Sender<bool>,
}

impl Feedback {
    pub fn note_reply(&mut self, is_patient: bool) {
        drop(self.unacknowledged.try_recv());
        self.is_patient.send_if_modified(|known| std::mem::replace(known, is_patient) != is_patient);
    }
}

struct Pacer {
    requests: Requests,
    window: Arc<Semaphore>,
    sent: mpsc::UnboundedSender<OwnedSemaphorePermit>,
    is_patient: watch::Receiver<bool>,
    peers: Arc<Peers>,
    /// How many of the group's followers are pausing.
    resting: Arc<AtomicUsize>,
    last_bytes: usize,
}

/// The stream ends after a large request. Openraft then opens a new one.
pub(super) fn paced(
    requests: Requests,
    peers: Arc<Peers>,
    resting: Arc<AtomicUsize>,
) -> (Requests, Feedback) {
    let (sent, unacknowledged) = mpsc::unbounded_channel();
    let (patience, is_patient) = watch::channel(false);
    let window = Arc::new(Semaphore::new(UNACKNOWLEDGED_BYTES));
    // A wait for a later request may be what meets the end.
    let requests = requests.fuse().boxed();
    let pacer = Pacer { requests, window, sent, is_patient, peers, resting, last_bytes: 0 };
    let paced = stream::unfold(pacer, |mut pacer| async { Some((pacer.next().await?, pacer)) });
    (paced.boxed(), Feedback { unacknowledged, is_patient: patience })
}

impl Pacer {
    async fn next(&mut self) -> Option<AppendRequest> {
        if self.last_bytes >= LARGE_MESSAGE_BYTES {
            return None;
        }
        if self.last_bytes < FULL_REQUEST_BYTES && *self.is_patient.borrow() {
            self.rest().await;
        }
        let mut request = self.requests.next().await?;
        if request.entries.is_empty() && *self.is_patient.borrow() {
            // A later request says all that this one does.
            tokio::select! {
                Some(later) = self.requests.next() => request = later,
                () = pause(&mut self.is_patient) => {}
            }
        }
        self.last_bytes = request.encoded_len();
        if !request.entries.is_empty() {
            let room = self
                .window
                .clone()
                .acquire_many_owned(self.last_bytes.min(UNACKNOWLEDGED_BYTES) as u32)
                .await;
            self.sent.send(room.ok()?).ok()?;
        }
        Some(request)
    }

    async fn rest(&mut self) {
        let awake = self.peers.iter().filter(|peer| peer.is_responsive()).count();
        let rest = Rest::begin(&self.resting);
        if awake >= rest.followers + self.peers.members.len() / 2 {
            pause(&mut self.is_patient).await;
        }
    }
}

async fn pause(is_patient: &mut watch::Receiver<bool>) {
    _ = timeout(PAUSE, is_patient.wait_for(|is_patient| !is_patient)).await;
}

struct Rest<'a> {
    resting: &'a AtomicUsize,
    /// How many are resting, this one included.
    followers: usize,
}

impl<'a> Rest<'a> {
    fn begin(resting: &'a AtomicUsize) -> Self {
        Self { resting, followers: resting.fetch_add(1, Relaxed) + 1 }
    }
}

impl Drop for Rest<'_> {
    fn drop(&mut self) {
        self.resting.fetch_sub(1, Relaxed);
    }
}
