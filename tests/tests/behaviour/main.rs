//! What clients see of a healthy cluster.
//!
//! The tests share three nodes. Each has a virtual host of its own, and its clients are on different nodes.

mod acknowledging;
mod consuming;
mod dead_letters;
mod deduplication;
mod delayed_exchange;
mod delivery_limit;
mod examples;
mod exchanges;
mod expiry;
mod hand_over;
mod handshake;
mod limits;
mod malformed;
mod mistakes;
mod ordering;
mod parking;
mod prefetch;
mod publishing;
mod queues;
mod redrive;
mod retry;
mod routing;
mod rpc;
mod schedule;
mod transactions;
mod vhosts;
