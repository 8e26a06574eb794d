//! Which shard holds a message, and the id of one that its publisher did not name.

use serde::{Deserialize, Serialize};

use crate::ids::{ExchangeId, Name, ShardId};
use crate::stored::Digest;
use crate::time::Time;

/// Where in its shard a message is held.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Slot {
    pub exchange: ExchangeId,
    pub due: Time,
    pub number: u64,
}

impl Slot {
    /// The id spells out the slot, so an unnamed message costs no index entry.
    pub(super) fn id(self, shard: ShardId) -> Name {
        format!("leveret.{shard}.{}.{}.{}", self.exchange, self.due.0, self.number).into()
    }

    pub(super) fn parse(id: &str) -> Option<(ShardId, Self)> {
        let mut parts = id.strip_prefix("leveret.")?.split('.');
        let mut next = || parts.next()?.parse::<u64>().ok();
        let shard = ShardId(next()?.try_into().ok()?);
        let slot = Self { exchange: ExchangeId(next()?), due: Time(next()?), number: next()? };
        (&*slot.id(shard) == id).then_some((shard, slot))
    }
}

pub(super) fn digest(vhost: &str, id: &str) -> Digest {
    Digest::of(&[vhost.as_bytes(), id.as_bytes()])
}

/// An id always leads to the same shard, so that cancelling and replacing touch one group.
pub(super) fn shard_of_id(vhost: &str, id: &str, shards: u16) -> ShardId {
    let made_here = Slot::parse(id).map(|(shard, _)| shard).filter(|shard| shard.0 < shards);
    made_here.unwrap_or_else(|| ShardId((digest(vhost, id).1 % u64::from(shards)) as u16))
}
