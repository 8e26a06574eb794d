//! What shard leaders do unasked: tick, route, forward and forget.

use leveret_model::catalog::{PARKED_QUEUE, VhostCommand};
use leveret_model::ids::ShardId;
use leveret_model::shard::{Action, Command, Destination, Destinations, LaneId, Move, Outcome, Start};
use leveret_model::time::Millis;

use super::{Cluster, SHARDS, shard_ids};
use crate::messages::table;

impl Cluster {
    /// Lets time pass, and does each thing when it falls due.
    pub fn advance(&mut self, millis: u64) {
        let end = self.now.after(Millis(millis));
        self.run_until_quiet();
        while self.now < end {
            self.now = shard_ids().map(|shard| self.shard(shard).next_due()).fold(end, Ord::min);
            self.run_until_quiet();
        }
    }

    pub fn run_until_quiet(&mut self) {
        let is_quiet = (0..10_000).any(|_| shard_ids().filter(|shard| self.lead(*shard)).count() == 0);
        assert!(is_quiet, "the shards never run out of work");
    }

    /// Routes up to `most` of the shard's moves.
    pub fn route_command(&mut self, shard: ShardId, most: usize) -> Option<Command> {
        let moves: Vec<_> = self.shard(shard).unrouted().take(most).collect();
        let first = moves.first()?.0;
        Some(Command::Route { first, destinations: moves.iter().map(|(_, item)| self.route(item)).collect() })
    }

    /// Offers up to `most` of a lane's parcels to their target. Returns the offer, and the word for the source.
    pub fn offer(&mut self, source: ShardId, lane: LaneId, most: usize) -> (Command, Command) {
        let parcels: Vec<_> = self.shard(source).parcels(lane, 0).take(most).collect();
        let last = parcels.last().unwrap().0;
        let accept = Command::Accept { source, queue: lane.queue, parcels };
        let word = match self.ask(lane.shard, accept.clone()) {
            Some(Outcome::Accepted { next }) => Command::Delivered { lane, next, full: next <= last },
            Some(Outcome::Gone { next }) => Command::Stranded { lane, next },
            other => panic!("an offer came to {other:?}"),
        };
        (accept, word)
    }

    /// Returns whether it got anything done.
    fn lead(&mut self, shard: ShardId) -> bool {
        let mut busy = self.shard(shard).next_due() <= self.now;
        if busy {
            self.ask(shard, Command::Tick);
        }
        for (id, queue) in self.shard(shard).departed().clone() {
            self.change(VhostCommand::ForgetQueue { name: queue.name, id }).unwrap();
        }
        if let Some(route) = self.route_command(shard, 500) {
            self.ask(shard, route);
            busy = true;
        }
        for lane in self.shard(shard).lanes(..).collect::<Vec<_>>() {
            let first = |cluster: &Self| cluster.shard(shard).parcels(lane, 0).next().map(|(at, _)| at);
            let before = first(self);
            let most = if self.shard(shard).is_lane_full(lane) { 8 } else { 500 };
            let (_, delivered) = self.offer(shard, lane, most);
            self.ask(shard, delivered);
            busy |= first(self) != before;
        }
        busy
    }

    fn route(&mut self, item: &Move) -> Destinations {
        let found = item.start(self.vhost()).and_then(|start| match start {
            Start::Queue(queue) => Ok(Destination::only(queue, Action::Forward)),
            Start::Exchange(exchange) => item.destinations(self.walk(exchange, &item.message), SHARDS),
        });
        found.unwrap_or_else(|reason| {
            self.declare(PARKED_QUEUE, table!());
            Destination::only(self.address(PARKED_QUEUE), Action::Park(reason))
        })
    }
}
