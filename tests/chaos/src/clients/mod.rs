//! The clients. Every node has a publisher, a consumer and a builder, which come back to it whenever they are cut off.

mod consumer;
mod publisher;
mod topology;

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::time::Duration;

use amq_protocol::frame::AMQPFrame;
use amq_protocol::protocol::{AMQPClass, basic};
use futures::future::join_all;
use leveret_perf::client::{CHANNEL, Client, Error, parse_url, render};
use parking_lot::Mutex;
use tokio::time::sleep;
pub use topology::{DEFINITIONS, declare};

use self::publisher::Publisher;
use crate::history::{Event, Recorder};

/// `guest` can log in only from loopback.
pub const LOGIN: &str = "chaos:chaos";

const CONNECTION_FORCED: u16 = 320;
const RECONNECT_PAUSE: Duration = Duration::from_millis(50);
/// As many of the largest bodies as force a checkpoint.
const SURGE: u32 = 17;

/// What the clients share.
pub struct Workload {
    pub recorder: Recorder,
    nodes: Vec<SocketAddr>,
    last_number: AtomicU64,
    last_confirmed: AtomicU64,
    surge: AtomicU32,
    is_calm: AtomicBool,
    /// The keys whose binding has been answered.
    bound: Mutex<Vec<u64>>,
}

impl Workload {
    pub fn new(recorder: Recorder, nodes: Vec<SocketAddr>) -> Self {
        let (last_number, last_confirmed, surge, is_calm, bound) = Default::default();
        Self { recorder, nodes, last_number, last_confirmed, surge, is_calm, bound }
    }

    /// Runs the clients on a thread of their own, where no command of the nemesis holds them up.
    pub fn start(self: Arc<Self>, seed: u64) -> std::io::Result<()> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        std::thread::spawn(move || {
            let workload = &*self;
            let clients = (0..workload.nodes.len()).map(async |node| {
                let mut publisher = Publisher::new(workload, node, seed);
                tokio::join!(
                    workload.persist(node, async |client| publisher.run(client).await),
                    workload.persist(node, async |client| consumer::run(workload, node, client).await),
                    workload.persist(node, async |client| topology::build(workload, node, client).await),
                )
            });
            runtime.block_on(join_all(clients));
        });
        Ok(())
    }

    pub fn surge(&self) {
        self.surge.fetch_add(SURGE, Relaxed);
    }

    /// Returns once a message that is yet to be sent has been confirmed.
    pub async fn flowing(&self) {
        let sent = self.last_number.load(Relaxed);
        while self.last_confirmed.load(Relaxed) <= sent {
            sleep(Duration::from_millis(5)).await;
        }
    }

    /// Forces a checkpoint and with it a purge of the log, so that a wiped node needs a snapshot.
    pub async fn warm_up(&self) {
        self.surge();
        while self.surge.load(Relaxed) > 0 {
            self.flowing().await;
        }
        self.flowing().await;
    }

    /// From now on, clients only show that everything works, and take what is left.
    pub fn calm_down(&self) {
        self.recorder.record(Event::Calm);
        self.is_calm.store(true, Relaxed);
    }

    fn is_calm(&self) -> bool {
        self.is_calm.load(Relaxed)
    }

    /// For messages, connections, consumers and keys alike.
    fn next_number(&self) -> u64 {
        self.last_number.fetch_add(1, Relaxed) + 1
    }

    async fn connect(&self, node: usize) -> Result<Client, Error> {
        Client::connect(&parse_url(&format!("amqp://{LOGIN}@{}/%2f", self.nodes[node]))?).await
    }

    async fn persist(&self, node: usize, mut work: impl AsyncFnMut(Client) -> Result<(), Error>) {
        loop {
            let (was_open, ended) = match self.connect(node).await {
                Ok(client) => (true, work(client).await),
                Err(error) => (false, Err(error)),
            };
            let Err(error) = ended else { return };
            let words = error.to_string();
            match error {
                Error::Io(_)
                | Error::HungUp
                | Error::Silent
                | Error::Refused { code: CONNECTION_FORCED, .. } => {
                    if was_open {
                        self.recorder.record(Event::Disconnected { node, words });
                    }
                }
                _ => self.recorder.record(Event::Refused { node, words }),
            }
            sleep(RECONNECT_PAUSE).await;
        }
    }
}

fn send(client: &mut Client, method: basic::AMQPMethod) -> Result<(), Error> {
    client.outbox.extend_from_slice(&render(&AMQPFrame::Method(CHANNEL, AMQPClass::Basic(method)))?);
    Ok(())
}
