//! An ordered map with one storage key for each entry: cheap at the front, and open to change anywhere.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::key::{Key, Space};
use super::{Checkpoint, Disk};
use crate::codec::{decode_stored, encode};

/// What a cached entry costs beyond its encoding.
const ENTRY_OVERHEAD: usize = 128;

#[derive(Serialize, Deserialize)]
#[serde(bound = "")]
pub(crate) struct Table<K, V> {
    space: Space,
    len: u64,
    #[serde(skip)]
    cache: Option<Box<Cache<K, V>>>,
}

struct Cache<K, V> {
    entries: BTreeMap<K, Slot<V>>,
    /// Stored keys that are gone.
    removed: BTreeSet<K>,
    /// Every stored entry below this key is in `entries` or `removed`. `None`: all of them are.
    unread: Option<K>,
}

struct Slot<V> {
    value: V,
    /// What it costs to keep, once it is stored; zero until then.
    stored_bytes: u32,
}

impl<V: DeserializeOwned> Slot<V> {
    fn stored(bytes: &bytes::Bytes) -> Self {
        Self { value: decode_stored(bytes), stored_bytes: (bytes.len() + ENTRY_OVERHEAD) as u32 }
    }
}

impl<K: Key, V> Cache<K, V> {
    fn is_only_stored(&self, key: K) -> bool {
        self.unread.is_some_and(|unread| key >= unread)
            && !self.removed.contains(&key)
            && !self.entries.contains_key(&key)
    }
}

impl<K: Key, V: Clone + Serialize + DeserializeOwned> Table<K, V> {
    pub fn new(space: Space) -> Self {
        Self { space, len: 0, cache: None }
    }

    pub fn len(&self) -> u64 {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The key must be absent.
    #[inline]
    pub fn insert(&mut self, key: K, value: V) {
        self.cache().entries.insert(key, Slot { value, stored_bytes: 0 });
        self.len += 1;
    }

    pub fn get(&self, disk: &Disk, key: K) -> Option<V> {
        match self.cache.as_ref().and_then(|cache| cache.entries.get(&key)) {
            Some(slot) => Some(slot.value.clone()),
            None => self.read(disk, key).map(|slot| slot.value),
        }
    }

    #[inline]
    pub fn remove(&mut self, disk: &Disk, key: K) -> Option<V> {
        let cached = self.cache.as_mut().and_then(|cache| match cache.entries.first_entry() {
            // Most acks come in order, and need no search.
            Some(first) if *first.key() == key => Some(first.remove()),
            _ => cache.entries.remove(&key),
        });
        let slot = cached.or_else(|| self.read(disk, key))?;
        if slot.stored_bytes > 0 {
            disk.grow(ENTRY_OVERHEAD);
            self.cache().removed.insert(key);
        }
        self.len -= 1;
        Some(slot.value)
    }

    /// Removes an entry without reading it. The key must be there.
    pub fn forget(&mut self, disk: &Disk, key: K) {
        let cache = self.cache();
        if cache.entries.remove(&key).is_none_or(|slot| slot.stored_bytes > 0) {
            disk.grow(ENTRY_OVERHEAD);
            cache.removed.insert(key);
        }
        self.len -= 1;
    }

    pub fn first(&mut self, disk: &Disk) -> Option<(K, &V)> {
        if self.len == 0 {
            return None;
        }
        let space = self.space;
        let cache = self.cache();
        while let Some(unread) = cache.unread
            && cache.entries.first_key_value().is_none_or(|(first, _)| *first >= unread)
        {
            let (entries, next) = disk.read(space, unread);
            for (key, bytes) in entries {
                if cache.is_only_stored(key) {
                    disk.grow(bytes.len() + ENTRY_OVERHEAD);
                    cache.entries.insert(key, Slot::stored(&bytes));
                }
            }
            cache.unread = next;
        }
        cache.entries.first_key_value().map(|(key, slot)| (*key, &slot.value))
    }

    pub fn first_key(&mut self, disk: &Disk) -> Option<K> {
        self.first(disk).map(|(key, _)| key)
    }

    pub fn pop_first(&mut self, disk: &Disk) -> Option<(K, V)> {
        let key = self.first_key(disk)?;
        Some((key, self.remove(disk, key)?))
    }

    /// Reads without caching.
    pub fn iter_from<'a>(&'a self, disk: &'a Disk, from: K) -> impl Iterator<Item = (K, V)> + 'a {
        let cache = self.cache.as_deref();
        let cached = cache.into_iter().flat_map(move |cache| cache.entries.range(from..));
        let stored = disk
            .entries(self.space, self.unread().map(|unread| unread.max(from)))
            .filter(move |(key, _)| cache.is_none_or(|cache| cache.is_only_stored(*key)))
            .map(|(key, bytes)| (key, decode_stored(&bytes)));
        cached.map(|(key, slot)| (*key, slot.value.clone())).merge_by(stored, |a, b| a.0 < b.0)
    }

    /// Deletes everything. The space must not be used again.
    pub fn discard(self, disk: &mut Disk) {
        if self.len > 0 && self.unread().is_some() {
            disk.delete_all(self.space);
        } else if let Some(cache) = self.cache {
            let stored = cache.entries.iter().filter(|(_, slot)| slot.stored_bytes > 0).map(|(key, _)| key);
            stored.chain(&cache.removed).for_each(|key| disk.delete(self.space, *key));
        }
    }

    pub fn save(&mut self, checkpoint: &mut Checkpoint) {
        let Some(cache) = &mut self.cache else { return };
        for key in std::mem::take(&mut cache.removed) {
            checkpoint.delete(self.space, key);
        }
        let mut unread = cache.unread;
        cache.entries.retain(|key, slot| {
            let unsaved = (slot.stored_bytes == 0).then(|| encode(&slot.value));
            let bytes = unsaved.as_ref().map_or(slot.stored_bytes as usize, |new| new.len() + ENTRY_OVERHEAD);
            let keep = unread.is_none_or(|unread| *key < unread) && checkpoint.may_keep(bytes);
            if let Some(encoded) = unsaved {
                if keep {
                    // A message shares the memory of its whole log entry until it is decoded afresh.
                    *slot = Slot::stored(&encoded);
                }
                checkpoint.put(self.space, *key, encoded);
            }
            if !keep {
                unread = Some(unread.map_or(*key, |unread| unread.min(*key)));
            }
            keep
        });
        cache.unread = unread;
        // An empty cache still knows where the deleted keys end, which spares the next read a walk over them.
        if self.len == 0 {
            self.cache = None;
        }
    }

    fn unread(&self) -> Option<K> {
        self.cache.as_ref().map_or((self.len > 0).then(K::default), |cache| cache.unread)
    }

    fn read(&self, disk: &Disk, key: K) -> Option<Slot<V>> {
        let stored = self.len > 0 && self.cache.as_ref().is_none_or(|cache| cache.is_only_stored(key));
        stored.then(|| disk.get(self.space, key))?.map(|bytes| Slot::stored(&bytes))
    }

    #[inline]
    fn cache(&mut self) -> &mut Cache<K, V> {
        let stored = self.len > 0;
        self.cache.get_or_insert_with(|| {
            Box::new(Cache {
                entries: BTreeMap::new(),
                removed: BTreeSet::new(),
                unread: stored.then(K::default),
            })
        })
    }
}
