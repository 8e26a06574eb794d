use std::cell::Cell;

use bytes::Bytes;

use super::key::{Key, Space};
use leveret_kv::{Change, Storage};

/// One read from storage ends at whichever of these comes first.
const READ_AHEAD_ENTRIES: usize = 256;
const READ_AHEAD_BYTES: usize = 512 << 10;

/// A shard's last checkpoint, and what has piled up for the next one.
pub(crate) struct Disk {
    storage: Box<dyn Storage>,
    deletes: Vec<Change>,
    growth: Cell<usize>,
}

impl Disk {
    pub fn new(storage: Box<dyn Storage>) -> Self {
        Self { storage, deletes: Vec::new(), growth: Cell::new(0) }
    }

    /// The memory that may have been taken since the last checkpoint, which will give it back.
    pub fn growth(&self) -> usize {
        self.growth.get()
    }

    #[inline]
    pub fn grow(&self, bytes: usize) {
        self.growth.set(self.growth.get() + bytes);
    }

    #[inline]
    pub fn shrink(&self, bytes: usize) {
        self.growth.set(self.growth.get().saturating_sub(bytes));
    }

    pub fn get(&self, space: Space, key: impl Key) -> Option<Bytes> {
        self.storage.get(&space.key(key))
    }

    /// Some entries from `from` on, and the key at which the next read starts, unless these were the last.
    pub fn read<K: Key>(&self, space: Space, from: K) -> (Vec<(K, Bytes)>, Option<K>) {
        let (mut entries, mut bytes, mut next) = (Vec::new(), 0, None);
        self.storage.scan(&space.key(from), &space.end(), &mut |key, value| {
            let key = K::take(&mut &key[Space::PREFIX_BYTES..]);
            if entries.len() == READ_AHEAD_ENTRIES || bytes >= READ_AHEAD_BYTES {
                next = Some(key);
                return false;
            }
            bytes += value.len();
            entries.push((key, Bytes::copy_from_slice(value)));
            true
        });
        (entries, next)
    }

    pub fn entries<K: Key>(&self, space: Space, from: Option<K>) -> impl Iterator<Item = (K, Bytes)> {
        let mut next = from;
        let batches = std::iter::from_fn(move || {
            let entries;
            (entries, next) = self.read(space, next?);
            Some(entries)
        });
        batches.flatten()
    }

    pub fn delete(&mut self, space: Space, key: impl Key) {
        self.deletes.push(Change::Delete { key: space.key(key) });
    }

    pub fn delete_all(&mut self, space: Space) {
        self.deletes.push(Change::DeleteRange { from: space.start(), to: space.end() });
    }

    pub fn begin_checkpoint(&mut self) -> Checkpoint {
        self.growth.set(0);
        Checkpoint { changes: std::mem::take(&mut self.deletes), allowance: 0 }
    }
}

pub(crate) struct Checkpoint {
    pub changes: Vec<Change>,
    /// The bytes that collections may still keep cached, so that what is needed next is not read back.
    pub allowance: usize,
}

impl Checkpoint {
    pub fn put(&mut self, space: Space, key: impl Key, value: Bytes) {
        self.changes.push(Change::Put { key: space.key(key), value });
    }

    pub fn delete(&mut self, space: Space, key: impl Key) {
        self.changes.push(Change::Delete { key: space.key(key) });
    }

    pub fn may_keep(&mut self, bytes: usize) -> bool {
        self.allowance.checked_sub(bytes).inspect(|left| self.allowance = *left).is_some()
    }
}
