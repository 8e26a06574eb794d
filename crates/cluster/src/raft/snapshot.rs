//! To openraft, a group's last checkpoint is its snapshot.

use std::io;

use leveret_store::{Checkpoints, Staged};
use openraft::RaftSnapshotBuilder;
use tokio::task::spawn_blocking;

use super::{Snapshot, Types, decode_stored};
use crate::Position;

pub(crate) enum SnapshotData {
    /// Read only when it is sent.
    Local(Checkpoints),
    /// Already on disk, beside the state that it replaces.
    Received { staged: Staged, position: Position },
}

pub(crate) fn last_position(checkpoints: &Checkpoints) -> Option<Position> {
    checkpoints.position().map(|position| decode_stored(&position))
}

#[derive(Clone)]
pub(crate) struct LastCheckpoint {
    checkpoints: Checkpoints,
    position: Position,
}

impl LastCheckpoint {
    pub fn of(checkpoints: &Checkpoints) -> Self {
        Self { checkpoints: checkpoints.clone(), position: last_position(checkpoints).unwrap_or_default() }
    }

    pub fn into_snapshot(self) -> Snapshot {
        Snapshot { meta: self.position.meta(), snapshot: SnapshotData::Local(self.checkpoints) }
    }
}

impl RaftSnapshotBuilder<Types> for LastCheckpoint {
    type SnapshotData = SnapshotData;

    /// The log may be purged as soon as this returns, so this is where a checkpoint becomes durable.
    async fn build_snapshot(&mut self) -> io::Result<Snapshot> {
        let checkpoints = self.checkpoints.clone();
        spawn_blocking(move || checkpoints.sync()).await?;
        Ok(self.clone().into_snapshot())
    }
}
