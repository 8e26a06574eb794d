//! The keys of the state database.

use crate::GroupKey;

/// What all keys of one generation of one group start with.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Prefix {
    pub group: GroupKey,
    pub generation: u32,
}

impl Prefix {
    pub const BYTES: usize = 9;

    pub fn key(self, key: &[u8]) -> Vec<u8> {
        [b"d", &self.group.to_be_bytes()[..], &self.generation.to_be_bytes(), key].concat()
    }

    pub fn start(self) -> Vec<u8> {
        self.key(&[])
    }

    pub fn end(self) -> Vec<u8> {
        Self { generation: self.generation + 1, ..self }.start()
    }

    /// The value under [`head_key`] that makes this generation current, at `position`.
    pub fn head(self, position: &[u8]) -> Vec<u8> {
        [&self.generation.to_be_bytes(), position].concat()
    }

    pub fn from_head(group: GroupKey, head: &[u8]) -> Result<(Self, Vec<u8>), &'static str> {
        let (generation, position) = head.split_first_chunk().ok_or("a checkpoint's head is too short")?;
        Ok((Self { group, generation: u32::from_be_bytes(*generation) }, position.to_vec()))
    }
}

pub(super) fn head_key(group: GroupKey) -> Vec<u8> {
    [b"h", &group.to_be_bytes()[..]].concat()
}
