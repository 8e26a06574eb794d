//! Both ends of a snapshot: reading a checkpoint out in chunks, and loading the chunks elsewhere.

use bytes::Bytes;
use rocksdb::{DB, DBRawIterator, ReadOptions, WriteBatch};

use super::generation::State;
use super::keys::Prefix;
use super::read_head;
use crate::GroupKey;
use crate::error::OrStop;

/// A chunk ends with the pair that takes it past this size.
const CHUNK_BYTES: usize = 1 << 20;

pub type Pair = (Bytes, Bytes);

/// The chunks of one checkpoint. Later checkpoints do not show in it.
pub struct Export<'db> {
    pub position: Vec<u8>,
    pairs: DBRawIterator<'db>,
}

impl Export<'_> {
    pub(super) fn with<T>(db: &DB, group: GroupKey, read: impl FnOnce(Export) -> T) -> Option<T> {
        let snapshot = db.snapshot();
        let (prefix, position) = read_head(&snapshot, group)?;
        let mut options = ReadOptions::default();
        options.fill_cache(false);
        options.set_iterate_range(prefix.start()..prefix.end());
        let mut pairs = snapshot.raw_iterator_opt(options);
        pairs.seek_to_first();
        Some(read(Export { position, pairs }))
    }
}

impl Iterator for Export<'_> {
    type Item = Vec<Pair>;

    fn next(&mut self) -> Option<Vec<Pair>> {
        let (mut chunk, mut bytes) = (Vec::new(), 0);
        while let Some((key, value)) = self.pairs.item().filter(|_| bytes < CHUNK_BYTES) {
            bytes += size_of::<Pair>() + key.len() + value.len();
            chunk.push((Bytes::copy_from_slice(&key[Prefix::BYTES..]), Bytes::copy_from_slice(value)));
            self.pairs.next();
        }
        self.pairs.status().or_stop("read a snapshot");
        (!chunk.is_empty()).then_some(chunk)
    }
}

/// A snapshot being loaded. Unless it is installed, dropping its last clone deletes it.
#[derive(Clone)]
pub struct Staged(pub(super) State);

impl Staged {
    /// Blocks while it writes.
    pub fn load(&self, chunk: &[Pair]) -> Result<(), std::io::Error> {
        let State(generation) = &self.0;
        let mut batch = WriteBatch::default();
        for (key, value) in chunk {
            batch.put(generation.prefix.key(key), value);
        }
        generation.writer.db.write(batch).map_err(std::io::Error::other)
    }
}
