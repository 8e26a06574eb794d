//! The handlers. `routes` has checked the caller's tag and virtual host; a session checks their permissions.

pub mod absent;
pub mod bindings;
pub mod channels;
pub mod connections;
pub mod definitions;
pub mod exchanges;
pub mod health;
pub mod messages;
pub mod nodes;
pub mod overview;
pub mod permissions;
pub mod policies;
pub mod queues;
pub mod redrive;
pub mod scheduled;
mod stats;
pub mod users;
pub mod vhosts;
