//! gRPC between nodes.

pub(crate) mod awake;
pub(crate) mod convert;
pub(crate) mod link;
pub(crate) mod listener;
mod pace;
pub(crate) mod pass;
pub(crate) mod peer;
pub(crate) mod raft_client;
pub(crate) mod service;
pub(crate) mod snapshot;

use std::time::Duration;

pub(crate) mod wire {
    tonic::include_proto!("leveret.cluster.v1");
}

/// One entry over the limit would wedge its group for good.
const MAX_MESSAGE_BYTES: usize = crate::MAX_PAYLOAD + (4 << 20);

/// A stream keeps the buffers of its largest message, so it is replaced after one of this size.
pub(crate) const LARGE_MESSAGE_BYTES: usize = 4 << 20;

const STREAM_WINDOW_BYTES: u32 = 4 << 20;
/// Room for many stalled streams, so that one slow group does not hold up the others.
const CONNECTION_WINDOW_BYTES: u32 = 64 << 20;
const FRAME_BYTES: u32 = 1 << 20;

const KEEPALIVE_INTERVAL: Duration = Duration::from_secs(1);
/// A connection that stays silent for this long after a keepalive is dropped, with all its streams.
const KEEPALIVE_TIMEOUT: Duration = Duration::from_secs(4);
