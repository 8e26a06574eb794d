//! The thread that writes to a database.

use std::mem;
use std::ops::Range;
use std::sync::Arc;
use std::thread::{self, JoinHandle, Scope, ScopedJoinHandle};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use rocksdb::FlushOptions;

use crate::database::Database;
use crate::error::OrStop;

/// Deletions free no disk space while they sit in a memtable, but a flush disturbs the syncs around it. So they are
/// flushed once writes have paused for this long.
const DELETIONS_SETTLE: Duration = Duration::from_secs(3);

/// The longest that a steady trickle of writes puts that flush off.
const DELETIONS_LINGER: Duration = Duration::from_secs(60);

/// Each rewrites a file at least, so more ranges than this are compacted as one.
const SEPARATE_COMPACTIONS: usize = 8;

pub(crate) type Callback = Box<dyn FnOnce() + Send>;

pub(crate) trait Job: Send + Sized + 'static {
    fn deletes(&self) -> bool;

    /// Key ranges that it deletes, and whose space only a compaction that is asked for gives back.
    fn ranges_to_compact(&self) -> Vec<Range<Vec<u8>>> {
        Vec::new()
    }

    /// Runs, in order, the jobs that arrived while the previous ones ran.
    fn run_all(db: &Database, jobs: Vec<Self>);
}

/// Callers bound the queue: each waits for its earlier jobs before it has sent many more.
pub(crate) struct Worker<J> {
    pub db: Database,
    inbox: Mutex<Inbox<J>>,
    arrived: Condvar,
    thread: Mutex<Option<JoinHandle<()>>>,
}

struct Inbox<J> {
    jobs: Vec<J>,
    closed: bool,
}

impl<J: Job> Worker<J> {
    pub fn spawn(name: &str, db: Database) -> Arc<Self> {
        let inbox = Mutex::new(Inbox { jobs: Vec::new(), closed: false });
        let worker = Arc::new(Self { db, inbox, arrived: Condvar::new(), thread: Mutex::new(None) });
        let running = worker.clone();
        let thread = thread::Builder::new().name(name.into()).spawn(move || running.run());
        *worker.thread.lock() = Some(thread.or_stop("start a thread"));
        worker
    }

    /// Queues a job, or drops it if the store is closed.
    pub fn submit(&self, job: J) {
        let mut inbox = self.inbox.lock();
        if inbox.closed {
            // Dropping a job may submit another.
            drop(inbox);
            return;
        }
        inbox.jobs.push(job);
        drop(inbox);
        self.arrived.notify_one();
    }

    pub fn close(&self) {
        self.inbox.lock().closed = true;
        self.arrived.notify_one();
        if let Some(thread) = self.thread.lock().take() {
            thread.join().map_err(|_| "it panicked").or_stop("finish a writer thread");
        }
    }

    fn run(&self) {
        thread::scope(|scope| {
            self.run_jobs(scope);
            // A compaction that is still running when the process exits would crash it.
            self.db.cancel_all_background_work(true);
        });
    }

    fn run_jobs<'a>(&'a self, scope: &'a Scope<'a, '_>) {
        let mut first_deletion = None;
        let mut flush_at = None;
        let mut ranges = Vec::new();
        let mut compaction: Option<ScopedJoinHandle<()>> = None;
        while let Some(jobs) = self.next_jobs(flush_at) {
            let now = Instant::now();
            if jobs.iter().any(J::deletes) {
                first_deletion.get_or_insert(now);
                ranges.extend(jobs.iter().flat_map(J::ranges_to_compact));
            }
            if let Some(first) = first_deletion.filter(|_| !jobs.is_empty()) {
                flush_at = Some((now + DELETIONS_SETTLE).min(first + DELETIONS_LINGER));
            }
            J::run_all(&self.db, jobs);
            if flush_at.is_some_and(|due| due <= now) {
                let is_free =
                    compaction.as_ref().is_none_or(ScopedJoinHandle::is_finished) && self.try_start_flush();
                (first_deletion, flush_at) = (None, (!is_free).then_some(now + DELETIONS_SETTLE));
                if is_free && !ranges.is_empty() {
                    let ranges = mem::take(&mut ranges);
                    compaction = Some(scope.spawn(|| self.compact(ranges)));
                }
            }
        }
    }

    fn compact(&self, ranges: Vec<Range<Vec<u8>>>) {
        if ranges.len() <= SEPARATE_COMPACTIONS {
            ranges.iter().for_each(|range| self.db.compact_range(Some(&range.start), Some(&range.end)));
        } else {
            let (starts, ends) =
                (ranges.iter().map(|range| &range.start), ranges.iter().map(|range| &range.end));
            self.db.compact_range(starts.min(), ends.max());
        }
    }

    /// Waits for jobs until `deadline`. `None` means that the store is closed and all work is done.
    fn next_jobs(&self, deadline: Option<Instant>) -> Option<Vec<J>> {
        let idle = |inbox: &mut Inbox<J>| inbox.jobs.is_empty() && !inbox.closed;
        let mut inbox = self.inbox.lock();
        match deadline {
            Some(deadline) => _ = self.arrived.wait_while_until(&mut inbox, idle, deadline),
            None => self.arrived.wait_while(&mut inbox, idle),
        }
        (!inbox.closed || !inbox.jobs.is_empty()).then(|| mem::take(&mut inbox.jobs))
    }

    /// A flush that is asked for during another one would hold up this thread.
    fn try_start_flush(&self) -> bool {
        let unflushed = self.db.property_int_value("rocksdb.num-immutable-mem-table");
        let idle = unflushed.or_stop("read a database property") == Some(0);
        if idle {
            let mut options = FlushOptions::default();
            options.set_wait(false);
            self.db.flush_opt(&options).or_stop("flush a memtable");
        }
        idle
    }
}
