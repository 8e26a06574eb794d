//! Checks a batch of publishes and finds where each goes.

use std::ops::Range;
use std::sync::Arc;

use leveret_model::catalog::{Access, CANCEL_EXCHANGE};
use leveret_model::error::{Error, Resource, ResourceKind};
use leveret_model::ids::{ExchangeId, Name};
use leveret_model::message::{Message, Property};
use leveret_model::shard::{Action, Destination, Destinations, Hold, Named, Until};
use leveret_model::time::Time;

use super::{Scope, Session};
use crate::replies::ReplyAddress;

/// Messages in a row that differ only in their bodies, and so are checked and routed once.
pub(super) struct Stretch {
    pub messages: Range<usize>,
    pub way: Way,
}

pub(super) enum Way {
    /// It needs a walk, and `Session::route` turns it into `To`. The id is for a delayed exchange on the way.
    Through {
        exchange: ExchangeId,
        id: Option<Box<Named>>,
        replaces: bool,
    },
    /// `replaced` is a held message that this one, due at once, takes the place of.
    To {
        destinations: Destinations,
        replaced: Option<Destination>,
    },
    Reply(ReplyAddress),
}

struct Planner<'a> {
    scope: Scope<'a>,
    now: Time,
    shards: u16,
    /// The last exchange that passed its checks.
    exchange: Option<(&'a Name, ExchangeId)>,
    writable: Option<Option<Arc<[ExchangeId]>>>,
}

impl Session {
    /// The stretches up to the first message that is refused, and why it is.
    pub(super) fn plan(&self, messages: &mut [Message]) -> (Vec<Stretch>, Option<Error>) {
        let catalog = self.node().catalog.read();
        let (now, shards) = (self.node().shards[0].now(), self.node().shard_count());
        let mut planner = match self.scope(&catalog) {
            Ok(scope) => Planner { scope, now, shards, exchange: None, writable: None },
            Err(error) => return (Vec::new(), Some(error)),
        };
        let mut stretches: Vec<Stretch> = Vec::new();
        for index in 0..messages.len() {
            // Admitting takes `BCC` out, so a message that has one never matches the one before.
            if let Some(last) =
                stretches.last_mut().filter(|_| messages[index].has_envelope_of(&messages[index - 1]))
            {
                last.messages.end += 1;
                continue;
            }
            match planner.way(&mut messages[index]) {
                Ok(way) => stretches.push(Stretch { messages: index..index + 1, way }),
                Err(error) => return (stretches, Some(error)),
            }
        }
        (stretches, None)
    }

    /// Routes the first stretches: at least one, unless it is refused. Returns how many, and the refusal of the next.
    pub(super) async fn route(
        &self,
        messages: &[Message],
        stretches: &mut [Stretch],
    ) -> (usize, Option<Error>) {
        let starts = stretches.iter().filter_map(|stretch| match stretch.way {
            Way::Through { exchange, .. } => Some((exchange, &messages[stretch.messages.start])),
            _ => None,
        });
        let mut walks = self.node().route(&starts.collect::<Vec<_>>()).await.into_iter();
        let shards = self.node().shard_count();
        for (index, stretch) in stretches.iter_mut().enumerate() {
            let Way::Through { id, replaces, .. } = &mut stretch.way else { continue };
            let Some(mut walk) = walks.next() else { return (index, None) };
            if let Some(refusal) = walk.refusal.take() {
                return (index, Some(*refusal));
            }
            let mut id = id.take().map(|id| *id);
            let replaced =
                id.take_if(|_| *replaces && walk.holds.is_empty()).map(|id| id.into_cancellation(shards));
            stretch.way = Way::To {
                destinations: walk.into_destinations(self.vhost(), shards, &Action::Publish, id),
                replaced,
            };
        }
        (stretches.len(), None)
    }

    /// The user's name for a held message.
    pub(super) fn named(&self, id: &str) -> Result<Named, Error> {
        let catalog = self.node().catalog.read();
        Ok(Named { vhost: self.vhost().clone(), id: id.into(), writable: self.scope(&catalog)?.writable() })
    }
}

impl Scope<'_> {
    fn may_impersonate(&self) -> bool {
        self.catalog
            .users
            .get(self.user)
            .is_some_and(|user| user.tags.iter().any(|tag| &**tag == "impersonator"))
    }

    fn writable(&self) -> Option<Arc<[ExchangeId]>> {
        if self.permissions.write.is_everything() {
            return None;
        }
        let may_write = |name: &str| self.permissions.allow(Access::Write, ResourceKind::Exchange, name);
        let mut ids: Vec<_> = self
            .vhost
            .exchanges
            .iter()
            .filter(|(name, _)| may_write(name))
            .map(|(_, exchange)| exchange.id)
            .collect();
        ids.sort_unstable();
        Some(ids.into())
    }
}

impl<'a> Planner<'a> {
    fn way(&mut self, message: &mut Message) -> Result<Way, Error> {
        let only =
            |destination| Way::To { destinations: Destinations::from_buf([destination]), replaced: None };
        if message.exchange() == CANCEL_EXCHANGE.as_bytes() {
            let named = self.named(String::from_utf8_lossy(message.routing_key()).into());
            return Ok(only(named.into_cancellation(self.shards)));
        }
        let (name, exchange) = self.exchange(message.exchange())?;
        if let Some(claimed) =
            message.properties().get(Property::UserId).filter(|user| *user != self.scope.user.as_bytes())
            && !self.scope.may_impersonate()
        {
            return Err(Error::FalseUserId {
                claimed: String::from_utf8_lossy(claimed).into(),
                user: self.scope.user.clone(),
            });
        }
        message.admit()?;
        if let Some(address) = name.is_empty().then(|| ReplyAddress::parse(message.routing_key())).flatten() {
            return Ok(Way::Reply(address));
        }

        let id = message.schedule_id()?.map(|id| self.named(id));
        let Some(time) = message.deliver_at(self.now)? else {
            let replaces = id.is_some() && message.is_due_now(self.now);
            return Ok(Way::Through { exchange, id: id.map(Box::new), replaces });
        };
        let hold = Hold {
            vhost: self.scope.vhost.name.clone(),
            exchange,
            exchange_name: name.clone(),
            until: Until::At(time),
            id,
        };
        Ok(only(hold.into_destination(self.shards)))
    }

    fn exchange(&mut self, name: &[u8]) -> Result<(&'a Name, ExchangeId), Error> {
        if let Some(last) = self.exchange.filter(|(last, _)| last.as_bytes() == name) {
            return Ok(last);
        }
        let (vhost, name) = (self.scope.vhost, String::from_utf8_lossy(name));
        self.scope.require(Access::Write, ResourceKind::Exchange, &name)?;
        match vhost.exchanges.get_key_value(&*name) {
            None => Err(Error::NotFound(Resource::exchange(&vhost.name, &name))),
            Some((_, exchange)) if exchange.options.internal => {
                Err(Error::InternalExchange(Resource::exchange(&vhost.name, &name)))
            }
            Some((name, exchange)) => Ok(*self.exchange.insert((name, exchange.id))),
        }
    }

    fn named(&mut self, id: Name) -> Named {
        let writable = self.writable.get_or_insert_with(|| self.scope.writable()).clone();
        Named { vhost: self.scope.vhost.name.clone(), id, writable }
    }
}
