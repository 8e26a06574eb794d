//! A connection to each broker, for one vhost.

use std::time::{Duration, Instant};

use amq_protocol::protocol::{channel, queue};
use anyhow::{Context, Result, bail};
use leveret_perf::client::{Client, Error};
use tokio::time::sleep;

use crate::{endpoint::Endpoint, route::Routes};

const NOT_FOUND: u16 = 404;
const RESOURCE_LOCKED: u16 = 405;
const SETTLING: Duration = Duration::from_secs(5);

pub struct Link {
    pub source: Client,
    pub target: Client,
    pub routes: Routes,
}

#[derive(Default, Clone, Copy)]
pub struct Count {
    pub messages: u64,
    pub consumers: u32,
}

impl Link {
    pub async fn open(from: &Endpoint, to: &Endpoint, vhost: &str) -> Result<Self> {
        let target_vhost = to.vhost.as_deref().unwrap_or(vhost);
        let mut link = Self {
            source: from.connect(vhost).await.context("the source")?,
            target: to.connect(target_vhost).await.context("the target")?,
            routes: Routes::new(to.api.clone(), target_vhost.into()),
        };
        link.refuse_loop().await?;
        Ok(link)
    }

    /// Addresses cannot tell, since a cluster has many: see whether a new queue on one side shows on the other.
    async fn refuse_loop(&mut self) -> Result<()> {
        let declare = queue::Declare { exclusive: true, ..Default::default() };
        let probe = self.source.call(declare).await.context("cannot declare a queue at the source")?.queue;
        match count(&mut self.target, probe.as_str()).await {
            Ok(None) => {}
            Ok(Some(_)) | Err(Error::Refused { code: RESOURCE_LOCKED, .. }) => {
                bail!("--from and --to are the same vhost of the same broker")
            }
            Err(error) => return Err(error).context("the target"),
        }
        self.source.call(queue::Delete { queue: probe, ..Default::default() }).await?;
        Ok(())
    }

    pub async fn close(self) {
        // Every acknowledgement has been answered for by now.
        let _ = tokio::join!(self.source.close(), self.target.close());
    }
}

/// What is ready in a queue right now, which the API's statistics cannot say. `None` if there is no such queue.
pub async fn count(client: &mut Client, queue: &str) -> Result<Option<Count>, Error> {
    match client.call(queue::Declare { queue: queue.into(), passive: true, ..Default::default() }).await {
        Ok(reply) => {
            Ok(Some(Count { messages: reply.message_count.into(), consumers: reply.consumer_count }))
        }
        Err(Error::Refused { code: NOT_FOUND, text }) if text.contains("no queue") => {
            client.send(channel::CloseOk {})?;
            client.call(channel::Open {}).await?;
            Ok(None)
        }
        Err(error) => Err(error),
    }
}

/// A quorum queue counts a cancelled consumer until all that it held is settled. This gives up after a while, since
/// the consumer may be someone else's.
pub async fn await_no_consumer(client: &mut Client, queue: &str) -> Result<(), Error> {
    let began = Instant::now();
    while count(client, queue).await?.is_some_and(|count| count.consumers > 0) && began.elapsed() < SETTLING {
        sleep(Duration::from_millis(10)).await;
    }
    Ok(())
}

/// Hands back whatever is unacknowledged, and restarts delivery tags and publish sequences at 1.
pub async fn renew_channel(client: &mut Client) -> Result<(), Error> {
    client.call(channel::Close { reply_code: 200, ..Default::default() }).await?;
    client.call(channel::Open {}).await?;
    Ok(())
}
