//! Raft logs. A write is visible at once, and reaches the disk in order on the writer thread.

mod record;
mod tail;
mod writer;

use std::iter;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, AtomicUsize};

use parking_lot::Mutex;
use rocksdb::{DB, DBRawIterator, ReadOptions, WriteBatch};

use self::record::{IDENTITY_KEY, entry_bound, purged_key, take_bytes, vote_key};
pub use self::record::{Kind, Record};
use self::tail::{Found, Tail};
use self::writer::{Edit, LogWrite};
use crate::GroupKey;
use crate::database::Database;
use crate::error::OrStop;
use crate::worker::{Callback, Worker};

/// The tails of all logs share this much memory. Each may keep between the two sizes below.
const ALL_TAILS_BYTES: usize = 32 << 20;
const MIN_TAIL_BYTES: usize = 1 << 20;
const MAX_TAIL_BYTES: usize = 16 << 20;

pub(crate) struct LogDatabase {
    writer: Arc<Worker<LogWrite>>,
    all_tails_bytes: Arc<AtomicUsize>,
}

impl LogDatabase {
    pub fn new(db: Database) -> Self {
        Self { writer: Worker::spawn("log-writer", db), all_tails_bytes: Arc::default() }
    }

    pub fn identity(&self) -> Option<Vec<u8>> {
        self.writer.db.get(IDENTITY_KEY).or_stop("read its identity")
    }

    pub fn set_identity(&self, identity: &[u8]) {
        let mut batch = WriteBatch::default();
        batch.put(IDENTITY_KEY, identity);
        self.writer.db.write_synced(batch, "write its identity");
    }

    pub fn open(&self, group: GroupKey) -> Log {
        let db = &self.writer.db;
        let mut entries = entries(db, group, 0..u64::MAX);
        entries.seek_to_last();
        Log(Arc::new(Shared {
            group,
            tail: Mutex::new(Tail::after(current(&entries).map(|last| last.index))),
            vote: Mutex::new(db.get(vote_key(group)).or_stop("read its log")),
            purged: Mutex::new(db.get(purged_key(group)).or_stop("read its log")),
            written_appends: Arc::default(),
            appends_at_last_trim: AtomicU64::new(0),
            all_tails_bytes: self.all_tails_bytes.clone(),
            writer: self.writer.clone(),
        }))
    }

    pub fn close(&self) {
        self.writer.close();
    }
}

/// One group's log. One task writes to it, and any number read.
#[derive(Clone)]
pub struct Log(Arc<Shared>);

struct Shared {
    group: GroupKey,
    tail: Mutex<Tail>,
    vote: Mutex<Option<Vec<u8>>>,
    purged: Mutex<Option<Vec<u8>>>,
    written_appends: Arc<AtomicU64>,
    appends_at_last_trim: AtomicU64,
    all_tails_bytes: Arc<AtomicUsize>,
    writer: Arc<Worker<LogWrite>>,
}

impl Log {
    /// Appends consecutive records, in place of any that have their indexes or later ones.
    pub fn append(&self, records: Vec<Record>, on_durable: impl FnOnce() + Send + 'static) {
        if let Some(first) = records.first().filter(|first| first.index < self.end()) {
            self.truncate_from(first.index);
        }
        let written = self.0.written_appends.clone();
        let append = self.edit_tail(|tail| {
            let others = self.0.all_tails_bytes.load(Relaxed) - tail.bytes;
            let share = ALL_TAILS_BYTES.saturating_sub(others).clamp(MIN_TAIL_BYTES, MAX_TAIL_BYTES);
            tail.append(&records);
            tail.evict(share, written.load(Acquire));
            tail.appends
        });
        let on_durable = move || {
            written.store(append, Release);
            on_durable();
        };
        self.submit(Edit::Append(records), Some(Box::new(on_durable)));
    }

    /// Removes the entries from `index` on. It becomes durable with the next append or vote.
    pub fn truncate_from(&self, index: u64) {
        self.edit_tail(|tail| tail.truncate_from(index));
        self.submit(Edit::Truncate { from: index }, None);
    }

