//! Replicas that differ find out.

use leveret_model::ids::{QueueId, RunId, ShardId};
use leveret_model::message::{Message, Properties};
use leveret_model::runs::Proposal;
use leveret_model::shard::{Changes, Command, Dissent, Effects, Seal, Shard, ShardChange, ShardEntry};
use leveret_model::time::Time;

use crate::support::Memory;

const RUN: RunId = RunId(1);
const QUEUE: QueueId = QueueId(1);

struct Replica {
    shard: Shard,
    proposals: u64,
}

impl Replica {
    /// It has sealed a queue with this many messages.
    fn holding(count: usize) -> Self {
        let mut replica = Self { shard: Shard::load(ShardId(0), Box::new(Memory::default())), proposals: 0 };
        let messages = vec![Message::new(b"", b"orders", Properties::NONE, b"tea"); count].into();
        replica.apply(1, Command::Enqueue { queues: [QUEUE][..].into(), messages });
        replica.apply(10, Command::Tick);
        replica
    }

    fn apply(&mut self, second: u64, command: Command) -> Effects {
        let (vhost, name, settings) = ("/".into(), "orders".into(), Box::default());
        let list =
            vec![ShardChange::BeginRun(RUN), ShardChange::CreateQueue { id: QUEUE, vhost, name, settings }];
        let proposal = Proposal { run: RUN, number: self.proposals, seen: 0, commands: vec![command] };
        self.proposals += 1;
        let mut effects = Effects::default();
        let entry = ShardEntry::V1 { changes: Changes { first: 0, list }, proposal };
        self.shard.apply(Time(second * 1_000_000), entry, &mut effects);
        effects
    }
}

#[test]
fn only_a_replica_with_another_state_contradicts_a_seal() {
    let seal = Replica::holding(2).shard.seal();
    assert_eq!(Replica::holding(2).apply(10, Command::Compare(7, seal)).dissent, []);
    assert_eq!(Replica::holding(1).apply(10, Command::Compare(7, seal)).dissent, [(7, seal)]);
}

#[test]
fn comparing_seals_makes_no_new_one_so_an_idle_shard_stays_idle() {
    let mut replica = Replica::holding(1);
    let seal = replica.shard.seal();
    for second in [20, 30] {
        replica.apply(second, Command::Compare(7, seal));
    }
    assert_eq!(replica.shard.seal(), seal);
}

#[test]
fn a_replica_is_outvoted_only_by_a_majority_that_agrees() {
    let seal = |time, hash| Seal { time: Time(time), hash };
    let mut dissent = Dissent::default();
    assert!(!dissent.outvotes(2, seal(1, 5), 3));
    assert!(!dissent.outvotes(2, seal(1, 5), 3));
    assert!(!dissent.outvotes(3, seal(1, 6), 3));
    assert!(!dissent.outvotes(3, seal(2, 5), 3));
    assert!(dissent.outvotes(2, seal(2, 5), 3));
}
