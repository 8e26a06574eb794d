//! What one client may ask of a node. `docs/limits.md` says what happens past each.

use std::time::Duration;

pub const CHANNEL_MAX: u16 = 2047;
pub const FRAME_MIN: u32 = 4096;
pub const FRAME_MAX: u32 = 128 << 10;
/// Until the connection is open.
pub const HANDSHAKE_FRAME_MAX: u32 = 8192;
pub const HEARTBEAT_SECONDS: u16 = 60;

/// Consumers of one connection. The gets of one channel on one queue count as one.
pub const MAX_CONSUMERS: usize = 65_536;
/// Channels of one connection that may wait for the broker at once.
pub const MAX_CALLS: usize = 256;

/// Commands that wait their turn, and publishes that are not yet stored.
pub const MAX_UNANSWERED_BYTES: usize = 4 << 20;
/// Room for the largest delivery, and for as much again of returns to a client that writes before it reads.
pub const MAX_UNWRITTEN_BYTES: usize = 32 << 20;
/// Messages that have begun to arrive, on all channels of a connection.
pub const MAX_UNFINISHED_BYTES: usize = 128 << 20;
/// A message that is too large is refused when its body has passed, or above this size, at its header.
pub const MAX_SKIPPED_BYTES: usize = 128 << 20;
/// Publishes in open transactions, on all channels of a connection.
pub const MAX_UNCOMMITTED_BYTES: usize = 64 << 20;

pub const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a `basic.qos` waits for a new consumer before it applies to the running ones.
pub const PREFETCH_GRACE: Duration = Duration::from_millis(250);
/// How long our `connection.close` waits for the confirms and replies that are owed.
pub const ANSWER_TIMEOUT: Duration = Duration::from_secs(1);
/// aiormq loses the reason for its close if the answer beats its event loop, so its `close-ok` takes this long.
pub const CLOSE_OK_PAUSE: Duration = Duration::from_millis(5);
pub const CLOSE_OK_TIMEOUT: Duration = Duration::from_secs(2);
/// How long an ending connection waits for its client to read.
pub const FLUSH_TIMEOUT: Duration = Duration::from_secs(10);
pub const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(5);
