//! A lapin connection with one channel, and a verb for each thing that tests do with it.

use std::fmt::Debug;
use std::ops::Deref;
use std::sync::Arc;

use lapin::options::*;
use lapin::types::FieldTable;
use lapin::{
    Channel, Confirmation, Connection, ConnectionProperties, ErrorKind, ExchangeKind, PublisherConfirm,
    Queue, Result,
};

use crate::{Inbox, Message, Received, eventually, soon, table};

const TRANSIENT: QueueDeclareOptions = QueueDeclareOptions {
    passive: false,
    durable: false,
    exclusive: false,
    auto_delete: false,
    nowait: false,
};
const PASSIVE: QueueDeclareOptions = QueueDeclareOptions { passive: true, ..TRANSIENT };
pub const DURABLE: QueueDeclareOptions = QueueDeclareOptions { durable: true, ..TRANSIENT };
pub const EXCLUSIVE: QueueDeclareOptions = QueueDeclareOptions { exclusive: true, ..TRANSIENT };

/// Derefs to its channel, for the methods that have no helper.
pub struct Client {
    pub connection: Arc<Connection>,
    channel: Channel,
}

/// Asserts that the broker closed the channel or connection with `code`, and a text containing `cause`.
#[track_caller]
pub fn assert_refused<T: Debug>(result: Result<T>, code: u16, cause: &str) {
    let error = result.expect_err("the broker should have refused");
    let ErrorKind::ProtocolError(refusal) = error.kind() else { panic!("expected {code}, got {error:?}") };
    let text = refusal.get_message().as_str();
    assert_eq!(refusal.get_id(), code, "{text}");
    assert!(text.contains(cause), "{text:?} does not mention {cause:?}");
}

impl Client {
    /// Connects, and turns publisher confirms on.
    pub async fn connect(url: &str) -> Self {
        Self::try_connect(url).await.unwrap()
    }

    pub async fn try_connect(url: &str) -> Result<Self> {
        let connection =
            soon("a connection", Connection::connect(url, ConnectionProperties::default())).await?;
        Self::open(Arc::new(connection)).await?.confirming().await
    }

    /// Another channel on this connection, with confirms.
    pub async fn sibling(&self) -> Self {
        self.plain_sibling().await.confirming().await.unwrap()
    }

    /// Another channel on this connection, without confirms.
    pub async fn plain_sibling(&self) -> Self {
        Self::open(self.connection.clone()).await.unwrap()
    }

    /// Another channel on this connection, after `tx.select`.
    pub async fn transactional(&self) -> Self {
        let channel = self.plain_sibling().await;
        soon("tx.select-ok", channel.tx_select()).await.unwrap();
        channel
    }

    pub async fn commit(&self) {
        soon("tx.commit-ok", self.tx_commit()).await.unwrap();
    }

    async fn open(connection: Arc<Connection>) -> Result<Self> {
        let channel = soon("channel.open-ok", connection.create_channel()).await?;
        Ok(Self { connection, channel })
    }

    async fn confirming(self) -> Result<Self> {
        soon("confirm.select-ok", self.confirm_select(ConfirmSelectOptions::default())).await?;
        Ok(self)
    }

    pub async fn close_channel(&self) {
        soon("channel.close-ok", self.channel.close(200, "done".into())).await.unwrap();
    }

    pub async fn disconnect(&self) {
        soon("connection.close-ok", self.connection.close(200, "done".into())).await.unwrap();
    }

    /// Waits for the broker to end the connection.
    pub async fn disconnected(&self) {
        eventually("the connection to end", async || !self.connection.status().connected()).await;
    }
}

/// Topology. Queues and exchanges are not durable unless a test says so.
impl Client {
    pub async fn queue(&self, name: &str) {
        self.queue_with(name, table! {}).await;
    }

    pub async fn queue_with(&self, name: &str, arguments: FieldTable) {
        self.try_queue(name, TRANSIENT, arguments).await.unwrap();
    }

