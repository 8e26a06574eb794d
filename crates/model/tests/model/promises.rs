//! The design's promises, under random traffic and a forwarder that loses answers and repeats itself.

use std::collections::BTreeMap;

use leveret_model::catalog::PARKED_QUEUE;
use leveret_model::ids::ShardId;
use leveret_model::queue::{Delivery, Settlement};
use leveret_model::shard::{Action, Command, ConsumerEvent, Destination, Effects};
use leveret_model::time::{Millis, Time};
use rand::Rng;
use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, IteratorRandom};

use crate::cluster::{Cluster, Consumer, SHARDS};
use crate::messages::{Handy, message, table, to};
use crate::support::with_seeds;

const PREFETCH: u16 = 3;
const LADDER_TTL: u64 = 50;
/// Their consumers reject, requeue and leave. Those of the other queues only acknowledge.
const UNRULY: [&str; 2] = ["work", "orphans"];
const ORDERLY: [&str; 7] = ["dead", "narrow", "climbed", "committed", "alarm", "echo", PARKED_QUEUE];
const LIMITS: [(&str, u64); 2] = [("work", 8), ("narrow", 2)];

struct Client {
    queue: &'static str,
    consumer: Consumer,
    held: Vec<Delivery>,
}

struct World<'a> {
    random: &'a mut StdRng,
    cluster: Cluster,
    clients: Vec<Client>,
    /// What a forwarder once sent, and may send again.
    echoes: Vec<(ShardId, Command)>,
    count: u64,
    /// By the queue that they were published to, or that they must reach.
    sent: BTreeMap<&'static str, Vec<u64>>,
    acknowledged: BTreeMap<&'static str, Vec<u64>>,
    due: BTreeMap<u64, Time>,
    /// The message that last had each schedule id.
    ids: BTreeMap<String, u64>,
}

impl<'a> World<'a> {
    fn new(random: &'a mut StdRng) -> Self {
        let mut cluster = Cluster::seeded(random.random());
        cluster.declare_exchange("dying", "fanout", table!()).unwrap();
        cluster.declare_delayed("later");
        let retrying = table!("x-delayed-retry-type" => "returned", "x-delayed-retry-min" => 10, "x-delivery-limit" => 2);
        cluster.declare("work", retrying.with("x-dead-letter-exchange", "dying").with("x-max-length", 8));
        cluster.declare("orphans", table!("x-dead-letter-exchange" => "missing", "x-max-priority" => 3));
        cluster.declare("narrow", table!("x-max-length" => 2, "x-overflow" => "reject-publish"));
        cluster.declare_dying_into("ladder", "climbed", table!("x-message-ttl" => LADDER_TTL as i64));
        ORDERLY.iter().filter(|queue| **queue != "narrow").for_each(|queue| cluster.declare(queue, table!()));
        for (exchange, queue) in
            [("dying", "dead"), ("dying", "narrow"), ("later", "alarm"), ("later", "echo")]
        {
            cluster.bind(exchange, queue, "");
        }
        let client = |queue| Client { queue, consumer: cluster.consume(queue, PREFETCH), held: Vec::new() };
        let clients = UNRULY.into_iter().chain(UNRULY).chain(ORDERLY).map(client).collect();
        let (echoes, sent, acknowledged, due, ids) = Default::default();
        Self { random, cluster, clients, echoes, count: 0, sent, acknowledged, due, ids }
    }

