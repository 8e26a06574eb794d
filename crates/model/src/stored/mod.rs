//! Collections that live in memory until a checkpoint, and in storage after it.
//!
//! Each is a few words inside its owner's record, plus whatever it has cached. No result depends on the cache.

mod disk;
mod fifo;
mod key;
mod table;
#[cfg(test)]
mod tests;

pub(crate) use disk::{Checkpoint, Disk};
pub(crate) use fifo::{Fifo, Weighed};
pub(crate) use key::{Digest, Owner, Space};
pub(crate) use table::Table;
