//! The encoding of commands and stored records: postcard, with messages left in place.
//!
//! Postcard goes by position. A released type changes only by a new enum variant at the end, or under a new
//! format version.

use std::cell::RefCell;

use bytes::Bytes;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize};

pub use postcard::Error as DecodeError;

thread_local! {
    /// The buffer being decoded. Serde has no other way to hand it to [`shared_bytes`].
    static SOURCE: RefCell<Bytes> = const { RefCell::new(Bytes::new()) };
}

pub fn encode<T: Serialize>(value: &T) -> Bytes {
    // Sizing first spares large batches the copies of a growing buffer.
    let buffer = Vec::with_capacity(encoded_size(value));
    postcard::to_io(value, buffer).expect("writing to memory cannot fail").into()
}

pub fn encoded_size<T: Serialize>(value: &T) -> usize {
    postcard::experimental::serialized_size(value).expect("our types have known lengths")
}

/// Decodes a value whose messages share `source`'s memory.
pub fn decode<T: DeserializeOwned>(source: &Bytes) -> Result<T, DecodeError> {
    let outer = SOURCE.replace(source.clone());
    let value = postcard::from_bytes(source);
    SOURCE.set(outer);
    value
}

/// Decodes what this replica stored. The store has checked it, so a failure is a bug that must stop us.
pub(crate) fn decode_stored<T: DeserializeOwned>(source: &Bytes) -> T {
    decode(source).expect("a stored record matches its format version")
}

pub(crate) fn shared_bytes<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Bytes, D::Error> {
    let slice = <&[u8]>::deserialize(deserializer)?;
    Ok(SOURCE.with_borrow(|source| source.slice_ref(slice)))
}