    /// Removes the entries up to and including `index`, and keeps `marker` in their place.
    pub fn purge(&self, index: u64, marker: Vec<u8>) {
        let entries = self.edit_tail(|tail| {
            let start = tail.start();
            tail.purge_before(index + 1);
            start..tail.start()
        });
        *self.0.purged.lock() = Some(marker.clone());
        self.submit(Edit::Purge { entries, marker }, None);
    }

    /// The marker of the last purge.
    pub fn purged(&self) -> Option<Vec<u8>> {
        self.0.purged.lock().clone()
    }

    pub fn save_vote(&self, vote: Vec<u8>, on_durable: impl FnOnce() + Send + 'static) {
        *self.0.vote.lock() = Some(vote.clone());
        self.submit(Edit::Vote(vote), Some(Box::new(on_durable)));
    }

    pub fn vote(&self) -> Option<Vec<u8>> {
        self.0.vote.lock().clone()
    }

    /// An index above every entry's, and the one after the last entry's if there is an entry.
    pub fn end(&self) -> u64 {
        self.0.tail.lock().end()
    }

    /// Like [`Self::read`], but gives up where that would go to the disk.
    pub fn read_cached(&self, range: Range<u64>, max_bytes: usize) -> Option<Vec<Record>> {
        match self.0.tail.lock().find(range, max_bytes) {
            Found::Memory(records) => Some(records),
            Found::Disk(_) => None,
        }
    }

    /// Reads the first entries of `range`: up to `max_bytes` of them, and at least one if it has one.
    pub fn read(&self, range: Range<u64>, max_bytes: usize) -> Vec<Record> {
        let found = self.0.tail.lock().find(range.clone(), max_bytes);
        let on_disk = match found {
            Found::Memory(records) => return records,
            Found::Disk(on_disk) => on_disk,
        };
        let mut entries = entries(&self.0.writer.db, self.0.group, on_disk.clone());
        entries.seek_to_first();
        let records = iter::from_fn(|| current(&entries).inspect(|_| entries.next()));
        let records = take_bytes(records, max_bytes);
        // What the range has on disk may have been purged before this process started.
        if records.is_empty() { self.read(on_disk.end..range.end, max_bytes) } else { records }
    }

    /// Roughly how much disk the entries of `range` take, not counting the memtable's.
    pub fn disk_bytes(&self, range: Range<u64>) -> u64 {
        let (from, to) = (entry_bound(self.0.group, range.start), entry_bound(self.0.group, range.end));
        self.0.writer.db.get_approximate_sizes(&[rocksdb::Range::new(&from, &to)]).iter().sum()
    }

    /// Gives back the memory of the entries that were already there at the previous call.
    pub fn trim(&self) {
        self.edit_tail(|tail| {
            let old = self.0.appends_at_last_trim.swap(tail.appends, Relaxed);
            tail.evict(0, old.min(self.0.written_appends.load(Acquire)));
        });
    }

    fn edit_tail<T>(&self, edit: impl FnOnce(&mut Tail) -> T) -> T {
        let mut tail = self.0.tail.lock();
        let before = tail.bytes;
        let result = edit(&mut tail);
        self.0.all_tails_bytes.fetch_add(tail.bytes.wrapping_sub(before), Relaxed);
        result
    }

    fn submit(&self, edit: Edit, on_durable: Option<Callback>) {
        self.0.writer.submit(LogWrite { group: self.0.group, edit, on_durable });
    }
}

fn entries(db: &DB, group: GroupKey, range: Range<u64>) -> DBRawIterator<'_> {
    let mut options = ReadOptions::default();
    options.set_iterate_range(entry_bound(group, range.start)..entry_bound(group, range.end));
    db.raw_iterator_opt(options)
}

fn current(entries: &DBRawIterator) -> Option<Record> {
    entries.status().or_stop("read its log");
    entries.item().map(|(key, value)| Record::decode(key, value).or_stop("read its log"))
}
