use leveret_store::{Record, Store};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use tempfile::TempDir;

use crate::{expect_to_shrink, read_all, record, wait};

#[test]
fn a_log_reads_like_a_vector_through_truncations_purges_evictions_and_restarts() {
    for seed in 0..4 {
        let mut random = StdRng::seed_from_u64(seed);
        let directory = TempDir::new().unwrap();
        let (mut expected, mut next): (Vec<Record>, u64) = (Vec::new(), 0);
        for _restart in 0..4 {
            let store = Store::open(directory.path()).unwrap();
            let log = store.log(3);
            for term in 0..150 {
                assert_eq!(read_all(&log), expected, "seed {seed}");
                let cut = random.random_range(0..expected.len().max(1));
                match random.random_range(0..10) {
                    0 if !expected.is_empty() => {
                        next = expected.split_off(cut)[0].index;
                        log.truncate_from(next);
                    }
                    1 if !expected.is_empty() => {
                        log.purge(expected.drain(..=cut).next_back().unwrap().index, vec![])
                    }
                    2..5 => log.trim(),
                    _ => {
                        let records: Vec<_> =
                            (next..next + 3).map(|index| record(index, term, cut * 20)).collect();
                        next += 3;
                        expected.extend(records.clone());
                        log.append(records, || ());
                    }
                }
            }
        }
    }
}

#[test]
fn groups_keep_their_own_entries_votes_and_purge_markers() {
    let directory = TempDir::new().unwrap();
    {
        let store = Store::open(directory.path()).unwrap();
        let (first, second) = (store.log(0), store.log(1));
        for log in [&first, &second] {
            wait(|done| log.append((0..3).map(|index| record(index, 1, 8)).collect(), done));
        }
        wait(|done| first.save_vote(b"vote".into(), done));
        first.purge(0, b"marker".into());
        first.truncate_from(2);
    }
    let store = Store::open(directory.path()).unwrap();
    let (first, second) = (store.log(0), store.log(1));
    assert_eq!((first.vote(), first.purged()), (Some(b"vote".into()), Some(b"marker".into())));
    assert_eq!(read_all(&first), [record(1, 1, 8)]);
    assert_eq!((second.vote(), second.purged(), second.end()), (None, None, 3));
}

#[test]
fn a_read_stops_at_its_byte_limit_but_returns_one_entry_of_any_size() {
    let directory = TempDir::new().unwrap();
    let store = Store::open(directory.path()).unwrap();
    let log = store.log(0);
    wait(|done| log.append((0..5).map(|index| record(index, 1, 10_000)).collect(), done));
    for cached in [true, false] {
        assert_eq!(log.read_cached(0..5, 1).is_some(), cached);
        assert_eq!((log.read(0..5, 1).len(), log.read(0..5, 25_000).len()), (1, 2));
        log.trim();
        log.trim();
    }
}

#[test]
fn a_purged_log_gives_its_disk_space_back() {
    let directory = TempDir::new().unwrap();
    let store = Store::open(directory.path()).unwrap();
    let log = store.log(0);
    (0..200).for_each(|index| wait(|done| log.append(vec![record(index, 1, 1 << 20)], done)));
    assert!(log.read_cached(0..1, 1).is_none() && log.read_cached(199..200, 1).is_some());
    assert!(log.disk_bytes(0..200) > 100 << 20);

    log.purge(199, Vec::new());
    expect_to_shrink(&directory.path().join("log"), 4 << 20);
}
