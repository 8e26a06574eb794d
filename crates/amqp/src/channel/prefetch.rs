//! What `basic.qos` means for each consumer.
//!
//! A per-consumer limit is meant for later consumers. Celery, though, changes it for the consumers that it has.
//! So a change that no new consumer claims within a grace period goes to the consumers started under the setting
//! that it replaces, though never below the limit that they started with.

/// In all limits, 0 means none.
#[derive(Default)]
pub struct Prefetch {
    pub per_consumer: u16,
    pub global: u16,
    /// Rises when a new consumer claims a change; those of earlier generations keep what they have.
    generation: u64,
    change: Change,
}

#[derive(Default, PartialEq, Eq)]
enum Change {
    #[default]
    None,
    Unclaimed,
    /// Running consumers have followed a change, so they follow the next ones at once.
    Followed,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Follow {
    Now,
    AfterGrace,
    NotYet,
}

/// One consumer's own limit.
pub struct Limit {
    initial: u16,
    current: u16,
    /// What the queue enforces: no consumer can use more than the whole channel's limit.
    pub enforced: u16,
    generation: u64,
}

impl Prefetch {
    /// Says when to call [`Prefetch::follow`].
    pub fn set_per_consumer(&mut self, count: u16, has_consumers: bool) -> Follow {
        if std::mem::replace(&mut self.per_consumer, count) == count || !has_consumers {
            return Follow::NotYet;
        }
        match self.change {
            Change::Followed => Follow::Now,
            Change::Unclaimed => Follow::NotYet,
            Change::None => {
                self.change = Change::Unclaimed;
                Follow::AfterGrace
            }
        }
    }

    pub fn for_new_consumer(&mut self) -> Limit {
        if std::mem::take(&mut self.change) == Change::Unclaimed {
            self.generation += 1;
        }
        let own = self.per_consumer;
        Limit { initial: own, current: own, enforced: self.capped(own), generation: self.generation }
    }

    pub fn follow<'a>(&mut self, limits: impl Iterator<Item = &'a mut Limit>) {
        if self.change == Change::None {
            return;
        }
        let mut followed = self.change == Change::Followed;
        for limit in limits.filter(|limit| limit.generation == self.generation) {
            let wanted = std::cmp::max_by_key(limit.initial, self.per_consumer, |count| rank(*count));
            followed |= std::mem::replace(&mut limit.current, wanted) != wanted;
        }
        self.change = if followed { Change::Followed } else { Change::None };
    }

    /// Returns what the queue should enforce, if that has changed.
    pub fn refresh(&self, limit: &mut Limit) -> Option<u16> {
        let wanted = self.capped(limit.current);
        (std::mem::replace(&mut limit.enforced, wanted) != wanted).then_some(wanted)
    }

    /// How many more deliveries the channel may have out.
    pub fn room(&self, outstanding: u64) -> u64 {
        if self.global == 0 { u64::MAX } else { u64::from(self.global).saturating_sub(outstanding) }
    }

    fn capped(&self, own: u16) -> u16 {
        std::cmp::min_by_key(own, self.global, |count| rank(*count))
    }
}

/// Orders limits, with none as the highest.
fn rank(count: u16) -> u16 {
    count.wrapping_sub(1)
}