    pub async fn try_queue(
        &self,
        name: &str,
        options: QueueDeclareOptions,
        args: FieldTable,
    ) -> Result<Queue> {
        soon("queue.declare-ok", self.queue_declare(name.into(), options, args)).await
    }

    /// A passive declare.
    pub async fn try_inspect(&self, queue: &str) -> Result<Queue> {
        self.try_queue(queue, PASSIVE, table! {}).await
    }

    /// Asks on another channel, since "no" closes it.
    pub async fn has_queue(&self, queue: &str) -> bool {
        match self.plain_sibling().await.try_inspect(queue).await {
            Ok(_) => true,
            Err(error) => match error.kind() {
                ErrorKind::ProtocolError(refusal) if refusal.get_id() == 404 => false,
                ErrorKind::ProtocolError(refusal) if refusal.get_id() == 405 => true,
                _ => panic!("cannot inspect {queue:?}: {error}"),
            },
        }
    }

    /// How many messages are ready.
    pub async fn depth(&self, queue: &str) -> u32 {
        self.try_inspect(queue).await.unwrap().message_count()
    }

    pub async fn await_depth(&self, queue: &str, depth: u32) {
        eventually(&format!("{depth} messages in {queue:?}"), async || self.depth(queue).await == depth)
            .await;
    }

    pub async fn purge(&self, queue: &str) -> u32 {
        soon("queue.purge-ok", self.queue_purge(queue.into(), QueuePurgeOptions::default())).await.unwrap()
    }

    pub async fn delete_queue(&self, queue: &str) -> u32 {
        soon("queue.delete-ok", self.queue_delete(queue.into(), QueueDeleteOptions::default())).await.unwrap()
    }

    pub async fn exchange(&self, name: &str, kind: &str) {
        self.exchange_with(name, kind, table! {}).await;
    }

    pub async fn exchange_with(&self, name: &str, kind: &str, arguments: FieldTable) {
        self.try_exchange(name, kind, ExchangeDeclareOptions::default(), arguments).await.unwrap();
    }

    pub async fn delayed_exchange(&self, name: &str) {
        self.exchange_with(name, "x-delayed-message", table! { "x-delayed-type": "direct" }).await;
    }

    pub async fn try_exchange(
        &self,
        name: &str,
        kind: &str,
        options: ExchangeDeclareOptions,
        arguments: FieldTable,
    ) -> Result<()> {
        let kind = ExchangeKind::Custom(kind.into());
        soon("exchange.declare-ok", self.exchange_declare(name.into(), kind, options, arguments)).await
    }

    /// Asks on another channel, since "no" closes it.
    pub async fn has_exchange(&self, name: &str) -> bool {
        let passive = ExchangeDeclareOptions { passive: true, ..Default::default() };
        let answer = self.plain_sibling().await.try_exchange(name, "direct", passive, table! {}).await;
        let found = answer.is_ok();
        if !found {
            assert_refused(answer, 404, name);
        }
        found
    }

    pub async fn delete_exchange(&self, name: &str) {
        soon("exchange.delete-ok", self.exchange_delete(name.into(), Default::default())).await.unwrap();
    }

    pub async fn bind(&self, queue: &str, exchange: &str, key: &str) {
        self.try_bind(queue, exchange, key, table! {}).await.unwrap();
    }

    pub async fn try_bind(&self, queue: &str, exchange: &str, key: &str, args: FieldTable) -> Result<()> {
        let bind = self.queue_bind(queue.into(), exchange.into(), key.into(), Default::default(), args);
        soon("queue.bind-ok", bind).await
    }

    /// Declares a queue and binds it.
    pub async fn bound_queue(&self, queue: &str, exchange: &str, key: &str) {
        self.queue(queue).await;
        self.bind(queue, exchange, key).await;
    }

    pub async fn unbind(&self, queue: &str, exchange: &str, key: &str) {
        let unbind = self.queue_unbind(queue.into(), exchange.into(), key.into(), table! {});
        soon("queue.unbind-ok", unbind).await.unwrap();
    }

