//! Openraft's state machine. The real one lives at the other end of a feed.

use std::future::pending;
use std::io;
use std::sync::Arc;

use futures::{Stream, TryStreamExt};
use leveret_store::Checkpoints;
use openraft::EntryPayload;
use openraft::storage::{EntryResponder, RaftStateMachine};
use tokio::sync::{mpsc, oneshot, watch};

use super::log::RaftLog;
use super::snapshot::{LastCheckpoint, SnapshotData, last_position};
use super::{LogEntry, LogId, Meta, Snapshot, StoredMembership, Types, encode};
use crate::clock::Clock;
use crate::{Entry, Feed, Position};

/// The most that one [`Feed::Apply`] carries, unless it is a single entry.
const APPLY_BYTES: usize = 2 << 20;

pub(crate) struct Machine {
    log: RaftLog,
    checkpoints: Checkpoints,
    clock: Arc<Clock>,
    position: Position,
    feed: mpsc::Sender<Feed>,
    /// The index up to which the feed has been answered.
    pub applied: watch::Sender<u64>,
}

impl Machine {
    /// The feed starts with the last checkpoint. Nobody needs to read it before Raft has started.
    pub fn new(log: RaftLog, checkpoints: Checkpoints, clock: Arc<Clock>) -> (Self, mpsc::Receiver<Feed>) {
        let position = last_position(&checkpoints).unwrap_or_default();
        clock.observe_stamp(position.time_micros);
        let (feed, receiver) = mpsc::channel(1);
        let (done, loaded) = oneshot::channel();
        _ = feed.try_send(Feed::Load { state: checkpoints.state(), position: position.clone(), done });

        let applied = watch::Sender::new(0);
        let (reported, index) = (applied.clone(), position.index());
        tokio::spawn(async move {
            if loaded.await.is_ok() {
                reported.send_modify(|applied| *applied = index.max(*applied));
            }
        });
        (Self { log, checkpoints, clock, position, feed, applied }, receiver)
    }

    pub fn position(&self) -> &Position {
        &self.position
    }

    /// Moves past an entry, and returns its proposal if it has one.
    fn advance(&mut self, LogEntry { log_id, payload }: LogEntry) -> Option<Entry> {
        let position = &mut self.position;
        position.log_id = Some(log_id);
        match payload {
            EntryPayload::Blank => None,
            EntryPayload::Membership(membership) => {
                position.membership = Arc::new(StoredMembership::new(Some(log_id), membership));
                None
            }
            EntryPayload::Normal(stamped) => {
                // A new leader may stamp before it has applied its predecessor's last entries.
                position.time_micros = position.time_micros.max(stamped.time_micros);
                Some(Entry {
                    index: log_id.index,
                    time_micros: position.time_micros,
                    payload: stamped.payload,
                })
            }
        }
    }

    async fn feed(&self, item: impl FnOnce(Position, oneshot::Sender<()>) -> Feed) {
        self.clock.observe_stamp(self.position.time_micros);
        let (done, answered) = oneshot::channel();
        if self.feed.send(item(self.position.clone(), done)).await.is_err() || answered.await.is_err() {
            // The node is stopping. An error would stop Raft before it has handed over.
            pending::<()>().await;
        }
        self.applied.send_replace(self.position.index());
    }
}

impl RaftStateMachine<Types> for Machine {
    type SnapshotData = SnapshotData;
    type SnapshotBuilder = LastCheckpoint;

    async fn applied_state(&mut self) -> io::Result<(Option<LogId>, StoredMembership)> {
        Ok((self.position.log_id, (*self.position.membership).clone()))
    }

    async fn apply<S>(&mut self, entries: S) -> io::Result<()>
    where
        S: Stream<Item = io::Result<EntryResponder<Types>>> + Unpin + Send,
    {
        // The proposals in here are empty: see `RaftLog::entries_stream`.
        let (outline, responders): (Vec<LogEntry>, Vec<_>) = entries.try_collect().await?;
        let mut rest = &outline[..];
        while let (Some(first), Some(last)) = (rest.first(), rest.last()) {
            let batch = if rest.iter().any(|entry| matches!(entry.payload, EntryPayload::Normal(_))) {
                self.log.read(first.log_id.index..last.log_id.index + 1, APPLY_BYTES).await?
            } else {
                rest.to_vec()
            };
            if batch.is_empty() || !batch.iter().zip(rest).all(|(read, wanted)| read.log_id == wanted.log_id)
            {
                return Err(io::Error::other(format!("the log lacks entries from {} on", first.log_id)));
            }
            rest = &rest[batch.len()..];
            let entries = batch.into_iter().filter_map(|entry| self.advance(entry)).collect();
            self.feed(|position, done| Feed::Apply { entries, position, done }).await;
        }
        responders.into_iter().flatten().for_each(|responder| responder.send(()));
        Ok(())
    }

    async fn get_snapshot_builder(&mut self) -> LastCheckpoint {
        LastCheckpoint::of(&self.checkpoints)
    }

    async fn install_snapshot(&mut self, _: &Meta, snapshot: SnapshotData) -> io::Result<()> {
        let SnapshotData::Received { staged, position } = snapshot else {
            return Err(io::Error::other("only a snapshot that was received can be installed"));
        };
        let (done, durable) = oneshot::channel();
        self.checkpoints.install(staged, encode(&position), move || _ = done.send(()));
        durable.await.map_err(io::Error::other)?;
        self.position = position;
        let state = self.checkpoints.state();
        self.feed(|position, done| Feed::Load { state, position, done }).await;
        Ok(())
    }

    async fn get_current_snapshot(&mut self) -> io::Result<Option<Snapshot>> {
        let snapshot = LastCheckpoint::of(&self.checkpoints).into_snapshot();
        Ok(snapshot.meta.last_log_id.is_some().then_some(snapshot))
    }
}
