//! What clients see when nodes start, stop, die or lose their disks.
//!
//! Each test has a cluster of its own, and waits for the one before it to finish.

mod backlog;
mod catch_up;
mod chaos;
mod failover;
mod majority;
mod management;
mod migration;
mod restart;
mod starting;
mod timers;
