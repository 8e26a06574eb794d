//! One message's way through exchanges that are bound to each other.

use std::collections::BTreeSet;

use smallvec::SmallVec;

use super::{Target, Targets};
use crate::error::Error;
use crate::ids::{ExchangeId, Name, QueueAddress};
use crate::shard::{Action, Destination, Destinations, Hold, Named, Until};
use crate::time::Millis;

/// What one exchange does with a message.
#[derive(Debug, Clone, PartialEq)]
pub enum Hop {
    To(Targets),
    /// It is a delayed exchange with this name, and routes the message later.
    Hold(Name, Millis),
    Refuse(Box<Error>),
}

/// The caller asks each exchange in turn, so that exchanges never wait on each other.
#[derive(Debug)]
pub struct Walk {
    start: ExchangeId,
    visited: BTreeSet<ExchangeId>,
    pending: SmallVec<[ExchangeId; 1]>,
    /// In order, and each once.
    pub queues: SmallVec<[QueueAddress; 2]>,
    pub holds: Vec<(ExchangeId, Name, Millis)>,
    pub refusal: Option<Box<Error>>,
}

impl Walk {
    pub fn new(start: ExchangeId) -> Self {
        let pending = SmallVec::from_buf([start]);
        Self {
            start,
            visited: BTreeSet::new(),
            pending,
            queues: SmallVec::new(),
            holds: Vec::new(),
            refusal: None,
        }
    }

    /// The next exchange to ask.
    pub fn next_exchange(&mut self) -> Option<ExchangeId> {
        self.pending.pop()
    }

    pub fn follow(&mut self, exchange: ExchangeId, hop: Hop) {
        let targets = match hop {
            Hop::To(targets) => targets,
            Hop::Hold(name, delay) => return self.holds.push((exchange, name, delay)),
            Hop::Refuse(error) => return self.refusal = Some(error),
        };
        for target in targets {
            match target {
                Target::Queue(queue) => self.queues.push(queue),
                Target::Exchange(next) if next != self.start && self.visited.insert(next) => {
                    self.pending.push(next)
                }
                Target::Exchange(_) => {}
            }
        }
        if self.queues.len() > 1 {
            self.queues.sort_unstable();
            self.queues.dedup();
        }
    }

    /// Where the message goes. A schedule id names one message, so only the first hold gets `id`.
    pub fn into_destinations(
        self,
        vhost: &Name,
        shards: u16,
        action: &Action,
        mut id: Option<Named>,
    ) -> Destinations {
        let queues =
            self.queues.into_iter().map(|queue| Destination { lane: queue.into(), action: action.clone() });
        let holds = self.holds.into_iter().map(|(exchange, exchange_name, delay)| {
            let hold = Hold {
                vhost: vhost.clone(),
                exchange,
                exchange_name,
                until: Until::After(delay),
                id: id.take(),
            };
            hold.into_destination(shards)
        });
        queues.chain(holds).collect()
    }
}
