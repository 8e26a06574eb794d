//! Waiting for conditions, with time-outs that only a broken broker reaches.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use tokio::time::{sleep, timeout};

pub const PATIENCE: Duration = Duration::from_secs(30);

pub const fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

/// The time as `x-deliver-at` counts it.
pub fn epoch_millis() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_millis() as u64
}

pub async fn soon<T>(what: &str, future: impl Future<Output = T>) -> T {
    timeout(PATIENCE, future).await.unwrap_or_else(|_| panic!("waited {PATIENCE:?} in vain for {what}"))
}

pub async fn eventually(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    soon(what, async {
        while !holds().await {
            sleep(millis(25)).await;
        }
    })
    .await;
}
