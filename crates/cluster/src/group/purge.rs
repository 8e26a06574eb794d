//! Purges the log behind a checkpoint. Every replica keeps what the others still need, since any of
//! them may lead next.

use std::time::Duration;

use openraft::LogIdOptionExt;
use tokio::time::timeout;

use super::Group;

/// Beyond either of these, a follower that is behind gets a snapshot instead.
const MAX_KEPT_BYTES: u64 = 512 << 20;
const MAX_ABSENCE: Duration = Duration::from_secs(300);

/// Waiting is brief as a rule, and entries should go before their memtable is flushed.
const FIRST_RETRY: Duration = Duration::from_millis(5);
const SLOWEST_RETRY: Duration = Duration::from_millis(500);

impl Group {
    pub(super) async fn purge_log(self) {
        let mut checkpointed = self.0.checkpointed.subscribe();
        let mut pause = FIRST_RETRY;
        loop {
            let checkpoint = *checkpointed.borrow_and_update();
            let changed = if self.purge_towards(checkpoint).await {
                checkpointed.changed().await.is_ok()
            } else {
                timeout(pause, checkpointed.changed()).await.is_ok()
            };
            pause = if changed { FIRST_RETRY } else { (pause * 3 / 2).min(SLOWEST_RETRY) };
        }
    }

    /// Takes the steps that are possible now, and returns whether the log is purged that far.
    async fn purge_towards(&self, checkpoint: u64) -> bool {
        let (durable, first) =
            self.metrics(|metrics| (metrics.snapshot.index(), metrics.purged.next_index()));
        let durable = durable.unwrap_or(0);
        if durable < checkpoint {
            _ = self.0.raft.trigger().snapshot().await;
        }
        let awaited = self.0.peers.iter().filter(|peer| peer.silence() < MAX_ABSENCE);
        let mut last = awaited.map(|peer| peer.applied(self.id().number())).fold(durable, u64::min);
        let kept = first.max(last)..durable;
        if !kept.is_empty() && self.0.log.disk_bytes(kept.clone()) > MAX_KEPT_BYTES {
            // The newer half may be what follows a snapshot that is on its way.
            last = kept.start.midpoint(kept.end);
        }
        if last >= first.max(1) {
            _ = self.0.raft.trigger().purge_log(last).await;
        }
        checkpoint < first.max(1)
    }
}
