//! Three replicas of one shard that treat their storage differently, and must agree on everything.

use bytes::Bytes;
use leveret_kv::Storage;
use leveret_model::codec::{decode, encode};
use leveret_model::ids::{RunId, ShardId};
use leveret_model::queue::Place;
use leveret_model::shard::{Effects, Shard, ShardEntry};
use leveret_model::time::Time;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use crate::support::Memory;

pub struct Replicas {
    id: ShardId,
    /// Never takes a checkpoint.
    plain: Shard,
    /// Takes them at random.
    saving: (Shard, Memory),
    /// Also starts again from its last one at random, and replays the log since.
    restarting: (Shard, Memory),
    log: Vec<(Time, Bytes)>,
    random: StdRng,
}

fn load(id: ShardId, memory: &Memory) -> Shard {
    Shard::load(id, Box::new(memory.clone()))
}

fn apply(shard: &mut Shard, time: Time, entry: &Bytes, run: Option<RunId>) -> Effects {
    let mut effects = Effects::for_run(run);
    shard.apply(time, decode(entry).unwrap(), &mut effects);
    effects
}

impl Replicas {
    pub fn new(id: ShardId, seed: u64) -> Self {
        let fresh = || {
            let memory = Memory::default();
            (load(id, &memory), memory)
        };
        let random = StdRng::seed_from_u64(seed);
        Self { id, plain: fresh().0, saving: fresh(), restarting: fresh(), log: Vec::new(), random }
    }

    pub fn shard(&self) -> &Shard {
        &self.restarting.0
    }

    pub fn apply(&mut self, time: Time, entry: &ShardEntry, run: RunId) -> Effects {
        let entry = encode(entry);
        let effects = apply(&mut self.plain, time, &entry, Some(run));
        for shard in [&mut self.saving.0, &mut self.restarting.0] {
            assert_eq!(apply(shard, time, &entry, Some(run)), effects);
            assert_eq!(shard.next_due(), self.plain.next_due());
            assert_eq!(shard.seal(), self.plain.seal());
            assert!(shard.reports().eq(self.plain.reports()));
        }
        self.log.push((time, entry));

        let cache_bytes = *[0, 4000, 300_000, 1 << 30].choose(&mut self.random).unwrap();
        match self.random.random_range(0..12) {
            0..3 => self.saving.1.write(self.saving.0.checkpoint(cache_bytes)),
            3 | 4 => self.checkpoint(cache_bytes),
            5 => self.restart(),
            _ => {}
        }
        effects
    }

    pub fn checkpoint(&mut self, cache_bytes: usize) {
        self.restarting.1.write(self.restarting.0.checkpoint(cache_bytes));
        self.log.clear();
    }

    pub fn restart(&mut self) {
        self.restarting.0 = load(self.id, &self.restarting.1);
        self.log.iter().for_each(|(time, entry)| drop(apply(&mut self.restarting.0, *time, entry, None)));
    }

    /// Compares every message that can be read, wherever it waits.
    pub fn assert_same_contents(&self, run: RunId) {
        let contents = |shard: &Shard| {
            let queues: Vec<_> = shard.reports().map(|(id, _)| id).collect();
            let mut held = Effects::for_run(Some(run));
            queues.iter().for_each(|id| shard.redeliver(*id, &mut held));
            (
                queues.iter().flat_map(|id| shard.browse(*id, Place::FRONT)).collect::<Vec<_>>(),
                held,
                shard.scheduled((Time(0), 0), |_| true).collect::<Vec<_>>(),
                shard.unrouted().collect::<Vec<_>>(),
                shard.lanes(..).flat_map(|lane| shard.parcels(lane, 0)).collect::<Vec<_>>(),
                (shard.outbox_report(), shard.departed().clone(), shard.runs().answers(run, 0)),
            )
        };
        let expected = contents(&self.plain);
        assert!(contents(&self.saving.0) == expected && contents(&self.restarting.0) == expected);
    }

    pub fn stored_bytes(&mut self) -> usize {
        self.checkpoint(0);
        let mut bytes = 0;
        self.restarting.1.scan(&[], &[0xff], &mut |_, value| {
            bytes += value.len();
            true
        });
        bytes
    }

    /// Nothing is stored but the shard's record, and one for each queue.
    pub fn assert_only_records_stored(&mut self) {
        self.checkpoint(0);
        self.saving.1.write(self.saving.0.checkpoint(1 << 20));
        let records = 1 + self.plain.reports().count();
        assert_eq!((self.saving.1.keys(), self.restarting.1.keys()), (records, records));
    }
}
