//! Prebuilt RocksDB libraries are made for the oldest x86-64, and checksum the write-ahead log a byte at a time,
//! which costs more than writing it. The dynamic linker prefers an executable's symbols to a library's, so this
//! puts the processor's CRC-32C in its place. The bytes on disk are the same.

#![expect(unsafe_code, reason = "it is called from C++")]

/// `rocksdb::crc32c::Extend`.
#[unsafe(export_name = "_ZN7rocksdb6crc32c6ExtendEjPKcm")]
unsafe extern "C" fn extend(crc: u32, data: *const u8, length: usize) -> u32 {
    if length == 0 {
        return crc;
    }
    // SAFETY: RocksDB passes a buffer that it owns for the length of the call.
    crc32c::crc32c_append(crc, unsafe { std::slice::from_raw_parts(data, length) })
}

/// Nothing in Rust calls it, so it would be left out.
#[used]
static KEEP: unsafe extern "C" fn(u32, *const u8, usize) -> u32 = extend;
