mod checkpoints;
mod directory;
mod logs;

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::mpsc;

use bytes::Bytes;
use leveret_store::{Kind, Log, Record};

/// Starts a write, and waits for its callback.
fn wait(write: impl FnOnce(Box<dyn FnOnce() + Send>)) {
    let (done, finished) = mpsc::channel();
    write(Box::new(move || done.send(()).unwrap()));
    finished.recv().unwrap();
}

fn record(index: u64, term: u64, bytes: usize) -> Record {
    let payload = Bytes::from(vec![index as u8; bytes]);
    Record { index, term, leader: u128::MAX - 1, time_micros: index * 10, kind: Kind::Proposal, payload }
}

fn read_all(log: &Log) -> Vec<Record> {
    let mut records: Vec<Record> = Vec::new();
    loop {
        let more = log.read(records.last().map_or(0, |last| last.index + 1)..u64::MAX, 1000);
        if more.is_empty() {
            return records;
        }
        records.extend(more);
    }
}

fn files(directory: &Path, extension: &str) -> Vec<PathBuf> {
    let paths = fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path());
    paths.filter(|path| path.extension().is_some_and(|found| found == extension)).collect()
}

/// Waits until a database's tables and blobs are smaller than `bytes`. Its few write-ahead logs are kept for reuse.
fn expect_to_shrink(database: &Path, bytes: u64) {
    let size = || -> u64 {
        assert!(files(database, "log").len() <= 5);
        [files(database, "sst"), files(database, "blob")]
            .iter()
            .flatten()
            .filter_map(|file| file.metadata().ok())
            .map(|file| file.len())
            .sum()
    };
    for _ in 0..600 {
        if size() < bytes {
            return;
        }
        std::thread::sleep(std::time::Duration::from_millis(100));
    }
    panic!("{database:?} still takes {} bytes", size());
}
