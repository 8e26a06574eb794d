//! Streams a checkpoint to a follower. Each end holds only a few chunks at a time.

use leveret_store::Export;
use tokio::sync::mpsc;
use tokio::task::spawn_blocking;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Status, Streaming};
use tracing::info;

use super::convert::{malformed, required, stopping};
use super::peer::Client;
use super::wire::snapshot_chunk::{Header, Pair, Pairs, Part};
use super::wire::{Empty, SnapshotChunk, Target};
use crate::Position;
use crate::node::Node;
use crate::raft::snapshot::SnapshotData;
use crate::raft::{Snapshot, Vote, decode_stored};

/// Returns the follower's vote.
pub(crate) async fn send(
    mut client: Client,
    target: Target,
    vote: Vote,
    snapshot: Snapshot,
) -> Result<Vote, Status> {
    let SnapshotData::Local(checkpoints) = snapshot.snapshot else {
        return Err(Status::internal("only a local checkpoint can be sent"));
    };
    let (chunks, outgoing) = mpsc::channel(1);
    let stream_out = move |export: Export| {
        // A checkpoint taken since Raft asked might be of a later term. Raft will ask again.
        if decode_stored::<Position>(&export.position).log_id != snapshot.meta.last_log_id {
            return;
        }
        let position = export.position.clone().into();
        let header = Part::Header(Header { target: Some(target), vote: Some(vote.into()), position });
        let pairs = export.map(|chunk| {
            Part::Pairs(Pairs { pairs: chunk.into_iter().map(|(key, value)| Pair { key, value }).collect() })
        });
        let mut parts = [header].into_iter().chain(pairs).chain([Part::End(Empty {})]);
        _ = parts.try_for_each(|part| chunks.blocking_send(SnapshotChunk { part: Some(part) }).ok());
    };
    spawn_blocking(move || checkpoints.export(stream_out));
    Ok(client.install_snapshot(ReceiverStream::new(outgoing)).await?.into_inner().into())
}

/// Loads and installs a snapshot, and returns this replica's vote.
pub(crate) async fn receive(node: &Node, mut chunks: Streaming<SnapshotChunk>) -> Result<Vote, Status> {
    let Part::Header(header) = next_part(&mut chunks).await? else { return Err(malformed()) };
    let group = node.target(header.target)?;
    let position: Position = postcard::from_bytes(&header.position).map_err(|_| malformed())?;
    let staged = group.checkpoints().stage();
    loop {
        let pairs: Vec<_> = match next_part(&mut chunks).await? {
            Part::Pairs(chunk) => chunk.pairs.into_iter().map(|pair| (pair.key, pair.value)).collect(),
            Part::End(_) => break,
            Part::Header(_) => return Err(malformed()),
        };
        let staged = staged.clone();
        spawn_blocking(move || staged.load(&pairs)).await.map_err(stopping)??;
    }
    info!(group = %group.id(), index = position.index(), "catching up from a snapshot");
    let snapshot = Snapshot { meta: position.meta(), snapshot: SnapshotData::Received { staged, position } };
    let installed = group.raft().install_full_snapshot(required(header.vote)?, snapshot).await;
    Ok(installed.map_err(stopping)?.vote)
}

async fn next_part(chunks: &mut Streaming<SnapshotChunk>) -> Result<Part, Status> {
    chunks.message().await?.and_then(|chunk| chunk.part).ok_or_else(malformed)
}
