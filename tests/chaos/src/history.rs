//! All that clients and the supervisor saw, on one monotonic clock.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Mutex, MutexGuard};

use crate::fault::Fault;
use crate::flow::{Id, Message};

pub type History = [(Duration, Event)];
pub type Connection = u64;

/// What a client sends is recorded before, and what it receives after.
#[derive(Debug, Clone)]
pub enum Event {
    Published {
        node: usize,
        connection: Connection,
        message: Message,
    },
    Confirmed(Id),
    CancelSent(Id),
    CancelAnswered {
        id: Id,
        found: bool,
    },
    Delivered(Delivery),
    /// A queue was declared and bound.
    Bound {
        node: usize,
    },
    /// A nack, a cancelled consumer, or a close that does not blame the node's own state.
    Refused {
        node: usize,
        words: String,
    },
    Disconnected {
        node: usize,
        words: String,
    },
    Counted {
        node: usize,
        census: Census,
    },

    Started {
        node: usize,
    },
    /// It stopped because of what was done to its disk, and said so.
    GaveUp {
        node: usize,
        words: String,
    },
    Crashed {
        node: usize,
        words: String,
    },
    /// Its log says that replicas differ.
    Diverged {
        node: usize,
        words: String,
    },
    Healed {
        fault: Fault,
        began: Duration,
        hit: bool,
    },
    /// The last fault is over.
    Calm,
}

#[derive(Debug, Clone)]
pub struct Delivery {
    pub connection: Connection,
    pub queue: &'static str,
    /// `None`: the body is none that a client makes.
    pub id: Option<Id>,
    pub size: usize,
    pub redelivered: bool,
    pub requeued: bool,
}

/// What a node says that it has.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Census {
    pub queues: BTreeMap<String, Count>,
    pub scheduled: usize,
    /// A hash of its exchanges, queues, bindings and users.
    pub definitions: u64,
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Count {
    pub arrived: u64,
    pub left: u64,
}

#[derive(Clone)]
pub struct Recorder {
    start: Instant,
    events: Arc<Mutex<Vec<(Duration, Event)>>>,
}

impl Recorder {
    pub fn start() -> Self {
        Self { start: Instant::now(), events: Arc::default() }
    }

    pub fn now(&self) -> Duration {
        self.start.elapsed()
    }

    pub fn record(&self, event: Event) {
        self.events.lock().push((self.now(), event));
    }

    pub fn events(&self) -> MutexGuard<'_, Vec<(Duration, Event)>> {
        self.events.lock()
    }
}