    fn publish(&mut self) {
        self.count += 1;
        let (number, body, now) = (self.count, self.count.to_string(), self.cluster.now);
        let wait = self.random.random_range(1..300);
        let queue =
            *["work", "work", "orphans", "climbed", "committed", "alarm"].choose(self.random).unwrap();
        self.sent.entry(queue).or_default().push(number);
        let message = match queue {
            "committed" => {
                let to_queue = Destination::only(self.cluster.address(queue), Action::Publish);
                self.cluster.ask(ShardId(0), Command::Commit("/".into(), vec![(to(queue, &body), to_queue)]));
                return;
            }
            "climbed" => {
                self.due.insert(number, now.after(Millis(LADDER_TTL)));
                to("ladder", &body)
            }
            "alarm" => {
                let id = self.schedule_id();
                self.withdraw(&id);
                self.ids.insert(id.clone(), number);
                self.due.insert(number, now.after(Millis(wait)));
                message("later", "", &body)
                    .with_headers(table!("x-delay" => wait as i64, "x-schedule-id" => &*id))
            }
            _ if self.random.random() => to(queue, &body).expiring(wait - 1),
            _ => to(queue, &body).with_priority(wait as u8 % 4),
        };
        assert!(self.cluster.publish(message));
    }

    fn schedule_id(&mut self) -> String {
        self.random.random_range(0..8).to_string()
    }

    fn held_as(&self, id: &str) -> Option<u64> {
        self.ids.get(id).copied().filter(|number| self.due[number] > self.cluster.now)
    }

    /// Expects never to see the message that is held under the id. Returns whether there is one.
    fn withdraw(&mut self, id: &str) -> bool {
        let Some(held) = self.held_as(id) else { return false };
        self.ids.remove(id);
        self.sent.entry("alarm").or_default().retain(|number| *number != held);
        true
    }

    fn change_schedule(&mut self) {
        let id = self.schedule_id();
        if self.random.random() {
            assert_eq!(self.cluster.unschedule(&id), self.withdraw(&id));
        } else {
            let (held, due) =
                (self.held_as(&id), self.cluster.now.after(Millis(self.random.random_range(1..200))));
            assert_eq!(self.cluster.reschedule(&id, due), held.is_some());
            self.due.extend(held.map(|number| (number, due)));
        }
    }

    fn settle(&mut self, index: usize, is_calm: bool) {
        use Settlement::{Ack, Discard, Fail, Return};
        let client = &mut self.clients[index];
        if client.held.is_empty() {
            return;
        }
        let is_unruly = !is_calm && UNRULY.contains(&client.queue);
        if is_unruly && self.random.random_bool(0.1) {
            self.cluster.release(client.consumer, client.held.choose(self.random).unwrap().mark.number);
            client.consumer = self.cluster.consume(client.queue, PREFETCH);
            return client.held.clear();
        }
        let how = if is_unruly { *[Ack, Discard, Fail, Return].choose(self.random).unwrap() } else { Ack };
        let delivery = client.held.remove(0);
        self.cluster.settle(client.consumer, how, delivery.mark.number);
        if how == Ack {
            self.acknowledged.entry(client.queue).or_default().push(delivery.message.text().parse().unwrap());
        }
    }

    /// One step of a leader that may fail at any point.
    fn forward(&mut self) {
        let (shard, most) = (ShardId(self.random.random_range(0..SHARDS)), self.random.random_range(1..6));
        if let Some(route) = self.cluster.route_command(shard, most) {
            self.send_or_lose(shard, route);
        }
        if let Some(lane) = self.cluster.shard(shard).lanes(..).choose(self.random) {
            let (accept, delivered) = self.cluster.offer(shard, lane, most);
            self.echoes.push((lane.shard, accept));
            self.send_or_lose(shard, delivered);
        }
        let recent = &self.echoes[self.echoes.len().saturating_sub(20)..];
        if let Some((shard, command)) = recent.choose(self.random).cloned() {
            self.cluster.ask(shard, command);
        }
    }

    fn send_or_lose(&mut self, shard: ShardId, command: Command) {
        self.echoes.push((shard, command.clone()));
        if self.random.random_bool(0.6) {
            self.cluster.ask(shard, command);
        }
    }

    fn restart_node(&mut self) {
        self.cluster.restart_node();
        for client in &mut self.clients {
            client.consumer = self.cluster.consume(client.queue, PREFETCH);
            client.held.clear();
        }
    }

