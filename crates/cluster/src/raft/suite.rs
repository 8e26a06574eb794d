//! Openraft's own conformance tests, run on our log and machine.

use std::io;
use std::sync::Arc;

use futures::Stream;
use leveret_store::{Checkpoints, Store};
use openraft::StorageError;
use openraft::storage::{EntryResponder, RaftLogStorage, RaftLogStorageExt, RaftStateMachine};
use openraft::testing::log::{StoreBuilder, Suite};
use openraft::{EntryPayload, StorageHelper};
use tempfile::TempDir;
use tokio::sync::mpsc;

use super::log::RaftLog;
use super::machine::Machine;
use super::snapshot::{LastCheckpoint, SnapshotData};
use super::{
    LeaderId, LogEntry, LogId, Meta, RaftId, Snapshot, StoredMembership, Types, decode_stored, encode,
};
use crate::Feed;
use crate::clock::Clock;

impl From<u64> for RaftId {
    fn from(node: u64) -> Self {
        Self { node, directory: 0 }
    }
}

/// The suite hands one machine's snapshot straight to another, so this stands in for the network.
struct Receiving(Machine, Checkpoints);

impl RaftStateMachine<Types> for Receiving {
    type SnapshotData = SnapshotData;
    type SnapshotBuilder = LastCheckpoint;

    async fn install_snapshot(&mut self, meta: &Meta, snapshot: SnapshotData) -> io::Result<()> {
        let SnapshotData::Local(sender) = snapshot else { panic!("the suite has only local snapshots") };
        let staged = self.1.stage();
        let position = sender.export(|mut export| {
            export.by_ref().for_each(|chunk| staged.load(&chunk).unwrap());
            decode_stored(&export.position)
        });
        self.0.install_snapshot(meta, SnapshotData::Received { staged, position: position.unwrap() }).await
    }

    async fn applied_state(&mut self) -> io::Result<(Option<LogId>, StoredMembership)> {
        self.0.applied_state().await
    }

    async fn apply<S>(&mut self, entries: S) -> io::Result<()>
    where
        S: Stream<Item = io::Result<EntryResponder<Types>>> + Unpin + Send,
    {
        self.0.apply(entries).await
    }

    async fn get_snapshot_builder(&mut self) -> LastCheckpoint {
        self.0.get_snapshot_builder().await
    }

    async fn get_current_snapshot(&mut self) -> io::Result<Option<Snapshot>> {
        self.0.get_current_snapshot().await
    }
}

/// The suite expects a snapshot to cover all that was applied.
async fn checkpoint_always(mut feed: mpsc::Receiver<Feed>, checkpoints: Checkpoints) {
    while let Some(item) = feed.recv().await {
        match item {
            Feed::Load { done, .. } => _ = done.send(()),
            Feed::Apply { position, done, .. } => {
                checkpoints
                    .write(&checkpoints.state(), encode(&position), Vec::new(), move || _ = done.send(()));
            }
        }
    }
}

struct OnDisk;

impl StoreBuilder<Types, RaftLog, Receiving, (Store, TempDir)> for OnDisk {
    async fn build(&self) -> Result<((Store, TempDir), RaftLog, Receiving), StorageError<Types>> {
        let directory = TempDir::new().unwrap();
        let store = Store::open(directory.path()).unwrap();
        let (log, checkpoints) = (RaftLog(store.log(1)), store.checkpoints(1));
        let (machine, feed) = Machine::new(log.clone(), checkpoints.clone(), Arc::new(Clock::new(1)));
        tokio::spawn(checkpoint_always(feed, checkpoints.clone()));
        Ok(((store, directory), log, Receiving(machine, checkpoints)))
    }
}

#[tokio::test]
async fn the_store_passes_openrafts_storage_suite() {
    Suite::test_all(OnDisk).await.unwrap();
}

#[tokio::test]
async fn a_node_starts_when_its_checkpoint_outran_the_truncation_of_its_log() {
    let blank = |term, index| LogEntry {
        log_id: LogId::new(LeaderId { term, node_id: 1.into() }, index),
        payload: EntryPayload::Blank,
    };
    let (_store, mut log, mut machine) = OnDisk.build().await.unwrap();
    log.blocking_append((0..5).map(|index| blank(1, index))).await.unwrap();
    let checkpoint = blank(2, 3);
    machine.apply(futures::stream::iter([Ok((checkpoint.clone(), None))])).await.unwrap();

    log.drop_entries_overtaken_by(Some(checkpoint.log_id)).await.unwrap();

    assert_eq!(log.get_log_state().await.unwrap().last_log_id, Some(checkpoint.log_id));
    StorageHelper::new(&mut log, &mut machine).with_id(1.into()).get_initial_state().await.unwrap();
}
