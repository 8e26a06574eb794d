use bytes::Bytes;
use leveret_kv::{Change, Storage};
use leveret_store::{Checkpoints, State, Store};
use tempfile::TempDir;

use crate::{expect_to_shrink, wait};

fn put(key: impl Into<Vec<u8>>, value: impl Into<Bytes>) -> Change {
    Change::Put { key: key.into(), value: value.into() }
}

fn delete_range(from: &str, to: &str) -> Change {
    Change::DeleteRange { from: from.into(), to: to.into() }
}

fn write(group: &Checkpoints, position: &str, changes: Vec<Change>) {
    wait(|done| group.write(&group.state(), position.into(), changes, done));
}

fn values(state: &State) -> Vec<Bytes> {
    let mut values = Vec::new();
    state.scan(&[], &[0xff], &mut |_, value| {
        values.push(Bytes::copy_from_slice(value));
        true
    });
    values
}

#[test]
fn a_read_sees_a_checkpoint_that_is_still_queued() {
    let directory = TempDir::new().unwrap();
    let store = Store::open(directory.path()).unwrap();
    let group = store.checkpoints(1);
    let state = group.state();
    for round in 0..200 {
        group.write(&state, Vec::new(), vec![put("round", round.to_string())], || ());
        assert_eq!(state.get(b"round").unwrap(), round.to_string());
    }
}

#[test]
fn changes_apply_in_order_to_their_own_group_and_survive_a_restart() {
    let directory = TempDir::new().unwrap();
    {
        let store = Store::open(directory.path()).unwrap();
        write(&store.checkpoints(2), "other", vec![put("b", "other")]);
        let changes = vec![
            put("a", "1"),
            put("b", "2"),
            put("c", "3"),
            put("d", "4"),
            delete_range("a", "c"),
            delete_range("z", "a"),
            put("b", "again"),
            Change::Delete { key: "d".into() },
        ];
        write(&store.checkpoints(1), "here", changes);
    }
    let store = Store::open(directory.path()).unwrap();
    let group = store.checkpoints(1);
    assert_eq!(values(&group.state()), ["again", "3"]);
    assert_eq!(group.position().unwrap(), b"here");
    assert_eq!(values(&store.checkpoints(2).state()), ["other"]);
}

#[test]
fn an_installed_snapshot_replaces_the_state_and_outlasts_a_late_checkpoint() {
    let directory = TempDir::new().unwrap();
    let store = Store::open(directory.path()).unwrap();
    let (leader, follower) = (store.checkpoints(1), store.checkpoints(2));
    write(&leader, "new", (0..5).map(|page| put([page], vec![page; 600_000])).collect());
    write(&follower, "old", vec![put("stale", "stale")]);
    let (sent, old) = (values(&leader.state()), follower.state());

    let staged = follower.stage();
    let exported = leader.export(|mut export| {
        write(&leader, "newer", vec![put("later", "later")]);
        (export.by_ref().map(|chunk| staged.load(&chunk).unwrap()).count(), export.position)
    });
    assert_eq!(exported, Some((3, b"new".into())));
    wait(|done| follower.install(staged, b"new".into(), done));
    wait(|done| follower.write(&old, b"late".into(), vec![put("tardy", "tardy")], done));

    assert_eq!(follower.position().unwrap(), b"new");
    assert_eq!(values(&follower.state()), sent);
    assert_eq!(values(&old), ["stale", "tardy"]);
}

#[test]
fn a_snapshot_cut_short_by_a_crash_leaves_nothing_in_the_next() {
    let directory = TempDir::new().unwrap();
    {
        let store = Store::open(directory.path()).unwrap();
        let staged = store.checkpoints(1).stage();
        staged.load(&[("half".into(), "half".into())]).unwrap();
        store.close();
    }
    let store = Store::open(directory.path()).unwrap();
    let group = store.checkpoints(1);
    let staged = group.stage();
    staged.load(&[("whole".into(), "whole".into())]).unwrap();
    wait(|done| group.install(staged, Vec::new(), done));
    assert_eq!(values(&group.state()), ["whole"]);
}

/// Stores 128 MiB in pages, and expects `remove` to free nearly all of it.
fn backlog_is_freed_by(remove: impl FnOnce(&Checkpoints)) {
    let directory = TempDir::new().unwrap();
    let store = Store::open(directory.path()).unwrap();
    let group = store.checkpoints(1);
    let page = Bytes::from(vec![1; 64 << 10]);
    for first in (0..2048).step_by(128) {
        write(
            &group,
            "filling",
            (first..first + 128).map(|at| put(format!("p{at:04}"), page.clone())).collect(),
        );
    }
    remove(&group);
    expect_to_shrink(&directory.path().join("state"), 4 << 20);
}

#[test]
fn a_drained_backlog_gives_its_disk_space_back() {
    backlog_is_freed_by(|group| {
        write(
            group,
            "drained",
            (0..2048).map(|at| Change::Delete { key: format!("p{at:04}").into() }).collect(),
        );
    });
}

#[test]
fn a_deleted_range_gives_its_disk_space_back() {
    backlog_is_freed_by(|group| write(group, "purged", vec![delete_range("p", "q")]));
}

#[test]
fn a_replaced_generation_gives_its_disk_space_back() {
    backlog_is_freed_by(|group| wait(|done| group.install(group.stage(), Vec::new(), done)));
}
