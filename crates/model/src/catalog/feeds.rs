//! The numbered changes that the catalog has for each shard. They stay until the shard has committed them, so a
//! change that a crash cut short finishes by itself.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use crate::ids::ShardId;
use crate::shard::{Changes, ShardChange};

#[derive(Clone, Serialize, Deserialize)]
pub struct Feeds(Vec<Feed>);

#[derive(Default, Clone, Serialize, Deserialize)]
struct Feed {
    first: u64,
    changes: VecDeque<ShardChange>,
    urgent_end: u64,
}

impl Feed {
    fn push(&mut self, change: ShardChange) {
        // A queue's creation travels with its first command, and the shard knows of its end already.
        let can_wait = matches!(
            change,
            ShardChange::BeginRun(_) | ShardChange::CreateQueue { .. } | ShardChange::DeleteQueue(_)
        );
        self.changes.push_back(change);
        if !can_wait {
            self.urgent_end = self.first + self.changes.len() as u64;
        }
    }
}

/// The most changes that one entry carries.
const MAX_CHANGES: usize = 20_000;

impl Feeds {
    pub(super) fn new(shards: u16) -> Self {
        Self(vec![Feed::default(); shards.into()])
    }

    pub fn shards(&self) -> u16 {
        self.0.len() as u16
    }

    /// How many changes the shard has ever had.
    pub fn end(&self, shard: ShardId) -> u64 {
        self.feed(shard).first + self.feed(shard).changes.len() as u64
    }

    /// How many changes the shard must have applied before a change to the catalog is answered.
    pub fn urgent_end(&self, shard: ShardId) -> u64 {
        self.feed(shard).urgent_end
    }

    /// How many changes the shard is known to have committed.
    pub fn reconciled(&self, shard: ShardId) -> u64 {
        self.feed(shard).first
    }

    pub fn changes_from(&self, shard: ShardId, from: u64) -> Changes {
        let feed = self.feed(shard);
        let first = from.max(feed.first);
        let list =
            feed.changes.iter().skip((first - feed.first) as usize).take(MAX_CHANGES).cloned().collect();
        Changes { first, list }
    }

    pub(super) fn push(&mut self, shard: ShardId, change: ShardChange) {
        self.0[usize::from(shard.0)].push(change);
    }

    pub(super) fn push_to_all(&mut self, change: &ShardChange) {
        self.0.iter_mut().for_each(|feed| feed.push(change.clone()));
    }

    pub(super) fn trim(&mut self, shard: ShardId, committed: u64) {
        let Some(feed) = self.0.get_mut(usize::from(shard.0)) else { return };
        while feed.first < committed && feed.changes.pop_front().is_some() {
            feed.first += 1;
        }
        feed.changes.shrink_to(2 * feed.changes.len());
    }

    fn feed(&self, shard: ShardId) -> &Feed {
        &self.0[usize::from(shard.0)]
    }
}
