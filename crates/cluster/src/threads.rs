//! The single-threaded runtimes that Raft and its transport run on.

use std::io;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::runtime::{Builder, Handle};
use tokio::sync::oneshot;
use tokio::time::timeout;

use crate::Unreachable;

/// A name lookup cannot be cancelled, and must not hold up a stop for long.
const BLOCKING_TASKS_GRACE: Duration = Duration::from_secs(2);

pub(crate) struct Threads {
    pub handles: Vec<Handle>,
    running: Mutex<Vec<(oneshot::Sender<()>, JoinHandle<()>)>>,
}

impl Threads {
    pub fn spawn(count: usize) -> io::Result<Self> {
        let mut threads = Self { handles: Vec::new(), running: Mutex::default() };
        for number in 0..count.max(1) {
            let runtime = Builder::new_current_thread().enable_all().thread_name("raft-blocking").build()?;
            threads.handles.push(runtime.handle().clone());
            let (stop, stopped) = oneshot::channel::<()>();
            let thread = thread::Builder::new().name(format!("raft-{number}")).spawn(move || {
                _ = runtime.block_on(stopped);
                runtime.shutdown_timeout(BLOCKING_TASKS_GRACE);
            })?;
            threads.running.get_mut().push((stop, thread));
        }
        Ok(threads)
    }

    /// Drops every task where it stands, which Raft survives as it does a crash.
    pub fn stop(&self) {
        let mut running = self.running.lock();
        let threads: Vec<_> = running.drain(..).map(|(_stop, thread)| thread).collect();
        threads.into_iter().for_each(|thread| _ = thread.join());
    }
}

impl Drop for Threads {
    fn drop(&mut self) {
        self.stop();
    }
}

/// Runs a request on one of these threads, so that the caller needs no particular runtime.
pub(crate) async fn within<T: Send + 'static>(
    runtime: &Handle,
    limit: Duration,
    request: impl Future<Output = Result<T, Unreachable>> + Send + 'static,
) -> Result<T, Unreachable> {
    match runtime.spawn(async move { timeout(limit, request).await }).await {
        Ok(Ok(answer)) => answer,
        _ => Err(Unreachable),
    }
}
