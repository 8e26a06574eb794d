//! The catalog's objects as JSON, in both directions. A route's body and an entry of a definitions file are alike.

pub mod policy;
pub mod topology;
pub mod user;
pub mod vhost;
