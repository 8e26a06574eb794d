//! The fixture of the end-to-end tests: real `leveret` processes, and clients that talk to them.
//!
//! It knows the broker only as a user does, by its command line, AMQP and HTTP. Its helpers panic on
//! anything unexpected, so that a test is left with its story; those named `try_` return the refusal.

pub mod api;
mod binary;
mod client;
mod cluster;
pub mod http;
mod inbox;
mod message;
mod node;
mod ports;
mod python;
mod raw;
mod sandbox;
mod table;
mod vhost;
mod wait;

pub use binary::BINARY;
pub use client::{Client, DURABLE, EXCLUSIVE, assert_refused};
pub use cluster::Cluster;
pub use inbox::{Inbox, Received};
pub use message::{Message, message, numbered};
pub use node::Node;
pub use ports::Port;
pub use python::python;
pub use raw::{Close, Raw};
pub use sandbox::Sandbox;
pub use serde_json::json;
pub use table::table_from_json;
pub use vhost::{Vhost, setup};
pub use wait::{PATIENCE, epoch_millis, eventually, millis, soon};
