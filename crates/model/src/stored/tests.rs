//! The stored collections against the standard ones, across checkpoints and restarts.

#[path = "../../tests/model/support.rs"]
mod support;

use std::collections::{BTreeMap, VecDeque};

use rand::Rng;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;

use self::support::{Memory, with_seeds};
use super::{Checkpoint, Disk, Fifo, Owner, Space, Table, Weighed};
use crate::codec::{decode_stored, encode};
use leveret_kv::{Change, Storage};

const SPACE: Space = Space::new(Owner::Queue, 7, 1);

impl Weighed for String {
    fn weight(&self) -> usize {
        self.len()
    }
}

fn value(random: &mut StdRng) -> String {
    let padding = if random.random_bool(0.01) { 70_000 } else { random.random_range(0..600) };
    random.random::<u64>().to_string() + &"x".repeat(padding)
}

fn save(random: &mut StdRng, memory: &Memory, disk: &mut Disk, save: impl FnOnce(&mut Checkpoint)) {
    let mut checkpoint = disk.begin_checkpoint();
    checkpoint.allowance = *[0, 2000, 150_000, usize::MAX].choose(random).unwrap();
    save(&mut checkpoint);
    memory.write(checkpoint.changes);
}

#[test]
fn a_table_is_an_ordered_map_whatever_it_has_cached() {
    with_seeds(40, |random| {
        let memory = Memory::default();
        let mut disk = Disk::new(Box::new(memory.clone()));
        let (mut table, mut model) = (Table::<u64, String>::new(SPACE), BTreeMap::new());
        let keys = *[8, 3000].choose(random).unwrap();
        for _ in 0..60 {
            let (action, burst) = (random.random_range(0..8), *[1, 5, 400].choose(random).unwrap());
            for _ in 0..burst {
                let key = random.random_range(0..keys);
                match action {
                    0..3 if !model.contains_key(&key) => {
                        table.insert(key, model.entry(key).or_insert(value(random)).clone());
                    }
                    3 => assert_eq!(table.remove(&disk, key), model.remove(&key)),
                    4 => model.remove(&key).into_iter().for_each(|_| table.forget(&disk, key)),
                    5 | 6 => assert_eq!(table.pop_first(&disk), model.pop_first()),
                    _ => assert_eq!(table.get(&disk, key).as_ref(), model.get(&key)),
                }
            }
            if random.random_bool(0.4) {
                save(random, &memory, &mut disk, |checkpoint| table.save(checkpoint));
                assert_eq!(memory.keys(), model.len());
                if random.random() {
                    table = decode_stored(&encode(&table));
                }
            }
            let from = random.random_range(0..keys);
            assert!(table.iter_from(&disk, from).eq(model.range(from..).map(|(k, v)| (*k, v.clone()))));
            assert_eq!(table.len(), model.len() as u64);
        }
        table.discard(&mut disk);
        save(random, &memory, &mut disk, |_| {});
        assert_eq!(memory.keys(), 0);
    });
}

#[test]
fn a_fifo_is_a_queue_whatever_it_has_cached() {
    with_seeds(40, |random| {
        let memory = Memory::default();
        let mut disk = Disk::new(Box::new(memory.clone()));
        let (mut fifo, mut model, mut number) = (Fifo::<String>::new(SPACE), VecDeque::new(), 0);
        for _ in 0..60 {
            let (pushes, burst) = (random.random_bool(0.55), *[1, 5, 400].choose(random).unwrap());
            for _ in 0..burst {
                if pushes {
                    number += random.random_range(1..4);
                    let item = value(random);
                    fifo.push(number, item.clone());
                    model.push_back((number, item));
                } else {
                    assert_eq!(fifo.first(&disk), model.front().map(|(number, item)| (*number, item)));
                    assert_eq!(fifo.pop(&disk), model.pop_front());
                }
            }
            if random.random_bool(0.4) {
                save(random, &memory, &mut disk, |checkpoint| fifo.save(checkpoint));
                assert_eq!(memory.keys() == 0, model.is_empty());
                if random.random() {
                    fifo = decode_stored(&encode(&fifo));
                }
            }
            let from = random.random_range(0..number + 2);
            assert!(fifo.iter_from(&disk, from).eq(model.iter().filter(|(at, _)| *at >= from).cloned()));
            assert_eq!(fifo.len(), model.len() as u64);
            // The outbox uses a lane's space again, perhaps before the next checkpoint.
            if random.random_bool(0.04) {
                std::mem::replace(&mut fifo, Fifo::new(SPACE)).discard(&mut disk);
                model.clear();
            }
        }
        fifo.discard(&mut disk);
        save(random, &memory, &mut disk, |_| {});
        assert_eq!(memory.keys(), 0);
    });
}
