//! RocksDB settings. Memtables and caches add up to 196 MiB, with index blocks inside the caches.

use rocksdb::{
    BlockBasedIndexType, BlockBasedOptions, Cache, DBCompressionType, DBRecoveryMode, Env, LogLevel, Options,
};

use crate::error::OrStop;

const MIB: usize = 1 << 20;

/// An entry that is purged before its memtable fills is never written a second time, so the
/// memtable gets most of the memory.
pub(crate) fn for_logs() -> Options {
    let mut options = common(64 * MIB, 4 * MIB);
    // The purges that arrive while files wait in level 0 spare their compaction most of its work.
    options.set_level_zero_file_num_compaction_trigger(8);
    options
}

pub(crate) fn for_state() -> Options {
    let mut options = common(16 * MIB, 32 * MIB);
    // Scheduled messages arrive in random key order. With the values apart, compaction rewrites only the keys.
    options.set_enable_blob_files(true);
    options.set_min_blob_size(160);
    options.set_enable_blob_gc(true);
    options.set_blob_gc_age_cutoff(0.1);
    options.set_blob_gc_force_threshold(0.5);
    options.set_level_zero_file_num_compaction_trigger(12);
    options.set_max_bytes_for_level_base(96 * MIB as u64);
    options.set_target_file_size_base(32 * MIB as u64);
    // A drained queue leaves a run of tombstones, far too small to start a compaction by its size.
    options.add_compact_on_deletion_collector_factory(256, 192, 0.5);
    options
}

fn common(memtable_bytes: usize, cache_bytes: usize) -> Options {
    let mut table = BlockBasedOptions::default();
    table.set_block_cache(&Cache::new_lru_cache(cache_bytes));
    table.set_cache_index_and_filter_blocks(true);
    table.set_index_type(BlockBasedIndexType::TwoLevelIndexSearch);
    // A new schedule id or deduplication header is looked up first, and is in no file.
    table.set_bloom_filter(10.0, false);
    table.set_partition_filters(true);

    let mut options = Options::default();
    options.set_block_based_table_factory(&table);
    options.set_compression_type(DBCompressionType::None);
    options.set_write_buffer_size(memtable_bytes);
    options.set_max_write_buffer_number(2);
    options.set_level_zero_slowdown_writes_trigger(32);
    options.set_level_zero_stop_writes_trigger(48);
    options.set_max_background_jobs(3);
    // Compaction can wait for a core, and a confirm cannot.
    let mut threads = Env::new().or_stop("start RocksDB");
    threads.lower_thread_pool_cpu_priority();
    options.set_env(&threads);
    options.set_max_open_files(512);
    // A sync that overwrites an old file changes no metadata, and takes about half as long. Reuse needs a mode of
    // recovery that stops at the first bad record, so `Database` checks that nothing synced lay beyond it.
    options.set_recycle_log_file_num(2);
    options.set_wal_recovery_mode(DBRecoveryMode::PointInTime);
    options.set_track_and_verify_wals_in_manifest(true);
    // Dirty pages that pile up would be flushed in one burst, ahead of a log sync.
    options.set_bytes_per_sync(MIB as u64);
    options.set_avoid_unnecessary_blocking_io(true);
    options.set_log_level(LogLevel::Warn);
    options.set_keep_log_file_num(3);
    options.set_max_log_file_size(4 * MIB);
    options.set_stats_dump_period_sec(0);
    options
}