    pub async fn bind_exchange(&self, destination: &str, source: &str, key: &str) {
        let bind =
            self.exchange_bind(destination.into(), source.into(), key.into(), Default::default(), table! {});
        soon("exchange.bind-ok", bind).await.unwrap();
    }
}

/// Messages.
impl Client {
    /// Publishes, and waits for a confirm with no return.
    pub async fn publish(&self, exchange: &str, key: &str, message: impl Into<Message>) {
        self.publish_all(exchange, key, [message]).await;
    }

    /// Publishes without a pause, then waits for every confirm.
    pub async fn publish_all(&self, exchange: &str, key: &str, all: impl IntoIterator<Item: Into<Message>>) {
        let mut confirms = Vec::new();
        for message in all {
            confirms.push(self.send(exchange, key, message).await);
        }
        for confirm in confirms {
            assert_eq!(soon("a confirm", confirm).await.unwrap(), Confirmation::Ack(None));
        }
    }

    pub async fn try_publish(
        &self,
        exchange: &str,
        key: &str,
        message: impl Into<Message>,
    ) -> Result<Confirmation> {
        soon("a confirm", self.send(exchange, key, message).await).await
    }

    /// Publishes without waiting for the broker.
    pub async fn send(&self, exchange: &str, key: &str, message: impl Into<Message>) -> PublisherConfirm {
        let Message { body, properties, options } = message.into();
        let publish = self.basic_publish(exchange.into(), key.into(), options, &body, properties);
        soon("room to publish", publish).await.unwrap()
    }

    /// Cancels a held message. False: the cancel was returned, since nothing had that id.
    pub async fn unschedule(&self, id: &str) -> bool {
        match self.try_publish("leveret.cancel", id, Message::default().mandatory()).await.unwrap() {
            Confirmation::Ack(returned) => returned.is_none(),
            other => panic!("cancelling {id:?} got {other:?}"),
        }
    }

    /// `basic.get`, to be acknowledged.
    pub async fn get(&self, queue: &str) -> Option<Received> {
        let got = soon("basic.get-ok", self.basic_get(queue.into(), BasicGetOptions::default())).await;
        got.unwrap().map(|message| Received(message.delivery))
    }

    /// Gets and acknowledges until the queue is empty, and returns the bodies.
    pub async fn drain(&self, queue: &str) -> Vec<String> {
        let mut bodies = Vec::new();
        while let Some(received) = self.get(queue).await {
            received.ack().await;
            bodies.push(received.text().to_owned());
        }
        bodies
    }

    /// A consumer that acknowledges by hand.
    pub async fn consume(&self, queue: &str) -> Inbox {
        self.try_consume(queue, BasicConsumeOptions::default(), table! {}).await.unwrap()
    }

    pub async fn try_consume(
        &self,
        queue: &str,
        options: BasicConsumeOptions,
        args: FieldTable,
    ) -> Result<Inbox> {
        soon("basic.consume-ok", self.basic_consume(queue.into(), "".into(), options, args)).await.map(Inbox)
    }

    pub async fn cancel(&self, inbox: &Inbox) {
        soon("basic.cancel-ok", self.basic_cancel(inbox.0.tag(), Default::default())).await.unwrap();
    }

    pub async fn prefetch(&self, count: u16) {
        soon("basic.qos-ok", self.basic_qos(count, BasicQosOptions { global: false })).await.unwrap();
    }

    /// Waits for a message to be parked for `reason`, and acknowledges it.
    pub async fn parked(&self, reason: &str) -> Received {
        eventually("the parking queue", async || self.has_queue("leveret.parked").await).await;
        let mut found = None;
        eventually("a parked message", async || {
            found = self.get("leveret.parked").await;
            found.is_some()
        })
        .await;
        let parked = found.unwrap();
        parked.ack().await;
        assert_eq!(parked.header("x-parked-reason"), reason);
        parked
    }
}

impl Deref for Client {
    type Target = Channel;

    fn deref(&self) -> &Channel {
        &self.channel
    }
}
