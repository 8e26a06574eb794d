//! Changing the catalog so that the change, once answered, holds on every node.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures::future::{join_all, try_join_all};
use leveret_cluster::GroupId;
use leveret_model::catalog::{CatalogCommand, VhostCommand};
use leveret_model::error::Error;
use leveret_model::ids::{Name, NodeName, QueueId, RunId};
use leveret_model::shard::Command;
use tokio::sync::{mpsc, oneshot};

use crate::node::Node;
use crate::replica::Submission;

const RETRY: Duration = Duration::from_millis(20);

type BarrierRequest = (RunId, oneshot::Sender<()>);

/// Everyone who asks while one read barrier is under way shares the next.
pub(crate) struct Barriers(mpsc::UnboundedSender<BarrierRequest>);

impl Barriers {
    pub fn new() -> (Self, mpsc::UnboundedReceiver<BarrierRequest>) {
        let (sender, requests) = mpsc::unbounded_channel();
        (Self(sender), requests)
    }

    /// Succeeds if the run had not ended at the call. Changes wait for every live run, so what this node's catalog
    /// said before the call, such as "not found", was then up to date.
    pub fn confirm(&self, run: RunId) -> impl Future<Output = Result<(), Error>> + use<> {
        let (reply, confirmed) = oneshot::channel();
        _ = self.0.send((run, reply));
        async { confirmed.await.map_err(|_| Error::Unavailable) }
    }
}

pub(crate) async fn serve_barriers(node: Arc<Node>, mut requests: mpsc::UnboundedReceiver<BarrierRequest>) {
    let mut waiting = Vec::new();
    while requests.recv_many(&mut waiting, usize::MAX).await > 0 {
        while !waiting.is_empty() && node.catalog_group.read_barrier().await.is_err() {
            waiting.retain(|(run, _)| node.is_current(*run));
            tokio::time::sleep(RETRY).await;
        }
        waiting.drain(..).filter(|(run, _)| node.is_live(*run)).for_each(|(_, reply)| _ = reply.send(()));
    }
}

impl Node {
    pub async fn change(&self, run: RunId, command: CatalogCommand) -> Result<(), Error> {
        if !self.change_here(run, command).await? {
            self.barriers.confirm(run).await?;
        }
        self.spread(run).await
    }

    /// Makes the change as far as this node's replica. False: there was nothing to change, if that replica is fresh.
    pub async fn change_here(&self, run: RunId, command: CatalogCommand) -> Result<bool, Error> {
        let checked = self.catalog.read().would_change(&command);
        match checked {
            Ok(true) => self.propose(run, command).await.map(|()| true),
            Ok(false) => Ok(false),
            Err(error) => Err(self.refuse(run, error).await),
        }
    }

    /// The error to give for something that this node's catalog has refused.
    pub async fn refuse(&self, run: RunId, error: Error) -> Error {
        self.barriers.confirm(run).await.err().unwrap_or(error)
    }

    pub async fn propose(&self, run: RunId, command: CatalogCommand) -> Result<(), Error> {
        let weight = leveret_model::codec::encoded_size(&command);
        if weight > leveret_cluster::MAX_PAYLOAD - (2 << 20) {
            return Err(Error::Invalid("the change is larger than 62 MiB: make it in parts".into()));
        }
        let (reply, outcomes) = oneshot::channel();
        self.catalog_actor.do_send(Submission { run, commands: vec![command], weight, reply: Some(reply) });
        outcomes.await.map_err(|_| Error::Unavailable)?.pop().map_or(Ok(()), |(_, error)| Err(error))
    }

    /// Removes a queue that its shard has ended.
    pub async fn forget_queue(&self, run: RunId, vhost: &Name, name: &str, id: QueueId) -> Result<(), Error> {
        self.change_here(
            run,
            CatalogCommand::In(vhost.clone(), VhostCommand::ForgetQueue { name: name.into(), id }),
        )
        .await?;
        self.spread(run).await
    }

    /// Waits until every live run has applied what this node has, and the shards have fenced the others.
    /// After that no node can act on an older catalog, which is why publishing needs no freshness check.
    pub async fn spread(&self, run: RunId) -> Result<(), Error> {
        let (index, runs) = {
            let catalog = self.catalog.read();
            let index = *self.catalog_index.borrow();
            if index <= self.spread_index.load(Ordering::Acquire) {
                return Ok(());
            }
            (index, catalog.live_runs().filter(|(_, other)| *other != run).collect::<Vec<_>>())
        };
        join_all(runs.into_iter().map(|(node, other)| self.wait_for_run(run, node, other, index))).await;

        let lagging: Vec<_> = {
            let catalog = self.catalog.read();
            self.shards
                .iter()
                .filter(|shard| shard.changes_applied() < catalog.feeds.urgent_end(shard.id))
                .collect()
        };
        try_join_all(lagging.into_iter().map(|shard| shard.ask(run, Command::Tick))).await?;
        if !self.is_current(run) {
            return Err(Error::Unavailable);
        }
        self.spread_index.fetch_max(index, Ordering::AcqRel);
        Ok(())
    }

    async fn wait_for_run(&self, own: RunId, node: NodeName, run: RunId, index: u64) {
        while self.is_live(run) && self.is_current(own) {
            if self.cluster.wait_applied(node, GroupId::Catalog, index).await.is_ok() {
                return;
            }
            tokio::time::sleep(RETRY).await;
        }
    }
}
