//! How a state machine sees its last checkpoint, and how it describes the next one.
//!
//! It is all that `model` and `store` have in common. As a crate of its own, it spares a change of rules the slow
//! rebuild of everything that is generic over openraft.

use bytes::Bytes;

/// An ordered key-value view of one group's last checkpoint.
///
/// Reads cannot fail: a replica that cannot read its own state stops.
pub trait Storage {
    fn get(&self, key: &[u8]) -> Option<Bytes>;

    /// Visits the entries of `from..to` in key order, until `visit` returns false.
    fn scan(&self, from: &[u8], to: &[u8], visit: &mut dyn FnMut(&[u8], &[u8]) -> bool);
}

/// One write of a checkpoint. A checkpoint's changes take effect together, and in order.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Change {
    Put {
        key: Vec<u8>,
        value: Bytes,
    },
    Delete {
        key: Vec<u8>,
    },
    /// Deletes `from..to`.
    DeleteRange {
        from: Vec<u8>,
        to: Vec<u8>,
    },
}
