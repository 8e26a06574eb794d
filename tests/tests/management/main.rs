//! The management API, as tools and operators use it.
//!
//! The tests share three nodes. Each has a virtual host of its own, and users named after that.

mod access;
mod definitions;
mod listing;
mod messages;
mod objects;
mod policies;
mod scheduled;
mod users;

use leveret_tests::api;
