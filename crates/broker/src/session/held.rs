//! Looking at the messages that are held for later delivery. They are spread over all shards.

use std::cmp::Ordering;
use std::sync::Arc;

use futures::future::{join_all, try_join_all};
use leveret_model::catalog::{Access, Permissions};
use leveret_model::error::{Error, ResourceKind};
use leveret_model::ids::{ExchangeId, Name, ShardId};
use leveret_model::shard::{Scheduled, Shard};
use leveret_model::time::Time;

use super::{Page, Session};
use crate::Broker;
use crate::shard::ShardHandle;

/// A place in the one order of all shards' held messages.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct HeldCursor {
    pub due: Time,
    pub shard: ShardId,
    pub number: u64,
}

#[derive(Debug, Clone)]
pub struct HeldFilter {
    pub exchange: Option<Name>,
    pub routing_key: Option<Name>,
    /// Only what is due before this.
    pub before: Time,
}

type Found = (HeldCursor, Scheduled);

struct Search {
    filter: HeldFilter,
    /// In order.
    exchanges: Vec<ExchangeId>,
    permissions: Permissions,
}

impl Session {
    /// What the user may read, in due order.
    pub async fn held(
        &self,
        filter: HeldFilter,
        from: HeldCursor,
        limit: usize,
    ) -> Result<Page<Scheduled, HeldCursor>, Error> {
        let permissions = self.look(|scope| Ok(scope.permissions.clone())).await?;
        let mut exchanges = Vec::new();
        Broker(self.0.node.clone()).scan(
            self.vhost(),
            |vhost| &vhost.exchanges,
            |name, exchange| {
                let is_readable =
                    name.is_empty() || permissions.allow(Access::Read, ResourceKind::Exchange, name);
                if is_readable && filter.exchange.as_ref().is_none_or(|wanted| wanted == name) {
                    exchanges.push(exchange.id);
                }
            },
        );
        exchanges.sort_unstable();
        let search = Arc::new(Search { filter, exchanges, permissions });

        let shards = &self.node().shards;
        join_all(shards.iter().map(ShardHandle::catch_up)).await;
        let scan = async |from, room| {
            let reads = shards.iter().map(|shard| {
                let (search, id) = (search.clone(), shard.id);
                shard.read(move |shard| search.scan(shard, id, from, room))
            });
            Ok(merge(try_join_all(reads).await?, room))
        };
        let Page { items, next } = Page::fill(from, limit, |found| found.1.message.weight(), scan).await?;
        Ok(Page { items: items.into_iter().map(|(_, held)| held).collect(), next })
    }

    pub async fn find_held(&self, id: &str) -> Result<Option<Scheduled>, Error> {
        let named = self.named(id)?;
        let shard = self.shard(named.shard(self.node().shard_count()));
        shard.catch_up().await;
        let Some(held) = shard.read(move |shard| shard.find_scheduled(&named.vhost, &named.id)).await? else {
            return Ok(None);
        };
        let (kind, name) = guardian(&held);
        self.look(|scope| scope.require(Access::Read, kind, &name)).await?;
        Ok(Some(held))
    }
}

impl Search {
    fn scan(&self, shard: &Shard, id: ShardId, from: HeldCursor, limit: usize) -> Page<Found, HeldCursor> {
        let start = match id.cmp(&from.shard) {
            Ordering::Less => (Time(from.due.0.saturating_add(1)), 0),
            Ordering::Equal => (from.due, from.number),
            Ordering::Greater => (from.due, 0),
        };
        let all = shard.scheduled(start, |exchange| self.exchanges.binary_search(&exchange).is_ok());
        let all = all.take_while(|held| held.slot.due < self.filter.before);
        let all =
            all.map(|held| (HeldCursor { due: held.slot.due, shard: id, number: held.slot.number }, held));
        let keep = |(_, held): &Found| {
            let (kind, name) = guardian(held);
            self.filter.routing_key.as_ref().is_none_or(|key| key.as_bytes() == held.message.routing_key())
                && (kind == ResourceKind::Exchange || self.permissions.allow(Access::Read, kind, &name))
        };
        Page::scan(all, limit, |(cursor, held)| (*cursor, held.message.weight()), keep)
    }
}

/// What a user must be able to read to see the message. Nobody can bind to the default exchange, so the right to
/// read that gives none to other people's messages.
fn guardian(held: &Scheduled) -> (ResourceKind, Name) {
    if held.exchange.is_empty() {
        (ResourceKind::Queue, String::from_utf8_lossy(held.message.routing_key()).into())
    } else {
        (ResourceKind::Exchange, held.exchange.clone())
    }
}

/// The order is known only up to where the first shard stopped reading.
fn merge(pages: Vec<Page<Found, HeldCursor>>, limit: usize) -> Page<Found, HeldCursor> {
    let horizon = pages.iter().filter_map(|page| page.next).min();
    let mut items: Vec<_> = pages.into_iter().flat_map(|page| page.items).collect();
    items.retain(|(cursor, _)| horizon.is_none_or(|horizon| *cursor < horizon));
    items.sort_by_key(|(cursor, _)| *cursor);
    let next = items.get(limit).map(|(cursor, _)| *cursor).or(horizon);
    items.truncate(limit);
    Page { items, next }
}
