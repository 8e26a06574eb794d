//! Looking through a queue without changing it, and sending its dead letters home.

use std::time::Duration;

use leveret_model::catalog::Access;
use leveret_model::error::{Error, ResourceKind};
use leveret_model::ids::QueueAddress;
use leveret_model::queue::{Browsed, Place, QueueCommand, Redrive, RedriveFilter, RedriveProgress};
use leveret_model::shard::{Outcome, Shard};

use super::{Session, clean};

/// The weight of messages that a shard reads for a page before it gets back to its work.
const SCAN_BYTES: usize = 1 << 20;
/// How often a page that a filter leaves short is read on for.
const SCANS_PER_PAGE: usize = 8;

/// A page may be short or empty and still have a next one, since the work for it is bounded.
#[derive(Debug)]
pub struct Page<T, Cursor> {
    pub items: Vec<T>,
    pub next: Option<Cursor>,
}

impl<T, Cursor> Page<T, Cursor> {
    /// Reads at least one of `all`, and keeps up to `limit`. `measure` gives an item's cursor and weight.
    pub(super) fn scan(
        all: impl Iterator<Item = T>,
        limit: usize,
        measure: impl Fn(&T) -> (Cursor, usize),
        keep: impl Fn(&T) -> bool,
    ) -> Self {
        let (mut items, mut bytes) = (Vec::new(), 0);
        for item in all {
            let (cursor, weight) = measure(&item);
            if items.len() >= limit || bytes >= SCAN_BYTES {
                return Self { items, next: Some(cursor) };
            }
            bytes += weight;
            items.extend(keep(&item).then_some(item));
        }
        Self { items, next: None }
    }

    /// Joins what `scan` finds from each cursor on, given the room that is left.
    pub(super) async fn fill(
        from: Cursor,
        limit: usize,
        weight: impl Fn(&T) -> usize,
        scan: impl AsyncFn(Cursor, usize) -> Result<Self, Error>,
    ) -> Result<Self, Error> {
        let mut page = Self { items: Vec::new(), next: Some(from) };
        for _ in 0..SCANS_PER_PAGE {
            let room = limit - page.items.len();
            let has_room =
                room > 0 && page.items.iter().map(&weight).sum::<usize>() < SCANS_PER_PAGE * SCAN_BYTES;
            let Some(from) = page.next.take_if(|_| has_room) else { break };
            let found = scan(from, room).await?;
            page.items.extend(found.items);
            page.next = found.next;
        }
        Ok(page)
    }
}

impl Session {
    /// The ready messages, in the order that they would be delivered.
    pub async fn browse(
        &self,
        name: &str,
        filter: RedriveFilter,
        from: Place,
        limit: usize,
    ) -> Result<Page<Browsed, Place>, Error> {
        let queue = self.find_queue(&clean(name), Some(Access::Read)).await?;
        self.shard(queue.shard).catch_up().await;
        let scan = async |from, room| {
            let filter = Some(filter.clone()).filter(|filter| *filter != RedriveFilter::default());
            let keep = move |found: &Browsed| {
                filter.as_ref().is_none_or(|filter| filter.matches(found.message.fate().as_ref()))
            };
            let measure = |found: &Browsed| (found.place, found.message.weight());
            self.shard(queue.shard)
                .read(move |shard| Page::scan(shard.browse(queue.id, from), room, measure, keep))
                .await
        };
        Page::fill(from, limit, |found| found.message.weight(), scan).await
    }

    /// Starts the job, and gives it `patience` to finish. It goes on regardless, whatever node fails.
    pub async fn redrive(
        &self,
        name: &str,
        request: Redrive,
        patience: Duration,
    ) -> Result<RedriveProgress, Error> {
        let name = clean(name);
        let queue = self.find_queue(&name, Some(Access::Read)).await?;
        // It puts messages in queues by name, as a publish to the default exchange does.
        self.look(|scope| scope.require(Access::Write, ResourceKind::Exchange, "")).await?;
        if let Some(target) = &request.target {
            self.find_queue(target, None).await?;
        }
        let begun = self.ask_queue(queue, &name, QueueCommand::Redrive(request.into())).await?;
        let Some(Outcome::Redriving(begun)) = begun else {
            return Err(Error::InUse(self.queue_named(&name)));
        };
        _ = tokio::time::timeout(patience, self.wait_for_redrive(queue)).await;
        Ok(self.shard(queue.shard).read(move |shard| progress(shard, queue)).await?.unwrap_or(begun))
    }

    /// The queue's latest redrive, if it has had one.
    pub async fn redrive_progress(&self, name: &str) -> Result<Option<RedriveProgress>, Error> {
        let queue = self.find_queue(&clean(name), Some(Access::Read)).await?;
        self.shard(queue.shard).catch_up().await;
        self.shard(queue.shard).read(move |shard| progress(shard, queue)).await
    }

    /// Until the messages have arrived, so that the caller's next look finds them.
    async fn wait_for_redrive(&self, queue: QueueAddress) -> Result<(), Error> {
        let shard = self.shard(queue.shard);
        let is_routed =
            move |shard: &Shard| progress(shard, queue).is_none_or(|job| job.done) && !shard.has_unrouted();
        shard.wait_until(self.run(), is_routed).await?;
        let next = shard.read(Shard::next_parcel).await?;
        shard.wait_until(self.run(), move |shard| shard.has_delivered(next)).await
    }
}

fn progress(shard: &Shard, queue: QueueAddress) -> Option<RedriveProgress> {
    shard.report(queue.id)?.redrive
}
