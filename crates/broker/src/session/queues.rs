//! Declaring, purging and deleting queues. The catalog knows where a queue is, but its shard has the last word on
//! whether it still exists.

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use leveret_model::catalog::{Access, CatalogCommand, QueueOptions, VhostCommand};
use leveret_model::error::{Error, Resource, ResourceKind};
use leveret_model::field::FieldValue;
use leveret_model::ids::{Name, QueueAddress};
use leveret_model::queue::QueueCommand;
use leveret_model::shard::{Command, Outcome};

use super::{Session, clean};
use crate::calls::Request;
use crate::replies::{REPLY_QUEUE, ReplyAddress};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct QueueStatus {
    pub name: Name,
    pub ready: u64,
    pub consumers: u32,
}

impl Session {
    /// An empty name gets one from the broker.
    pub async fn declare_queue(&self, name: &str, options: QueueOptions) -> Result<QueueStatus, Error> {
        if name.starts_with(REPLY_QUEUE) {
            return self.check_queue(name).await;
        }
        let given = clean(name);
        let generated =
            || format!("amq.gen-{}", BASE64_URL_SAFE_NO_PAD.encode(rand::random::<[u8; 16]>())).into();
        let name: Name = if given.is_empty() { generated() } else { given.clone() };
        self.look(|scope| {
            if given.starts_with("amq.") && !scope.vhost.queues.contains_key(&name) {
                return Err(Error::ReservedName(self.queue_named(&name)));
            }
            scope.require(Access::Configure, ResourceKind::Queue, &name)?;
            // Its messages will flow on to the dead-letter exchange.
            options.arguments.get("x-dead-letter-exchange").and_then(FieldValue::as_str).map_or(
                Ok(()),
                |exchange| {
                    scope.require(Access::Read, ResourceKind::Queue, &name)?;
                    scope.require(Access::Write, ResourceKind::Exchange, exchange)
                },
            )
        })
        .await?;

        loop {
            let declare = VhostCommand::DeclareQueue {
                name: name.clone(),
                options: options.clone(),
                by: Some(self.id()),
                shard: self.node().near_shard(),
            };
            self.node().change_here(self.run(), CatalogCommand::In(self.vhost().clone(), declare)).await?;
            match self.touch_declared(&name).await {
                // It expired, or was deleted, at just that moment.
                Err(Error::NotFound(_)) => {}
                result => return result,
            }
        }
    }

    pub async fn check_queue(&self, name: &str) -> Result<QueueStatus, Error> {
        let name = clean(name);
        if name.starts_with(REPLY_QUEUE) {
            return self.check_reply_queue(name).await;
        }
        self.touch(self.find_queue(&name, None).await?, name).await
    }

    pub async fn purge_queue(&self, name: &str) -> Result<u64, Error> {
        let name = clean(name);
        let queue = self.find_queue(&name, Some(Access::Read)).await?;
        match self.ask_queue(queue, &name, QueueCommand::Purge).await? {
            Some(Outcome::Removed(count)) => Ok(count),
            other => unreachable!("a purge came to {other:?}"),
        }
    }

    /// Deleting what is not there succeeds.
    pub async fn delete_queue(&self, name: &str, if_unused: bool, if_empty: bool) -> Result<u64, Error> {
        let name = clean(name);
        let deleted = async {
            let queue = self.find_queue(&name, Some(Access::Configure)).await?;
            let count = self.end_queue(queue, &name, if_unused, if_empty).await?;
            self.0.state.lock().exclusive_queues.remove(&queue);
            Ok(count)
        };
        match deleted.await {
            Err(Error::NotFound(_)) => Ok(0),
            result => result,
        }
    }

    pub(super) async fn end_queue(
        &self,
        queue: QueueAddress,
        name: &str,
        if_unused: bool,
        if_empty: bool,
    ) -> Result<u64, Error> {
        match self.ask_queue(queue, name, QueueCommand::Delete { if_unused, if_empty }).await? {
            Some(Outcome::Removed(count)) => self.forget(queue, name).await.map(|()| count),
            Some(Outcome::NotEmpty) => Err(Error::NotEmpty(self.queue_named(name))),
            _ => Err(Error::InUse(self.queue_named(name))),
        }
    }

    /// Once a cancel or a close has been answered, an auto-deleted queue's bindings and exchanges are gone too.
    pub(super) async fn forget_auto_deleted(&self) -> Result<(), Error> {
        let left = std::mem::take(&mut self.0.state.lock().left_queues);
        for (queue, name) in left {
            if self.shard(queue.shard).read(move |shard| !shard.has_queue(queue.id)).await? {
                self.forget(queue, &name).await?;
            }
        }
        Ok(())
    }

    pub(super) async fn find_queue(&self, name: &str, access: Option<Access>) -> Result<QueueAddress, Error> {
        self.look(|scope| {
            access.map_or(Ok(()), |access| scope.require(access, ResourceKind::Queue, name))?;
            scope.vhost.queue(name, Some(self.id())).map(|queue| queue.address)
        })
        .await
    }

    pub(super) async fn ask_queue(
        &self,
        queue: QueueAddress,
        name: &str,
        command: QueueCommand,
    ) -> Result<Option<Outcome>, Error> {
        match self.shard(queue.shard).ask(self.run(), Command::Queue(queue.id, command)).await? {
            Some(Outcome::NoQueue) => {
                self.forget(queue, name).await.and(Err(Error::NotFound(self.queue_named(name))))
            }
            outcome => Ok(outcome),
        }
    }

    pub(super) fn queue_named(&self, name: &str) -> Resource {
        Resource::queue(self.vhost(), name)
    }

    async fn touch_declared(&self, name: &Name) -> Result<QueueStatus, Error> {
        let (queue, is_exclusive) = self
            .look(|scope| {
                scope.vhost.queue(name, Some(self.id())).map(|queue| (queue.address, queue.owner.is_some()))
            })
            .await?;
        if is_exclusive {
            self.0.state.lock().exclusive_queues.insert(queue, name.clone());
        }
        self.touch(queue, name.clone()).await
    }

    async fn touch(&self, queue: QueueAddress, name: Name) -> Result<QueueStatus, Error> {
        let touched = self.ask_queue(queue, &name, QueueCommand::Touch);
        match tokio::try_join!(touched, self.node().spread(self.run()))? {
            (Some(Outcome::Status { ready, consumers }), ()) => Ok(QueueStatus { name, ready, consumers }),
            other => unreachable!("a declare came to {other:?}"),
        }
    }

    async fn forget(&self, queue: QueueAddress, name: &str) -> Result<(), Error> {
        self.node().forget_queue(self.run(), self.vhost(), name, queue.id).await
    }

    /// A server can ask whether its client is still there before it works out a reply.
    async fn check_reply_queue(&self, name: Name) -> Result<QueueStatus, Error> {
        let mut exists = &*name == REPLY_QUEUE;
        if let Some(address) = ReplyAddress::parse(name.as_bytes()) {
            let request = Request::Reply(self.vhost().clone(), vec![(address, None)]);
            exists = self.node().call(address.consumer.run, request).await == Some(vec![true]);
        }
        if exists {
            Ok(QueueStatus { name, ready: 0, consumers: 1 })
        } else {
            Err(Error::NotFound(self.queue_named(&name)))
        }
    }
}
