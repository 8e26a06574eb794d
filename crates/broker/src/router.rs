//! Walks a batch of messages through the exchanges, asking each about all of its messages at once.

use std::collections::BTreeMap;

use leveret_model::ids::ExchangeId;
use leveret_model::message::Message;
use leveret_model::routing::Walk;

use crate::exchange_actor::Route;
use crate::node::Node;

impl Node {
    /// Routes each message from its exchange. It may stop short, after at least one, where the fan-out is wide.
    pub async fn route(&self, starts: &[(ExchangeId, &Message)]) -> Vec<Walk> {
        let mut walks: Vec<_> = starts.iter().map(|(exchange, _)| Walk::new(*exchange)).collect();
        loop {
            let mut questions: BTreeMap<ExchangeId, Vec<usize>> = BTreeMap::new();
            for (index, walk) in walks.iter_mut().enumerate() {
                while let Some(exchange) = walk.next_exchange() {
                    questions.entry(exchange).or_default().push(index);
                }
            }
            if questions.is_empty() {
                return walks;
            }
            for (exchange, mut indexes) in questions {
                indexes.retain(|index| *index < walks.len());
                let actor = self.exchanges.read().get(&exchange).cloned();
                let messages = indexes.iter().map(|index| starts[*index].1.clone()).collect();
                // An exchange that has just been deleted routes nowhere.
                let Some(actor) = actor else { continue };
                let Ok(hops) = actor.send(Route(messages)).await else { continue };
                if let Some(unanswered) = indexes.get(hops.len()) {
                    walks.truncate(*unanswered);
                }
                indexes.into_iter().zip(hops).for_each(|(index, hop)| walks[index].follow(exchange, hop));
            }
        }
    }
}
