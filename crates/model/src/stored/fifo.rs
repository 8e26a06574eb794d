//! A sequence that grows at the back and shrinks at the front. It is stored in pages, written once, so that a
//! backlog costs storage one key for hundreds of messages.

use std::collections::VecDeque;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::key::Space;
use super::{Checkpoint, Disk};
use crate::codec::{decode_stored, encode};

const PAGE_BYTES: usize = 64 << 10;

pub(crate) trait Weighed {
    fn weight(&self) -> usize;
}

/// Items carry rising numbers, and a page is stored under the number of its last item.
#[derive(Serialize, Deserialize)]
#[serde(bound = "")]
pub(crate) struct Fifo<V> {
    space: Space,
    len: u64,
    /// Items below this number are gone.
    head: u64,
    /// Items below this number have been stored.
    stored_end: u64,
    #[serde(skip)]
    cache: Option<Box<Cache<V>>>,
}

struct Cache<V> {
    /// The stored items from `head` up to `read_end`.
    front: VecDeque<(u64, V)>,
    read_end: u64,
    /// The pages that have been in `front`, to delete once `head` has passed them.
    pages: VecDeque<u64>,
    unsaved: VecDeque<(u64, V)>,
}

impl<V: Weighed + Clone + Serialize + DeserializeOwned> Fifo<V> {
    pub fn new(space: Space) -> Self {
        Self { space, len: 0, head: 0, stored_end: 0, cache: None }
    }

    pub fn len(&self) -> u64 {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// No item has a lower number.
    pub fn head(&self) -> u64 {
        self.head
    }

    #[inline]
    pub fn push(&mut self, number: u64, item: V) {
        self.cache().unsaved.push_back((number, item));
        self.len += 1;
    }

    #[inline]
    pub fn first(&mut self, disk: &Disk) -> Option<(u64, &V)> {
        self.leading(disk)?.front().map(|(number, item)| (*number, item))
    }

    #[inline]
    pub fn pop(&mut self, disk: &Disk) -> Option<(u64, V)> {
        let (number, item) = self.leading(disk)?.pop_front()?;
        self.head = number + 1;
        self.len -= 1;
        Some((number, item))
    }

    /// Reads without caching.
    pub fn iter_from<'a>(&'a self, disk: &'a Disk, from: u64) -> impl Iterator<Item = (u64, V)> + 'a {
        let from = from.max(self.head);
        let cached = move |items: &'a VecDeque<(u64, V)>| {
            items.range(items.partition_point(|(number, _)| *number < from)..).cloned()
        };
        let cache = self.cache.as_deref();
        let unread = cache.map_or(from, |cache| cache.read_end.max(from));
        let stored = disk
            .entries(self.space, (unread < self.stored_end).then_some(unread))
            .flat_map(|(_, page)| decode_stored::<Vec<(u64, V)>>(&page))
            .filter(move |(number, _)| *number >= from);
        let front = cache.into_iter().flat_map(move |cache| cached(&cache.front));
        front.chain(stored).chain(cache.into_iter().flat_map(move |cache| cached(&cache.unsaved)))
    }

    pub fn discard(self, disk: &mut Disk) {
        if self.cache.as_ref().map_or(self.head, |cache| cache.read_end) < self.stored_end {
            disk.delete_all(self.space);
        } else if let Some(cache) = self.cache {
            cache.pages.iter().for_each(|page| disk.delete(self.space, *page));
        }
    }

    pub fn save(&mut self, checkpoint: &mut Checkpoint) {
        let Some(mut cache) = self.cache.take() else { return };
        while let Some(page) = cache.pages.pop_front_if(|page| *page < self.head) {
            checkpoint.delete(self.space, page);
        }
        // A cached item keeps the rest of its page in memory.
        let front_bytes = cache.front.iter().map(|(_, item)| item.weight()).sum::<usize>();
        if !cache.front.is_empty() && !checkpoint.may_keep(front_bytes + PAGE_BYTES) {
            *cache = Cache { unsaved: cache.unsaved, ..Cache::new(self.head) };
        }

        let mut unsaved = Vec::from(std::mem::take(&mut cache.unsaved)).into_iter();
        while !unsaved.as_slice().is_empty() {
            let mut bytes = 0;
            let fits = |(_, item): &&(u64, V)| {
                bytes += item.weight();
                bytes <= PAGE_BYTES
            };
            let count = unsaved.as_slice().iter().take_while(fits).count().max(1);
            let items = &unsaved.as_slice()[..count];
            let (last, page) = (items[count - 1].0, encode(&items));
            if cache.read_end >= self.stored_end && checkpoint.may_keep(page.len() + count * size_of::<V>()) {
                cache.load(last, &page, self.head);
            }
            checkpoint.put(self.space, last, page);
            self.stored_end = last + 1;
            unsaved.nth(count - 1);
        }
        if !cache.front.is_empty() {
            self.cache = Some(cache);
        }
    }

    /// The part of the cache that holds the first item.
    #[inline]
    fn leading(&mut self, disk: &Disk) -> Option<&mut VecDeque<(u64, V)>> {
        if self.len == 0 {
            return None;
        }
        let (space, head, stored_end) = (self.space, self.head, self.stored_end);
        let cache = self.cache();
        if head >= stored_end {
            return Some(&mut cache.unsaved);
        }
        if cache.front.is_empty() {
            for (last, page) in disk.read(space, head).0 {
                let cached = cache.front.len();
                cache.load(last, &page, head);
                disk.grow(page.len() + (cache.front.len() - cached) * size_of::<V>());
            }
        }
        Some(&mut cache.front)
    }

    #[inline]
    fn cache(&mut self) -> &mut Cache<V> {
        self.cache.get_or_insert_with(|| Box::new(Cache::new(self.head)))
    }
}

impl<V: DeserializeOwned> Cache<V> {
    fn new(head: u64) -> Self {
        Self { front: VecDeque::new(), read_end: head, pages: VecDeque::new(), unsaved: VecDeque::new() }
    }

    fn load(&mut self, last: u64, page: &bytes::Bytes, head: u64) {
        let items: Vec<(u64, V)> = decode_stored(page);
        self.front.extend(items.into_iter().filter(|(number, _)| *number >= head));
        self.read_end = last + 1;
        self.pages.push_back(last);
    }
}
