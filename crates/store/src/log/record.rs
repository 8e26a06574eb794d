//! A log entry, and the keys of the log database.

use bytes::{Buf, BufMut, Bytes};

use crate::GroupKey;

pub(super) const IDENTITY_KEY: &[u8] = b"i";

const KEY_BYTES: usize = 1 + 4 + 8 + 8 + 16 + 8 + 1;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Blank = 0,
    Proposal = 1,
    Membership = 2,
}

impl Kind {
    pub fn from_code(code: u32) -> Option<Self> {
        [Self::Blank, Self::Proposal, Self::Membership].into_iter().find(|kind| *kind as u32 == code)
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Record {
    pub index: u64,
    pub term: u64,
    pub leader: u128,
    pub time_micros: u64,
    pub kind: Kind,
    pub payload: Bytes,
}

impl Record {
    /// The bytes that count against a limit. An empty payload is not free.
    pub fn weight(&self) -> usize {
        size_of::<Self>() + self.payload.len()
    }

    /// The header rides in the key, so that the payload is the value without being copied into one.
    pub(super) fn key(&self, group: GroupKey) -> [u8; KEY_BYTES] {
        let mut key = [0; KEY_BYTES];
        let mut rest = &mut key[..];
        rest.put_slice(&entry_bound(group, self.index));
        rest.put_u64(self.term);
        rest.put_u128(self.leader);
        rest.put_u64(self.time_micros);
        rest.put_u8(self.kind as u8);
        key
    }

    pub(super) fn decode(key: &[u8], value: &[u8]) -> Result<Self, &'static str> {
        if key.len() != KEY_BYTES {
            return Err("an entry's key has the wrong length");
        }
        let mut header = &key[1 + size_of::<GroupKey>()..];
        Ok(Self {
            index: header.get_u64(),
            term: header.get_u64(),
            leader: header.get_u128(),
            time_micros: header.get_u64(),
            kind: Kind::from_code(header.get_u8().into()).ok_or("an entry is of an unknown kind")?,
            payload: Bytes::copy_from_slice(value),
        })
    }
}

/// Takes records up to `max_bytes`, and always the first.
pub(super) fn take_bytes(records: impl Iterator<Item = Record>, max_bytes: usize) -> Vec<Record> {
    let mut taken = 0;
    records
        .take_while(|record| {
            let first = taken == 0;
            taken += record.weight();
            first || taken <= max_bytes
        })
        .collect()
}

/// Sorts after the entries before `index`, and before all others.
pub(super) fn entry_bound(group: GroupKey, index: u64) -> [u8; 13] {
    let mut key = [0; 13];
    key[..5].copy_from_slice(&group_key(b'e', group));
    key[5..].copy_from_slice(&index.to_be_bytes());
    key
}

pub(super) fn vote_key(group: GroupKey) -> [u8; 5] {
    group_key(b'v', group)
}

pub(super) fn purged_key(group: GroupKey) -> [u8; 5] {
    group_key(b'p', group)
}

fn group_key(tag: u8, group: GroupKey) -> [u8; 5] {
    let [a, b, c, d] = group.to_be_bytes();
    [tag, a, b, c, d]
}
