//! Storage in memory, and seeds. The crate's unit tests use this file too.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use bytes::Bytes;
use rand::SeedableRng;
use rand::rngs::StdRng;

use super::{Change, Storage};

/// Runs `test` with `count` seeds in a row. The last one printed is the one that failed.
pub fn with_seeds(count: u64, mut test: impl FnMut(&mut StdRng)) {
    let first = std::env::var("LEVERET_SEED").map_or(0, |seed| seed.parse().expect("a seed is a number"));
    for seed in first..first + count {
        println!("LEVERET_SEED={seed}");
        test(&mut StdRng::seed_from_u64(seed));
    }
}

#[derive(Default, Clone)]
pub struct Memory(Rc<RefCell<BTreeMap<Vec<u8>, Bytes>>>);

impl Memory {
    pub fn write(&self, changes: Vec<Change>) {
        let mut entries = self.0.borrow_mut();
        for change in changes {
            match change {
                Change::Put { key, value } => drop(entries.insert(key, value)),
                Change::Delete { key } => drop(entries.remove(&key)),
                Change::DeleteRange { from, to } => entries.extract_if(from..to, |_, _| true).for_each(drop),
            }
        }
    }

    pub fn keys(&self) -> usize {
        self.0.borrow().len()
    }
}

impl Storage for Memory {
    fn get(&self, key: &[u8]) -> Option<Bytes> {
        self.0.borrow().get(key).cloned()
    }

    fn scan(&self, from: &[u8], to: &[u8], visit: &mut dyn FnMut(&[u8], &[u8]) -> bool) {
        self.0.borrow().range(from.to_vec()..to.to_vec()).all(|(key, value)| visit(key, value));
    }
}
