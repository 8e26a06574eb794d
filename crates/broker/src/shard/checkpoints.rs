//! When a shard takes a checkpoint. Waiting is what lets a message that is consumed in time be written only once,
//! to the log, and the wait is paid for in memory, which all shards of a node share.

use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use actix::{ActorFutureExt, AsyncContext, Context, WrapFuture};
use tokio::sync::oneshot;

use super::ShardActor;

const SHARD_BYTES: usize = 16 << 20;
const NODE_BYTES: usize = 40 << 20;
/// What a shard keeps in memory after a checkpoint, so that it does not read back what it has just written.
const CACHE_BYTES: usize = 4 << 20;
/// A quiet shard gives back its memory and its log, and a slow one keeps its restart short.
const QUIET: Duration = Duration::from_secs(2);
const LONGEST_GAP: Duration = Duration::from_secs(30);

pub(super) struct Checkpoints {
    /// This shard's share of the node's unsaved bytes.
    reported: usize,
    is_writing: bool,
    /// Held back while a checkpoint is due and the last is still being written, so that the log waits for the disk.
    applied: Option<oneshot::Sender<()>>,
    last_apply: Instant,
    last_checkpoint: Instant,
}

impl Default for Checkpoints {
    fn default() -> Self {
        let now = Instant::now();
        Self { reported: 0, is_writing: false, applied: None, last_apply: now, last_checkpoint: now }
    }
}

impl ShardActor {
    pub(super) fn after_apply(&mut self, done: oneshot::Sender<()>, context: &mut Context<Self>) {
        self.checkpoints.last_apply = Instant::now();
        self.checkpoints.applied = Some(done);
        self.checkpoint_if_due(context);
    }

    pub(super) fn checkpoint_if_due(&mut self, context: &mut Context<Self>) {
        let (own, all) = self.report_unsaved();
        let is_full = own >= SHARD_BYTES || (all >= NODE_BYTES && own * self.node.shards.len() >= all);
        let Checkpoints { last_apply, last_checkpoint, is_writing, .. } = self.checkpoints;
        if is_full && is_writing {
            return;
        }
        if let Some(done) = self.checkpoints.applied.take() {
            _ = done.send(());
        }
        let is_quiet = last_apply.elapsed() >= QUIET;
        if is_full || (own > 0 && !is_writing && (is_quiet || last_checkpoint.elapsed() >= LONGEST_GAP)) {
            let written = self.replica.checkpoint(self.shard.checkpoint(if is_quiet {
                CACHE_BYTES / 8
            } else {
                CACHE_BYTES
            }));
            self.report_unsaved();
            (self.checkpoints.is_writing, self.checkpoints.last_checkpoint) = (true, Instant::now());
            context.spawn(written.into_actor(self).map(|_, actor, context| {
                actor.checkpoints.is_writing = false;
                actor.checkpoint_if_due(context);
            }));
        }
    }

    /// Returns this shard's unsaved bytes, and the node's.
    fn report_unsaved(&mut self) -> (usize, usize) {
        let own = self.replica.log_bytes.max(self.shard.unsaved_bytes());
        let change = own.wrapping_sub(std::mem::replace(&mut self.checkpoints.reported, own));
        (own, self.node.unsaved_bytes.fetch_add(change, Ordering::Relaxed).wrapping_add(change))
    }
}
