//! The AMQP 0-9-1 front door: frames, channels and connections.
//!
//! `wire` reads and writes bytes, `channel` holds the protocol's rules as pure code, and `connection` carries
//! both to a socket and a broker session. What queues and exchanges do is the broker's business.

mod channel;
mod connection;
mod credentials;
mod exception;
mod gauge;
mod handshake;
mod limits;
mod listener;
#[cfg(test)]
mod tests;
mod tuning;
mod wire;

pub use listener::serve;
