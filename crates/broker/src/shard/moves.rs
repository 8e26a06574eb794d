//! Routes the moves of an outbox by this node's catalog.

use leveret_model::catalog::{CatalogCommand, PARKED_QUEUE, QueueOptions, VhostCommand};
use leveret_model::error::Error;
use leveret_model::ids::{Name, QueueAddress, RunId};
use leveret_model::shard::{Action, Destination, Destinations, Move, Start};

use crate::node::Node;

impl Node {
    /// The destinations of the first moves: at least one, and usually all.
    pub(super) async fn route_moves(&self, run: RunId, moves: &[Move]) -> Result<Vec<Destinations>, Error> {
        let starts: Vec<_> = {
            let catalog = self.catalog.read();
            moves.iter().map(|item| catalog.vhosts.get(&item.vhost).map(|vhost| item.start(vhost))).collect()
        };
        let through_exchanges = moves.iter().zip(&starts).filter_map(|(item, start)| match start {
            Some(Ok(Start::Exchange(exchange))) => Some((*exchange, &item.message)),
            _ => None,
        });
        let mut walks = self.route(&through_exchanges.collect::<Vec<_>>()).await.into_iter();

        let mut routed = Vec::with_capacity(moves.len());
        for (item, start) in moves.iter().zip(starts) {
            let destinations = match start {
                // Its virtual host has been deleted.
                None => Ok(Destinations::new()),
                Some(Err(reason)) => Err(reason),
                Some(Ok(Start::Queue(queue))) => Ok(Destination::only(queue, Action::Forward)),
                Some(Ok(Start::Exchange(_))) => match walks.next() {
                    Some(walk) => item.destinations(walk, self.shard_count()),
                    None => break,
                },
            };
            routed.push(match destinations {
                Ok(destinations) => destinations,
                Err(reason) => {
                    Destination::only(self.parked_queue(run, &item.vhost).await?, Action::Park(reason))
                }
            });
        }
        Ok(routed)
    }

    async fn parked_queue(&self, run: RunId, vhost: &Name) -> Result<QueueAddress, Error> {
        let find = || self.catalog.read().vhost(vhost)?.queue(PARKED_QUEUE, None).map(|queue| queue.address);
        if let Ok(queue) = find() {
            return Ok(queue);
        }
        let options = QueueOptions { durable: true, ..QueueOptions::default() };
        let declare =
            VhostCommand::DeclareQueue { name: PARKED_QUEUE.into(), options, by: None, shard: None };
        self.change_here(run, CatalogCommand::In(vhost.clone(), declare)).await?;
        find()
    }
}
