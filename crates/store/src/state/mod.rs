//! Checkpoints. A group's *head* names its current generation and the log position that it reflects.

mod generation;
mod keys;
mod transfer;
mod writer;

use std::mem;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;

use leveret_kv::Change;
use parking_lot::Mutex;
use rocksdb::{ReadOptions, Snapshot, WriteBatch};

pub use self::generation::State;
use self::keys::{Prefix, head_key};
pub use self::transfer::{Export, Pair, Staged};
use self::writer::StateWrite;
use crate::GroupKey;
use crate::database::Database;
use crate::error::OrStop;
use crate::worker::Worker;

pub(crate) struct StateDatabase(Arc<Worker<StateWrite>>);

impl StateDatabase {
    pub fn new(db: Database) -> Self {
        Self(Worker::spawn("state-writer", db))
    }

    pub fn open(&self, group: GroupKey) -> Checkpoints {
        let generation = |generation| Prefix { group, generation };
        let prefix = read_head(&self.0.db.snapshot(), group).map_or(generation(0), |(prefix, _)| prefix);
        self.discard_leftovers(generation(0).start(), prefix.start());
        self.discard_leftovers(prefix.end(), generation(u32::MAX).start());
        Checkpoints(Arc::new(Shared {
            group,
            writer: self.0.clone(),
            current: Mutex::new(State::new(self.0.clone(), prefix, true)),
            next_generation: AtomicU32::new(prefix.generation + 1),
        }))
    }

    pub fn close(&self) {
        self.0.close();
    }

    /// A crash leaves replaced and half-loaded generations behind, and their numbers are used again.
    fn discard_leftovers(&self, from: Vec<u8>, to: Vec<u8>) {
        let mut options = ReadOptions::default();
        options.set_iterate_range(from.clone()..to.clone());
        let mut keys = self.0.db.raw_iterator_opt(options);
        keys.seek_to_first();
        keys.status().or_stop("read its state");
        if keys.valid() {
            // Going through the writer gives the disk space back; waiting keeps it ahead of any load.
            let (done, discarded) = std::sync::mpsc::channel();
            self.0.submit(StateWrite::Discard(from..to));
            self.0.submit(StateWrite::Notify(Box::new(move || _ = done.send(()))));
            _ = discarded.recv();
        }
    }
}

/// One group's checkpoints.
#[derive(Clone)]
pub struct Checkpoints(Arc<Shared>);

struct Shared {
    group: GroupKey,
    writer: Arc<Worker<StateWrite>>,
    current: Mutex<State>,
    next_generation: AtomicU32,
}

impl Checkpoints {
    pub fn state(&self) -> State {
        self.0.current.lock().clone()
    }

    /// The position of the last checkpoint written. It is durable after the next [`Self::sync`].
    pub fn position(&self) -> Option<Vec<u8>> {
        read_head(&self.0.writer.db.snapshot(), self.0.group).map(|(_, position)| position)
    }

    /// Queues one atomic write. Reads through `state` wait for it from now on.
    ///
    /// If a snapshot has replaced `state`, the group's checkpoint stays as it is.
    pub fn write(
        &self,
        state: &State,
        position: Vec<u8>,
        changes: Vec<Change>,
        on_written: impl FnOnce() + Send + 'static,
    ) {
        let (write, on_written) = (state.queue_write(), Box::new(on_written));
        self.0.writer.submit(StateWrite::Checkpoint { write, position, changes, on_written });
    }

    /// Blocks until every checkpoint that has been written is durable.
    pub fn sync(&self) {
        sync(&self.0.writer.db);
    }

    /// Lends the last checkpoint to `read`, if there is one.
    pub fn export<T>(&self, read: impl FnOnce(Export) -> T) -> Option<T> {
        Export::with(&self.0.writer.db, self.0.group, read)
    }

    /// Begins an empty generation to load a snapshot into.
    pub fn stage(&self) -> Staged {
        let prefix = Prefix { group: self.0.group, generation: self.0.next_generation.fetch_add(1, SeqCst) };
        Staged(State::new(self.0.writer.clone(), prefix, false))
    }

    /// Makes a loaded snapshot the group's checkpoint, by one synced write.
    pub fn install(&self, staged: Staged, position: Vec<u8>, on_durable: impl FnOnce() + Send + 'static) {
        self.0.writer.submit(StateWrite::Install { checkpoints: self.clone(), state: staged.0, position });
        self.0.writer.submit(StateWrite::Notify(Box::new(on_durable)));
    }

    fn make_current(&self, state: State) {
        state.0.current.store(true, SeqCst);
        let replaced = mem::replace(&mut *self.0.current.lock(), state);
        replaced.0.current.store(false, SeqCst);
    }
}

fn read_head(snapshot: &Snapshot, group: GroupKey) -> Option<(Prefix, Vec<u8>)> {
    let head = snapshot.get(head_key(group)).or_stop("read its state")?;
    Some(Prefix::from_head(group, &head).or_stop("read its state"))
}

fn sync(db: &Database) {
    db.write_synced(WriteBatch::default(), "sync a checkpoint");
}
