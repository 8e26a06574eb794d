//! What a seed stands for: a cluster, and the faults that befall it.

use std::time::Duration;

use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{Rng, SeedableRng};

use crate::fault::{Fault, RECIPES, Recipe, Victims};
use crate::lab::Need;

const FAULTS: usize = 11;
/// A long fault is alone for this long, unless the next comes on its heels.
const HEAD_START: Duration = Duration::from_millis(2_000);

#[derive(Debug, PartialEq)]
pub struct Schedule {
    pub nodes: usize,
    pub shards: u16,
    pub skewed: usize,
    pub faults: Vec<Fault>,
}

impl Schedule {
    pub fn new(seed: u64, without: &[Need]) -> Self {
        let mut random = StdRng::seed_from_u64(seed);
        let nodes = if seed.is_multiple_of(3) { 5 } else { 3 };
        let shards = *[2, 4, 8].choose(&mut random).expect("there are some");
        let skewed = random.random_range(0..nodes);
        let fragile = rand::seq::index::sample(&mut random, nodes, nodes / 2).into_vec();

        let mut deck: Vec<&Recipe> =
            RECIPES.iter().filter(|recipe| recipe.need.is_none_or(|need| !without.contains(&need))).collect();
        deck.shuffle(&mut random);
        let mut last_length = Duration::ZERO;
        let deal = |recipe: &Recipe| {
            let mut spared: Vec<usize> = (0..nodes).collect();
            spared.shuffle(&mut random);
            match recipe.victims {
                Victims::Fragile => spared.sort_by_key(|node| !fragile.contains(node)),
                Victims::Skewed => spared.sort_by_key(|node| *node != skewed),
                _ => {}
            }
            let count = match recipe.victims {
                Victims::One | Victims::Fragile | Victims::Skewed => 1,
                Victims::Minority => nodes / 2,
                Victims::Majority => nodes / 2 + 1,
                Victims::All => nodes,
            };
            let mut victims: Vec<usize> = spared.drain(..count).collect();
            victims.sort_unstable();

            let span = recipe.lengths_ms.choose(&mut random).expect("there are some").clone();
            let length = Duration::from_millis(random.random_range(span));
            // It comes on the heels of the last fault, or once the cluster has had a moment to recover.
            let awaits_flow = random.random_bool(0.65);
            let head_start = std::mem::replace(&mut last_length, length).min(HEAD_START);
            let gap =
                Duration::from_millis(random.random_range(0..600)) + head_start * u32::from(awaits_flow);
            Fault { kind: recipe.kind, victims, spared, gap, awaits_flow, length, seed: random.random() }
        };
        let faults = deck.into_iter().cycle().take(FAULTS).map(deal).collect();
        Self { nodes, shards, skewed, faults }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::fault::Kind;

    fn recipe(kind: Kind) -> &'static Recipe {
        RECIPES.iter().find(|recipe| recipe.kind == kind).unwrap()
    }

    #[test]
    fn a_seed_always_stands_for_the_same_schedule() {
        assert_eq!(Schedule::new(7, &[]), Schedule::new(7, &[]));
        assert_ne!(Schedule::new(7, &[]), Schedule::new(8, &[]));
    }

    #[test]
    fn only_a_minority_loses_its_data_and_only_one_clock_is_wrong() {
        for seed in 0..200 {
            let schedule = Schedule::new(seed, &[]);
            let struck = |victims| -> BTreeSet<usize> {
                let faults = schedule.faults.iter().filter(|fault| recipe(fault.kind).victims == victims);
                faults.flat_map(|fault| fault.victims.clone()).collect()
            };
            assert!(struck(Victims::Fragile).len() <= schedule.nodes / 2);
            assert!(struck(Victims::Skewed).iter().all(|node| *node == schedule.skewed));
        }
    }

    #[test]
    fn the_schedules_of_the_test_script_have_every_fault() {
        let faults = (1..=6).flat_map(|seed| Schedule::new(seed, &[]).faults);
        assert_eq!(faults.map(|fault| fault.kind).collect::<BTreeSet<_>>().len(), RECIPES.len());
    }

    #[test]
    fn what_is_missing_is_not_asked_for() {
        let schedule = Schedule::new(1, &[Need::Network, Need::Disks, Need::Clock]);
        assert_eq!(schedule.faults.len(), FAULTS);
        assert!(schedule.faults.iter().all(|fault| recipe(fault.kind).need.is_none()));
    }
}
