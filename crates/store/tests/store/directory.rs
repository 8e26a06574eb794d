use std::fs;
use std::path::{Path, PathBuf};

use leveret_store::{OpenError, Store};
use tempfile::TempDir;

use crate::{files, read_all, record, wait};

/// A closed store with ten synced entries, and the write-ahead log that holds them.
fn ten_entries() -> (TempDir, PathBuf) {
    let directory = TempDir::new().unwrap();
    let store = Store::open(directory.path()).unwrap();
    let log = store.log(0);
    (0..10).for_each(|index| wait(|done| log.append(vec![record(index, 1, 1000)], done)));
    let wal = files(&directory.path().join("log"), "log").pop().unwrap();
    (directory, wal)
}

#[test]
fn a_directory_is_locked_until_its_store_is_gone() {
    let directory = TempDir::new().unwrap();
    let store = Store::open(directory.path()).unwrap();
    store.set_identity(b"me");
    assert!(matches!(Store::open(directory.path()), Err(OpenError::InUse(_))));
    drop(store);
    assert_eq!(Store::open(directory.path()).unwrap().identity().unwrap(), b"me");
}

#[test]
fn an_unknown_format_is_refused() {
    let (directory, _) = ten_entries();
    fs::write(directory.path().join("FORMAT"), "99\n").unwrap();
    assert!(
        matches!(Store::open(directory.path()), Err(OpenError::UnknownFormat { found, .. }) if found == "99")
    );
}

#[test]
fn a_lost_database_is_not_replaced_by_an_empty_one() {
    for database in ["log", "state"] {
        let (directory, _) = ten_entries();
        fs::remove_dir_all(directory.path().join(database)).unwrap();
        assert!(matches!(Store::open(directory.path()), Err(OpenError::Unreadable { .. })));
    }
}

#[test]
fn a_flipped_bit_in_the_log_is_reported_not_skipped() {
    let (directory, wal) = ten_entries();
    let mut bytes = fs::read(&wal).unwrap();
    bytes[4800] ^= 1;
    fs::write(wal, bytes).unwrap();
    assert!(matches!(Store::open(directory.path()), Err(OpenError::Unreadable { .. })));
}

fn cut_short(wal: &Path) {
    let bytes = fs::read(wal).unwrap();
    fs::write(wal, &bytes[..bytes.len() - 500]).unwrap();
}

#[test]
fn a_write_that_was_torn_before_its_sync_costs_only_itself() {
    let (directory, _) = ten_entries();
    let count = directory.path().join("log/SYNCS");
    let before = fs::read(&count).unwrap();
    wait(|done| Store::open(directory.path()).unwrap().log(0).append(vec![record(10, 1, 1000)], done));
    cut_short(files(&directory.path().join("log"), "log").iter().max().unwrap());
    fs::write(count, before).unwrap();
    assert_eq!(read_all(&Store::open(directory.path()).unwrap().log(0)).len(), 10);
}

#[test]
fn a_log_that_has_lost_a_synced_write_is_refused_and_left_as_it_is() {
    let (directory, wal) = ten_entries();
    let whole = fs::read(&wal).unwrap();
    cut_short(&wal);
    let refusal = Store::open(directory.path()).err().unwrap().to_string();
    assert!(refusal.contains("the last 1 of its 10 synced writes are lost"), "{refusal}");
    fs::write(wal, whole).unwrap();
    assert_eq!(read_all(&Store::open(directory.path()).unwrap().log(0)).len(), 10);
}
