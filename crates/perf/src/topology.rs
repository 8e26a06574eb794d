//! The queues, exchange and bindings of a run: their names, their making and their removal.

use std::sync::Arc;

use amq_protocol::{
    protocol::{basic, exchange, queue},
    types::{AMQPValue, FieldTable, ShortString},
};
use anyhow::Result;
use tokio::task::JoinSet;

use crate::{
    args::{Args, ExchangeType, Workload},
    client::Request,
    trial::Trial,
};

/// Long lists of declarations are spread over connections, so that a broker can commit them in groups.
const MAX_CONNECTIONS: usize = 64;
const MIN_CALLS_PER_CONNECTION: usize = 32;

#[derive(Clone, Copy)]
pub struct Topology<'a> {
    pub args: &'a Args,
    pub name: &'a str,
}

impl Topology<'_> {
    /// The queue that consumers read.
    pub fn queue(self, index: u32) -> ShortString {
        format!("{}.{index}", self.name).into()
    }

    /// The queue that publishes reach first.
    fn entrance(self, index: u32) -> ShortString {
        if self.args.ttl.is_some() { format!("{}.{index}.wait", self.name).into() } else { self.queue(index) }
    }

    /// The method and the headers that take a message to queue `index`.
    pub fn address(self, index: u32) -> (basic::Publish, FieldTable) {
        let mut headers = FieldTable::default();
        let (exchange, routing_key) = match self.args.exchange_type() {
            None => ("", self.entrance(index)),
            Some(_) => (self.name, format!("perf.{index}.event").into()),
        };
        if self.args.exchange == Some(ExchangeType::Headers) {
            headers.insert("target".into(), text(&index.to_string()));
        }
        (basic::Publish { exchange: exchange.into(), routing_key, ..Default::default() }, headers)
    }

    pub fn declare_queue(self, index: u32) -> queue::Declare {
        let mut arguments = FieldTable::default();
        if let Some(queue_type) = &self.args.queue_type {
            arguments.insert("x-queue-type".into(), text(queue_type));
        }
        if let Some(priority) = self.args.max_priority {
            arguments.insert("x-max-priority".into(), AMQPValue::LongInt(priority.into()));
        }
        for (key, value) in &self.args.queue_arg {
            arguments.insert(key.clone(), value.clone());
        }
        queue::Declare { queue: self.queue(index), durable: true, arguments, ..Default::default() }
    }

    fn declare_queues(self) -> Vec<queue::Declare> {
        let mut queues: Vec<_> = (0..self.args.queues).map(|index| self.declare_queue(index)).collect();
        if let Some(ttl) = self.args.ttl {
            queues.extend((0..self.args.queues).map(|index| {
                let mut declare = queue::Declare { queue: self.entrance(index), ..self.declare_queue(index) };
                (declare.arguments)
                    .insert("x-message-ttl".into(), AMQPValue::LongLongInt(ttl.into()))
                    .insert("x-dead-letter-exchange".into(), text(""))
                    .insert("x-dead-letter-routing-key".into(), text(self.queue(index).as_str()));
                declare
            }));
        }
        queues
    }

    fn declare_exchange(self) -> Option<exchange::Declare> {
        let mut kind = match self.args.exchange_type()? {
            ExchangeType::Direct => "direct",
            ExchangeType::Fanout => "fanout",
            ExchangeType::Topic => "topic",
            ExchangeType::Headers => "headers",
        };
        let mut arguments = FieldTable::default();
        if self.args.delay.is_some() {
            arguments.insert("x-delayed-type".into(), text(kind));
            kind = "x-delayed-message";
        }
        let (exchange, kind) = (self.name.into(), kind.into());
        Some(exchange::Declare { exchange, kind, durable: true, arguments, ..Default::default() })
    }

    /// Binding `number` matches the messages for the queue of that number, so those past the last queue
    /// look like the others and match nothing.
    fn bind(self, number: u64) -> queue::Bind {
        let mut arguments = FieldTable::default();
        let routing_key = match self.args.exchange {
            Some(ExchangeType::Topic) if number.is_multiple_of(2) => format!("perf.{number}.*"),
            Some(ExchangeType::Topic) => format!("*.{number}.#"),
            Some(ExchangeType::Headers) => {
                arguments.insert("x-match".into(), text("all"));
                arguments.insert("target".into(), text(&number.to_string()));
                String::new()
            }
            _ => format!("perf.{number}.event"),
        };
        queue::Bind {
            queue: self.entrance((number % u64::from(self.args.queues)) as u32),
            exchange: self.name.into(),
            routing_key: routing_key.into(),
            nowait: false,
            arguments,
        }
    }
}

