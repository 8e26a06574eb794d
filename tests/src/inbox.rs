//! What a consumer receives.

use std::ops::Deref;

use futures::StreamExt;
use lapin::Consumer;
use lapin::message::Delivery;
use lapin::options::{BasicAckOptions, BasicRejectOptions};
use serde_json::Value;
use tokio::time::timeout;

use crate::table::to_json;
use crate::{millis, soon};

/// Dropping it cancels the consumer.
#[derive(Debug)]
pub struct Inbox(pub(crate) Consumer);

impl Inbox {
    /// The next delivery, not yet acknowledged.
    pub async fn next(&mut self) -> Received {
        let what = format!("a delivery from {:?}", self.0.queue().as_str());
        Received(soon(&what, self.0.next()).await.expect("the consumer was cancelled").unwrap())
    }

    /// The next `count` deliveries, not yet acknowledged.
    pub async fn hold(&mut self, count: usize) -> Vec<Received> {
        let mut held = Vec::new();
        while held.len() < count {
            held.push(self.next().await);
        }
        held
    }

    /// Acknowledges the next `count` deliveries, and returns their bodies.
    pub async fn take(&mut self, count: usize) -> Vec<String> {
        let mut bodies = Vec::new();
        while bodies.len() < count {
            let received = self.next().await;
            received.ack().await;
            bodies.push(received.text().to_owned());
        }
        bodies
    }

    /// Nothing arrives for a while, and the consumer lives on.
    pub async fn assert_quiet(&mut self) {
        if let Ok(event) = timeout(millis(250), self.0.next()).await {
            let event = event.map(|delivery| delivery.map(|delivery| Received(delivery).summary()));
            panic!("expected silence from {:?}, got {event:?}", self.0.queue().as_str());
        }
    }

    pub async fn assert_cancelled(&mut self) {
        let event = soon("the consumer to be cancelled", self.0.next()).await;
        assert!(event.is_none(), "expected basic.cancel, got {event:?}");
    }
}

#[derive(Debug)]
pub struct Received(pub(crate) Delivery);

impl Received {
    pub fn text(&self) -> &str {
        str::from_utf8(&self.data).unwrap()
    }

    /// Null if the header is absent.
    pub fn header(&self, name: &str) -> Value {
        let headers = self.properties.headers().as_ref();
        headers.and_then(|headers| headers.inner().get(name)).map_or(Value::Null, to_json)
    }

    pub async fn ack(&self) {
        assert!(self.acker.ack(BasicAckOptions::default()).await.unwrap(), "the channel has closed");
    }

    pub async fn reject(&self) {
        assert!(self.acker.reject(BasicRejectOptions { requeue: false }).await.unwrap());
    }

    pub async fn requeue(&self) {
        assert!(self.acker.reject(BasicRejectOptions { requeue: true }).await.unwrap());
    }

    fn summary(&self) -> String {
        String::from_utf8_lossy(&self.data[..self.data.len().min(60)]).into_owned()
    }
}

impl Deref for Received {
    type Target = Delivery;

    fn deref(&self) -> &Delivery {
        &self.0
    }
}
