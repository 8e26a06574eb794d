//! One copy of a group's keys. A snapshot is loaded into a new generation, beside the current one.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use bytes::Bytes;
use leveret_kv::Storage;
use parking_lot::{Condvar, Mutex};
use rocksdb::{DB, ReadOptions};

use super::keys::Prefix;
use super::writer::StateWrite;
use crate::error::OrStop;
use crate::worker::Worker;

/// A group's keys as of its last checkpoint. It stays readable after a snapshot has replaced it.
#[derive(Clone)]
pub struct State(pub(super) Arc<Generation>);

pub(super) struct Generation {
    pub prefix: Prefix,
    pub writer: Arc<Worker<StateWrite>>,
    /// A generation that is not current is deleted along with its last handle.
    pub current: AtomicBool,
    queued_writes: Mutex<usize>,
    written: Condvar,
}

/// Holds back reads of a generation until it is dropped.
pub(super) struct QueuedWrite(pub State);

impl State {
    pub(super) fn new(writer: Arc<Worker<StateWrite>>, prefix: Prefix, current: bool) -> Self {
        let (queued_writes, written) = Default::default();
        Self(Arc::new(Generation { prefix, writer, current: current.into(), queued_writes, written }))
    }

    pub(super) fn queue_write(&self) -> QueuedWrite {
        *self.0.queued_writes.lock() += 1;
        QueuedWrite(self.clone())
    }

    fn settled_db(&self) -> &DB {
        self.0.written.wait_while(&mut self.0.queued_writes.lock(), |queued| *queued > 0);
        &self.0.writer.db
    }
}

impl Storage for State {
    fn get(&self, key: &[u8]) -> Option<Bytes> {
        let value = self.settled_db().get_pinned(self.0.prefix.key(key)).or_stop("read its state");
        value.map(|value| Bytes::copy_from_slice(&value))
    }

    fn scan(&self, from: &[u8], to: &[u8], visit: &mut dyn FnMut(&[u8], &[u8]) -> bool) {
        if from >= to {
            return;
        }
        let mut options = ReadOptions::default();
        options.set_iterate_range(self.0.prefix.key(from)..self.0.prefix.key(to));
        let mut pairs = self.settled_db().raw_iterator_opt(options);
        pairs.seek_to_first();
        while let Some((key, value)) = pairs.item()
            && visit(&key[Prefix::BYTES..], value)
        {
            pairs.next();
        }
        pairs.status().or_stop("read its state");
    }
}

impl Drop for QueuedWrite {
    fn drop(&mut self) {
        let State(generation) = &self.0;
        *generation.queued_writes.lock() -= 1;
        generation.written.notify_all();
    }
}

impl Drop for Generation {
    fn drop(&mut self) {
        if !self.current.load(SeqCst) {
            self.writer.submit(StateWrite::Discard(self.prefix.start()..self.prefix.end()));
        }
    }
}
