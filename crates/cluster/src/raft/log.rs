//! A group's log, as openraft uses it.

use std::fmt::Debug;
use std::io;
use std::ops::{Bound, Range, RangeBounds};

use futures::{Stream, stream};
use leveret_store::Log;
use openraft::storage::{IOFlushed, RaftLogStorage};
use openraft::{EntryPayload, LogIdOptionExt, LogState, RaftLogReader};
use tokio::sync::oneshot;
use tokio::task::spawn_blocking;

use super::record::{from_record, to_record};
use super::{LeaderId, LogEntry, LogId, Membership, RaftId, Stamped, Types, Vote, decode_stored, encode};

/// The most that one replication request carries, unless it is a single entry.
const BATCH_BYTES: usize = 1 << 20;

#[derive(Clone)]
pub(crate) struct RaftLog(pub Log);

impl RaftLog {
    /// Reads the first entries of `range`. The disk is never read on the calling thread.
    pub async fn read(&self, range: Range<u64>, max_bytes: usize) -> io::Result<Vec<LogEntry>> {
        let records = match self.0.read_cached(range.clone(), max_bytes) {
            Some(records) => records,
            None => {
                let log = self.0.clone();
                spawn_blocking(move || log.read(range, max_bytes)).await?
            }
        };
        records.into_iter().map(|record| from_record(record).map_err(io::Error::other)).collect()
    }

    /// Gives an empty log the first entry that all founders have in common.
    pub async fn found(&mut self, membership: Membership) -> io::Result<()> {
        if self.get_log_state().await?.last_log_id.is_none() {
            let log_id = LogId::new(LeaderId { term: 0, node_id: RaftId::default() }, 0);
            let first = LogEntry { log_id, payload: EntryPayload::Membership(membership) };
            let (done, durable) = oneshot::channel();
            self.0.append(vec![to_record(first)], move || _ = done.send(()));
            durable.await.map_err(io::Error::other)?;
        }
        Ok(())
    }

    /// A checkpoint can reach the disk before the truncation that made way for its entries. After a
    /// crash between the two, the log ends in entries that never committed.
    pub async fn drop_entries_overtaken_by(&mut self, checkpoint: Option<LogId>) -> io::Result<()> {
        if let Some(checkpoint) = checkpoint
            && self.get_log_state().await?.last_log_id < Some(checkpoint)
        {
            self.0.truncate_from(checkpoint.index);
            self.purge(checkpoint).await?;
        }
        Ok(())
    }

    async fn read_all<T>(&self, mut range: Range<u64>, keep: fn(LogEntry) -> T) -> io::Result<Vec<T>> {
        let mut kept = Vec::new();
        while !range.is_empty() {
            let entries = self.read(range.clone(), 4 * BATCH_BYTES).await?;
            let Some(last) = entries.last() else { break };
            range.start = last.log_id.index + 1;
            kept.extend(entries.into_iter().map(keep));
        }
        Ok(kept)
    }
}

fn half_open(range: impl RangeBounds<u64>) -> Range<u64> {
    let start = match range.start_bound() {
        Bound::Included(start) => *start,
        Bound::Excluded(start) => start + 1,
        Bound::Unbounded => 0,
    };
    let end = match range.end_bound() {
        Bound::Included(end) => end.saturating_add(1),
        Bound::Excluded(end) => *end,
        Bound::Unbounded => u64::MAX,
    };
    start..end
}

fn without_proposal(mut entry: LogEntry) -> io::Result<LogEntry> {
    if let EntryPayload::Normal(stamped) = &mut entry.payload {
        *stamped = Stamped::default();
    }
    Ok(entry)
}

impl RaftLogReader<Types> for RaftLog {
    async fn try_get_log_entries<R>(&mut self, range: R) -> io::Result<Vec<LogEntry>>
    where
        R: RangeBounds<u64> + Clone + Debug + Send,
    {
        self.read_all(half_open(range), |entry| entry).await
    }

    async fn limited_get_log_entries(&mut self, start: u64, end: u64) -> io::Result<Vec<LogEntry>> {
        self.read(start..end, BATCH_BYTES).await
    }

    /// Openraft collects all of this before it applies any, however far behind the machine is. So
    /// proposals are left empty, and the machine reads them for itself, a few at a time.
    async fn entries_stream<R>(&mut self, range: R) -> impl Stream<Item = io::Result<LogEntry>> + Send
    where
        R: RangeBounds<u64> + Clone + Debug + Send,
    {
        let outline = self.read_all(half_open(range), without_proposal).await;
        stream::iter(outline.unwrap_or_else(|error| vec![Err(error)]))
    }

    async fn read_vote(&mut self) -> io::Result<Option<Vote>> {
        Ok(self.0.vote().map(|vote| decode_stored(&vote)))
    }
}

impl RaftLogStorage<Types> for RaftLog {
    type LogReader = Self;

    async fn get_log_state(&mut self) -> io::Result<LogState<Types>> {
        let last_purged_log_id = self.0.purged().map(|marker| decode_stored(&marker));
        let end = self.0.end();
        let last = self.read(end.saturating_sub(1)..end, 0).await?.pop();
        Ok(LogState { last_purged_log_id, last_log_id: last.map(|last| last.log_id).or(last_purged_log_id) })
    }

    async fn get_log_reader(&mut self) -> Self {
        self.clone()
    }

    async fn save_vote(&mut self, vote: &Vote) -> io::Result<()> {
        let (done, durable) = oneshot::channel();
        self.0.save_vote(encode(vote), move || _ = done.send(()));
        durable.await.map_err(io::Error::other)
    }

    async fn append<I>(&mut self, entries: I, flushed: IOFlushed<Types>) -> io::Result<()>
    where
        I: IntoIterator<Item = LogEntry> + Send,
    {
        self.0.append(entries.into_iter().map(to_record).collect(), move || flushed.io_completed(Ok(())));
        Ok(())
    }

    async fn truncate_after(&mut self, last: Option<LogId>) -> io::Result<()> {
        self.0.truncate_from(last.next_index());
        Ok(())
    }

    async fn purge(&mut self, last: LogId) -> io::Result<()> {
        self.0.purge(last.index, encode(&last));
        Ok(())
    }
}