fn text(value: &str) -> AMQPValue {
    AMQPValue::LongString(value.into())
}

/// Declares everything, and returns how many messages the queues already hold.
pub async fn declare(trial: &Arc<Trial>) -> Result<u64> {
    let topology = trial.topology();
    let queues = call_all(trial, topology.declare_queues()).await?;
    if let Some(exchange) = topology.declare_exchange() {
        call_all(trial, vec![exchange]).await?;
        let bindings = u64::from(trial.args.queues) + u64::from(trial.args.bindings);
        call_all(trial, (0..bindings).map(|number| topology.bind(number)).collect()).await?;
    }
    Ok(queues.iter().map(|queue| u64::from(queue.message_count)).sum())
}

pub async fn remove(trial: &Arc<Trial>) -> Result<()> {
    let (args, topology) = (&trial.args, trial.topology());
    let (declared, measured) = {
        let tally = trial.tally.lock();
        (tally.declared, tally.finished)
    };
    // Queues with a chosen name may hold an earlier run's backlog, which a failed run must not destroy.
    if args.keep || args.consumers == 0 || (args.name.is_some() && !measured) {
        return Ok(());
    }
    let queues: Vec<_> = match args.workload {
        Workload::Messages => topology.declare_queues().into_iter().rev().map(|queue| queue.queue).collect(),
        _ => (0..declared).map(|index| topology.queue(index)).collect(),
    };
    if let Some(exchange::Declare { exchange, .. }) = topology.declare_exchange() {
        call_all(trial, vec![exchange::Delete { exchange, ..Default::default() }]).await?;
    }
    let deletes = queues.into_iter().map(|queue| queue::Delete { queue, ..Default::default() });
    call_all(trial, deletes.collect()).await?;
    Ok(())
}

async fn call_all<R>(trial: &Arc<Trial>, requests: Vec<R>) -> Result<Vec<R::Reply>>
where
    R: Request<Reply: Send> + Clone + Send + 'static,
{
    let mut tasks = JoinSet::new();
    for share in requests.chunks(requests.len().div_ceil(MAX_CONNECTIONS).max(MIN_CALLS_PER_CONNECTION)) {
        let (trial, share) = (trial.clone(), share.to_vec());
        tasks.spawn(async move {
            let (mut client, mut replies) = (trial.connect(0).await?, Vec::new());
            for request in share {
                replies.push(client.call(request).await?);
            }
            client.close().await?;
            anyhow::Ok(replies)
        });
    }
    let mut replies = Vec::new();
    while let Some(share) = tasks.join_next().await {
        replies.extend(share??);
    }
    Ok(replies)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::args::tests::parse;

    #[test]
    fn with_a_ttl_messages_enter_one_queue_and_are_read_from_another() {
        let topology = Topology { args: &parse("--ttl 50").unwrap(), name: "perf" };
        let [read, wait] = &topology.declare_queues()[..] else { panic!("expected two queues") };
        assert_eq!(topology.address(0).0.routing_key, wait.queue);
        assert_eq!(wait.arguments.inner()["x-dead-letter-routing-key"], text(read.queue.as_str()));
    }

    #[test]
    fn a_delay_wraps_the_chosen_type_of_exchange() {
        let topology = Topology { args: &parse("--delay 5 --exchange topic").unwrap(), name: "perf" };
        let exchange = topology.declare_exchange().unwrap();
        assert_eq!(exchange.kind.as_str(), "x-delayed-message");
        assert_eq!(exchange.arguments.inner()["x-delayed-type"], text("topic"));
    }
}
