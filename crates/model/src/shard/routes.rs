//! The rules by which a move finds its way, or is parked.

use super::{Action, Destination, Destinations, Move, Route};
use crate::catalog::Vhost;
use crate::ids::{ExchangeId, QueueAddress};
use crate::message::ParkReason;
use crate::routing::Walk;

/// Where a move begins.
pub enum Start {
    Exchange(ExchangeId),
    Queue(QueueAddress),
}

impl Move {
    pub fn start(&self, vhost: &Vhost) -> Result<Start, ParkReason> {
        let exchange = |name: &str| vhost.exchanges.get(name).map(|exchange| exchange.id);
        let found = match &self.route {
            Route::Park { reason, .. } => return Err(*reason),
            Route::Queue { name } => {
                return vhost
                    .queues
                    .get(name)
                    .map(|queue| Start::Queue(queue.address))
                    .ok_or(ParkReason::NoQueue);
            }
            Route::Release { exchange: id, name } => exchange(name).filter(|current| current == id),
            Route::DeadLetter { .. } | Route::Again { .. } => {
                str::from_utf8(self.message.exchange()).ok().and_then(exchange)
            }
        };
        found.map(Start::Exchange).ok_or(ParkReason::NoExchange)
    }

    /// Where it goes, by the walk from its exchange.
    pub fn destinations(&self, mut walk: Walk, shards: u16) -> Result<Destinations, ParkReason> {
        let found_queues = !walk.queues.is_empty();
        if matches!(self.route, Route::DeadLetter { .. }) {
            let trail = self.message.notes().trail;
            walk.queues.retain(|queue| !trail.contains(&queue.id));
        }
        let is_new = matches!(self.route, Route::Release { .. }) && !self.message.notes().has_died;
        let action = if is_new { Action::Publish } else { Action::Forward };
        let destinations = walk.into_destinations(&self.vhost, shards, &action, None);
        match (destinations.is_empty(), found_queues) {
            (false, _) => Ok(destinations),
            (true, true) => Err(ParkReason::Cycle),
            (true, false) => Err(ParkReason::NoRoute),
        }
    }
}

impl Destination {
    pub fn only(queue: QueueAddress, action: Action) -> Destinations {
        Destinations::from_buf([Self { lane: queue.into(), action }])
    }
}
