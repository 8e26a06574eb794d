//! What clients see when nodes start, stop, die or lose their disks.
//!
//! Each test has a cluster of its own, and waits for the one before it to finish.

mod backlog;
mod catch_up;
mod chaos;
mod dead_letters;
mod deduplication;
mod failover;
mod fencing;
mod hand_over;
mod leaders;
mod majority;
mod management;
mod migration;
mod restart;
mod schedule;
mod starting;
mod timers;
