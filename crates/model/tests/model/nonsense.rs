//! Whatever the log holds, replicas neither stop nor part ways.

use leveret_model::ids::{ConsumerId, ExchangeId, Name, QueueId, RunId, ShardId};
use leveret_model::message::{Message, ParkReason};
use leveret_model::queue::{
    Mark, Overflow, QueueCommand, QueueSettings, Redrive, RedriveFilter, Retry, Settlement, Subscription,
};
use leveret_model::runs::Proposal;
use leveret_model::shard::{
    Action, Changes, Command, Destination, Destinations, Hold, LaneId, Named, Parcel, Shard, ShardChange,
    ShardEntry, Until,
};
use leveret_model::time::{Millis, Time};
use rand::Rng;
use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, IteratorRandom};

use crate::messages::{Handy, table, to};
use crate::replicas::Replicas;
use crate::support::with_seeds;

struct Dice<'a> {
    random: &'a mut StdRng,
    now: Time,
    newest_queue: u64,
    queues: Vec<QueueId>,
}

impl Dice<'_> {
    fn below(&mut self, end: u64) -> u64 {
        self.random.random_range(0..end)
    }

    fn flag(&mut self) -> bool {
        self.random.random()
    }

    fn pick<T: Clone>(&mut self, options: &[T]) -> T {
        options.choose(self.random).unwrap().clone()
    }

    fn sometimes<T>(&mut self, make: impl FnOnce(&mut Self) -> T) -> Option<T> {
        (self.below(3) == 0).then(|| make(self))
    }

    fn some<T, C: FromIterator<T>>(&mut self, most: u64, make: fn(&mut Self) -> T) -> C {
        (0..self.below(most + 1)).map(|_| make(self)).collect()
    }

    /// Mostly the right number.
    fn near(&mut self, right: u64) -> u64 {
        match self.below(30) {
            0 => u64::MAX,
            1 | 2 => right.saturating_sub(self.below(4)),
            3 => right + self.below(4),
            _ => right,
        }
    }

    fn number(&mut self) -> u64 {
        let number = self.below(12);
        self.near(number)
    }

    fn span(&mut self) -> Millis {
        Millis(self.pick(&[0, 3, 40, 500]))
    }

    fn time(&mut self) -> Time {
        Time(self.now.0 - 20_000 + self.below(300_000))
    }

    fn name(&mut self) -> Name {
        self.pick(&["a", "b", "c", "d"]).into()
    }

    fn queue(&mut self) -> QueueId {
        let known = self.queues.choose(self.random).copied().filter(|_| self.below(20) > 0);
        known.unwrap_or_else(|| QueueId(self.below(self.newest_queue + 3)))
    }

    fn run(&mut self) -> RunId {
        RunId(self.below(2))
    }

    fn consumer(&mut self) -> ConsumerId {
        ConsumerId { run: self.run(), number: self.below(2) }
    }

    fn message(&mut self) -> Message {
        if self.below(30) == 0 {
            let junk: Vec<u8> = self.some(40, |dice| dice.below(4) as u8);
            return leveret_model::codec::decode(&leveret_model::codec::encode(&junk)).unwrap();
        }
        let length = if self.below(40) == 0 { 400_000 } else { self.below(200) as usize };
        let headers = table!("x-deduplication-header" => self.below(50) as i64, "x-delay" => 5);
        let mut message = to("a", &"x".repeat(length)).with_priority(self.below(4) as u8);
        if let Some(ttl) = self.sometimes(Self::span) {
            message = message.expiring(ttl.0);
        }
        match self.below(3) {
            0 => message.with_headers(headers),
            1 => message.parked(ParkReason::DeliveryLimit, Some(&self.name()), self.now),
            _ => message,
        }
    }

    fn settings(&mut self) -> Box<QueueSettings> {
        let retry = |dice: &mut Self| Retry {
            on_failure: dice.flag(),
            on_return: dice.flag(),
            min: dice.span(),
            max: dice.span(),
            multiplier: dice.pick(&[None, Some(2.0), Some(f64::NAN)]),
            jitter: dice.pick(&[0.0, 0.5, 7.0]),
        };
        Box::new(QueueSettings {
            auto_delete: self.below(8) == 0,
            message_ttl: self.sometimes(Self::span),
            expires: self.sometimes(|dice| Millis(dice.below(300))),
            max_length: self.sometimes(Self::number),
            max_length_bytes: self.sometimes(|dice| dice.pick(&[0, 500, 1 << 20])),
            overflow: self.pick(&[
                Overflow::DropHead,
                Overflow::RejectPublish,
                Overflow::RejectPublishDeadLetter,
            ]),
            max_priority: self.pick(&[0, 2, 255]),
            dead_letter_exchange: self.flag().then(|| self.name()),
            dead_letter_routing_key: self.sometimes(Self::name),
            delivery_limit: self.sometimes(|dice| dice.below(3) as u32),
            counts_deliveries: self.flag(),
            single_active_consumer: self.below(4) == 0,
            consumer_timeout: self.sometimes(Self::span),
            retry: self.sometimes(retry).map(Box::new),
            deduplication: self.sometimes(Self::span),
        })
    }

    fn change(&mut self) -> ShardChange {
        let create = |dice: &mut Self, id| ShardChange::CreateQueue {
            id,
            vhost: "/".into(),
            name: dice.name(),
            settings: dice.settings(),
        };
        match self.below(10) {
            _ if self.queues.len() < 3 && self.flag() => {
                self.newest_queue += 1;
                create(self, QueueId(self.newest_queue))
            }
            0..4 => ShardChange::BeginRun(self.run()),
            4 => ShardChange::EndRun(self.run()),
            5 => {
                let id = self.queue();
                create(self, id)
            }
            6 => ShardChange::DeleteQueue(self.queue()),
            7 => ShardChange::DeleteExchange { id: ExchangeId(self.below(3)), park: self.flag() },
            _ => ShardChange::ConfigureQueue { id: self.queue(), settings: self.settings() },
        }
    }

    fn named(&mut self) -> Named {
        Named { vhost: "/".into(), id: self.name(), writable: self.sometimes(|_| [ExchangeId(1)].into()) }
    }

    fn hold(&mut self) -> Box<Hold> {
        let until = if self.flag() { Until::After(self.span()) } else { Until::At(self.time()) };
        let (exchange, id) = (ExchangeId(self.below(3)), self.flag().then(|| self.named()));
        Box::new(Hold { vhost: "/".into(), exchange, exchange_name: self.name(), until, id })
    }

    fn action(&mut self) -> Action {
        match self.below(5) {
            0 => Action::Publish,
            1 => Action::Forward,
            2 => Action::Park(ParkReason::NoRoute),
            3 => Action::Hold(self.hold()),
            _ => Action::Unschedule(Box::new(self.named())),
        }
    }

    fn lane(&mut self) -> LaneId {
        LaneId { shard: ShardId(self.below(2) as u16), queue: self.pick(&[None, Some(QueueId(1))]) }
    }

    fn destinations(&mut self) -> Destinations {
        self.some(2, |dice| Destination { lane: dice.lane(), action: dice.action() })
    }

    fn queue_command(&mut self) -> QueueCommand {
        use Settlement::{Ack, Discard, Fail, Return, Unseen};
        let consumer = self.consumer();
        match self.below(40) {
            0 => QueueCommand::Touch,
            1 => QueueCommand::Purge,
            2 => QueueCommand::Delete { if_unused: self.flag(), if_empty: self.flag() },
            3..9 => {
                let (prefetch, priority) = (self.below(4) as u16, self.below(2) as i64);
                let (exclusive, timeout) = (self.below(6) == 0, self.sometimes(Self::span));
                QueueCommand::Consume(
                    consumer,
                    Subscription { prefetch, credit: 2 << 20, priority, exclusive, timeout },
                )
            }
            9..14 => QueueCommand::Get(consumer),
            14 | 15 => QueueCommand::SetPrefetch(consumer, self.below(4) as u16),
            16 | 17 => {
                let mark = Mark { number: self.number(), bytes: self.number() };
                QueueCommand::Written { consumer, mark, credit: self.number() }
            }
            18 | 19 => QueueCommand::Cancel(consumer),
            20..24 => QueueCommand::Release { consumer, unseen: self.number() },
            24..27 => {
                let filter = RedriveFilter { origin: self.sometimes(Self::name), reason: None };
                let (count, target) = (self.sometimes(Self::number), self.sometimes(Self::name));
                QueueCommand::Redrive(Box::new(Redrive { filter, count, target }))
            }
            _ => {
                let how = self.pick(&[Ack, Discard, Fail, Return, Unseen]);
                QueueCommand::Settle(consumer, how, self.some(3, |dice| dice.number()..dice.number()))
            }
        }
    }

    fn command(&mut self, shard: &Shard) -> Command {
        match self.below(24) {
            0 => Command::Tick,
            1..6 => {
                Command::Enqueue { queues: self.some(2, Self::queue), messages: self.some(8, Self::message) }
            }
            6 | 7 => Command::Hold(self.hold(), self.message()),
            8 => Command::Unschedule(Box::new(self.named())),
            9 => Command::Reschedule(Box::new(self.named()), self.time()),
            10 => Command::Commit("/".into(), self.some(3, |dice| (dice.message(), dice.destinations()))),
            11 => {
                let first = self.near(shard.unrouted().next().map_or(0, |(number, _)| number));
                Command::Route { first, destinations: self.some(12, Self::destinations) }
            }
            12 => {
                let parcel = |dice: &mut Self| {
                    (dice.near(dice.now.0 / 1000), Parcel { message: dice.message(), action: dice.action() })
                };
                let (source, queue) = (self.lane().shard, self.flag().then(|| self.queue()));
                Command::Accept { source, queue, parcels: self.some(3, parcel) }
            }
            13 => {
                let (lane, next) = (self.lane(), self.below(shard.next_parcel() + 2));
                let next = self.near(next);
                if self.below(4) == 0 {
                    Command::Stranded { lane, next }
                } else {
                    Command::Delivered { lane, next, full: self.flag() }
                }
            }
            _ => Command::Queue(self.queue(), self.queue_command()),
        }
    }

    fn entry(&mut self, shard: &Shard) -> ShardEntry {
        self.queues = shard.reports().map(|(id, _)| id).collect();
        let live = (0..2).map(RunId).filter(|run| shard.runs().is_live(*run)).choose(self.random);
        let run = live.filter(|_| self.below(20) > 0).unwrap_or_else(|| self.run());
        let list = if live.is_none() || self.below(6) == 0 { self.some(2, Self::change) } else { Vec::new() };
        let number = self.near(shard.runs().answers(run, 0).len() as u64);
        let commands = (0..self.below(5)).map(|_| self.command(shard)).collect();
        ShardEntry::V1 {
            changes: Changes { first: self.near(shard.changes_applied()), list },
            proposal: Proposal { run, number, seen: number.saturating_sub(3), commands },
        }
    }
}

#[test]
fn a_checkpoint_plus_replay_equals_full_replay_whatever_the_log_holds() {
    with_seeds(25, |random| {
        let mut replicas = Replicas::new(ShardId(0), random.random());
        let mut dice = Dice { random, now: Time(1 << 50), newest_queue: 0, queues: Vec::new() };
        let mut deliveries = 0;
        for step in 0..400 {
            // A new leader's clock may be behind.
            dice.now = Time(dice.now.0 + dice.below(8000) - 2000);
            let entry = dice.entry(replicas.shard());
            deliveries += replicas.apply(dice.now, &entry, dice.run()).events.len();
            if step % 20 == 0 {
                replicas.assert_same_contents(dice.run());
            }
        }
        assert!(deliveries > 0, "the entries are too wild to reach a consumer");
    });
}
