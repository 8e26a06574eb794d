//! The state machines, driven as the broker drives them. `LEVERET_SEED` repeats a random run, or tries another.

mod audit;
mod catalog;
mod cluster;
mod dead_letters;
mod declares;
mod fan_out;
mod fields;
mod messages;
mod nonsense;
mod promises;
mod queues;
mod redrive;
mod replicas;
mod routing;
mod schedule;
mod support;

use leveret_kv::{Change, Storage};
