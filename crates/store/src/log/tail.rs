//! The newest entries of one log, in memory.

use std::collections::VecDeque;
use std::ops::Range;

use super::record::{Record, take_bytes};

/// Where a read finds its first entry.
pub(super) enum Found {
    Memory(Vec<Record>),
    Disk(Range<u64>),
}

/// Appends are numbered, because an index cannot tell whether its entry is on disk yet: after a
/// truncation, it is used again.
#[derive(Default)]
pub(super) struct Tail {
    records: VecDeque<(Record, u64)>,
    /// Entries below this are purged, though they may still be on disk.
    start: u64,
    /// Entries below this are on disk alone, and all others are in `records`.
    disk_end: u64,
    pub bytes: usize,
    pub appends: u64,
}

impl Tail {
    pub fn after(last_on_disk: Option<u64>) -> Self {
        Self { disk_end: last_on_disk.map_or(0, |index| index + 1), ..Self::default() }
    }

    pub fn start(&self) -> u64 {
        self.start
    }

    pub fn end(&self) -> u64 {
        self.records.back().map_or(self.disk_end, |(record, _)| record.index + 1)
    }

    pub fn append(&mut self, records: &[Record]) {
        self.appends += 1;
        for record in records {
            self.bytes += record.weight();
            self.records.push_back((record.clone(), self.appends));
        }
    }

    pub fn truncate_from(&mut self, index: u64) {
        let removed = self.records.drain(self.offset_of(index)..);
        self.bytes -= removed.map(|(record, _)| record.weight()).sum::<usize>();
        self.disk_end = self.disk_end.min(index);
    }

    pub fn purge_before(&mut self, index: u64) {
        let removed = self.records.drain(..self.offset_of(index));
        self.bytes -= removed.map(|(record, _)| record.weight()).sum::<usize>();
        self.start = self.start.max(index);
    }

    /// Forgets the oldest entries until `max_bytes` are left, but none of an append after `written`.
    pub fn evict(&mut self, max_bytes: usize, written: u64) {
        while let Some((record, append)) = self.records.front()
            && self.bytes > max_bytes
            && *append <= written
        {
            self.bytes -= record.weight();
            self.disk_end = record.index + 1;
            self.records.pop_front();
        }
    }

    pub fn find(&self, range: Range<u64>, max_bytes: usize) -> Found {
        let start = range.start.max(self.start);
        let on_disk = start..range.end.min(self.disk_end);
        if !on_disk.is_empty() {
            return Found::Disk(on_disk);
        }
        let records = self.records.range(self.offset_of(start)..).map(|(record, _)| record);
        Found::Memory(take_bytes(records.take_while(|record| record.index < range.end).cloned(), max_bytes))
    }

    fn offset_of(&self, index: u64) -> usize {
        self.records.partition_point(|(record, _)| record.index < index)
    }
}