    fn receive(&mut self) {
        for client in &mut self.clients {
            for delivery in self.cluster.deliveries(client.consumer) {
                let due = self.due.get(&delivery.message.text().parse().unwrap());
                assert!(
                    due.is_none_or(|due| *due <= self.cluster.now),
                    "{} came early",
                    delivery.message.text()
                );
                client.held.push(delivery);
            }
            assert!(client.held.len() <= PREFETCH.into());
        }
        // Messages that come back may take a queue that refuses publishes past its limit.
        let returned = |queue| if queue == "narrow" { u64::from(PREFETCH) } else { 0 };
        LIMITS
            .iter()
            .for_each(|(queue, max)| assert!(self.cluster.report(queue).ready <= max + returned(*queue)));
    }

    fn assert_nothing_is_late(&mut self) {
        self.cluster.run_until_quiet();
        for queue in ["alarm", "climbed"] {
            let due = self
                .sent
                .get(queue)
                .into_iter()
                .flatten()
                .filter(|number| self.due[number] <= self.cluster.now);
            assert_eq!(self.cluster.report(queue).counters.published, due.count() as u64);
        }
    }

    fn assert_a_snapshot_repeats_what_is_held(&mut self) {
        for Client { consumer, held, .. } in &self.clients {
            let replicas = &mut self.cluster.shards[usize::from(consumer.queue.shard.0)];
            replicas.checkpoint(0);
            replicas.restart();
            let mut effects = Effects::for_run(Some(self.cluster.run));
            replicas.shard().redeliver(consumer.queue.id, &mut effects);
            let events = effects.events.into_iter().flat_map(|(_, events)| events);
            let own = events.filter(|(id, _)| *id == consumer.id).map(|(_, event)| event);
            assert!(own.eq(held.iter().cloned().map(ConsumerEvent::Delivery)));
        }
    }

    fn drain(&mut self) {
        self.cluster.advance(1000);
        self.receive();
        while self.clients.iter().any(|client| !client.held.is_empty()) {
            (0..self.clients.len()).for_each(|index| self.settle(index, true));
            self.cluster.run_until_quiet();
            self.receive();
        }
    }
}

#[test]
fn every_message_reaches_each_target_once_in_order_and_on_time() {
    with_seeds(10, |random| {
        let mut world = World::new(random);
        for _ in 0..1000 {
            match world.random.random_range(0..200) {
                0..55 => world.publish(),
                55..63 => world.change_schedule(),
                63..145 => {
                    let index = world.random.random_range(0..world.clients.len());
                    world.settle(index, false);
                }
                145..175 => world.forward(),
                175..194 => world.cluster.now.0 += world.random.random_range(0..20_000),
                194..198 => world.assert_nothing_is_late(),
                198 => world.assert_a_snapshot_repeats_what_is_held(),
                _ => world.restart_node(),
            }
            world.receive();
        }
        world.drain();

        let World { sent, acknowledged, mut cluster, .. } = world;
        let all = |queues: &[&str]| {
            let mut numbers: Vec<_> = queues.iter().flat_map(|queue| &acknowledged[queue]).copied().collect();
            numbers.sort_unstable();
            numbers
        };
        assert_eq!(all(&["work", "dead"]), sent["work"]);
        assert_eq!(acknowledged["narrow"], acknowledged["dead"]);
        assert_eq!(all(&["orphans", PARKED_QUEUE]), sent["orphans"]);
        assert_eq!(acknowledged["climbed"], sent["climbed"]);
        assert_eq!(acknowledged["committed"], sent["committed"]);
        assert_eq!((all(&["alarm"]), all(&["echo"])), (sent["alarm"].clone(), sent["alarm"].clone()));
        cluster.shards.iter_mut().for_each(|replicas| replicas.assert_only_records_stored());
    });
}
