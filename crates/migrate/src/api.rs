//! What AMQP cannot tell: a broker's queues, policies and bindings, read from its management API.

use std::{fmt, time::Duration};

use anyhow::{Context, Result, bail};
use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;
use ureq::Agent;

use crate::queue::Queue;

const TIMEOUT: Duration = Duration::from_secs(120);
const MAX_REPLY_BYTES: u64 = 1 << 30;
/// With statistics, RabbitMQ reports a queue's policy as of their last collection, or not at all.
const LIVE: &str = "?disable_stats=true";

#[derive(Clone)]
pub struct Api {
    agent: Agent,
    base: String,
    authorization: String,
}

#[derive(Deserialize)]
pub struct Exchange {
    pub vhost: String,
    pub name: String,
    #[serde(rename = "type")]
    pub kind: String,
    pub internal: bool,
}

#[derive(Deserialize)]
pub struct Binding {
    pub destination: String,
    pub destination_type: String,
    pub routing_key: String,
}

impl Api {
    pub fn new(address: &str, user: &str, password: &str) -> Self {
        let config = Agent::config_builder().proxy(None).timeout_global(Some(TIMEOUT));
        Self {
            agent: config.build().new_agent(),
            base: format!("http://{}/api", address.trim_end_matches('/').trim_end_matches("/api")),
            authorization: format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}"))),
        }
    }

    pub async fn user_has_tag(&self, wanted: &str) -> Result<bool> {
        let user: Value = self.require(&["whoami"], "").await?;
        Ok(match &user["tags"] {
            // Before RabbitMQ 3.9.
            Value::String(tags) => tags.split(',').any(|tag| tag == wanted),
            tags => tags.as_array().is_some_and(|tags| tags.iter().any(|tag| tag == wanted)),
        })
    }

    pub async fn queues(&self, vhost: Option<&str>) -> Result<Vec<Queue>> {
        let path: Vec<_> = ["queues"].into_iter().chain(vhost).collect();
        // Older versions give a policy's definition only with the statistics.
        for query in [LIVE, ""] {
            let queues: Vec<Queue> = self.require(&path, query).await?;
            if !queues.iter().any(Queue::has_unknown_policy) {
                return Ok(queues);
            }
        }
        bail!("{self} does not say what the policies of its queues set")
    }

    pub async fn queue(&self, vhost: &str, name: &str) -> Result<Option<Queue>> {
        self.get(&["queues", vhost, name], LIVE).await
    }

    pub async fn exchanges(&self, vhost: Option<&str>) -> Result<Vec<Exchange>> {
        self.require(&["exchanges"].into_iter().chain(vhost).collect::<Vec<_>>(), LIVE).await
    }

    pub async fn exchange(&self, vhost: &str, name: &str) -> Result<Option<Exchange>> {
        self.get(&["exchanges", vhost, name], LIVE).await
    }

    pub async fn bindings_from(&self, vhost: &str, exchange: &str) -> Result<Vec<Binding>> {
        Ok(self.get(&["exchanges", vhost, exchange, "bindings", "source"], "").await?.unwrap_or_default())
    }

    async fn require<T: DeserializeOwned + Send + 'static>(&self, path: &[&str], query: &str) -> Result<T> {
        self.get(path, query).await?.with_context(|| format!("{self} has no {:?}", path.join("/")))
    }

    /// `None` for a 404.
    async fn get<T: DeserializeOwned + Send + 'static>(
        &self,
        path: &[&str],
        query: &str,
    ) -> Result<Option<T>> {
        let path: Vec<_> =
            path.iter().map(|part| utf8_percent_encode(part, NON_ALPHANUMERIC).to_string()).collect();
        let url = format!("{self}/{}{query}", path.join("/"));
        let request = self.agent.get(&url).header("authorization", &self.authorization);
        let fetch = move || request.call()?.body_mut().with_config().limit(MAX_REPLY_BYTES).read_json();
        match tokio::task::spawn_blocking(fetch).await? {
            Ok(reply) => Ok(Some(reply)),
            Err(ureq::Error::StatusCode(404)) => Ok(None),
            Err(ureq::Error::StatusCode(401 | 403)) => {
                bail!("{url} refused the login: check the user's password, tags and permissions")
            }
            Err(error) => Err(error).with_context(|| format!("cannot read {url}")),
        }
    }
}

impl fmt::Display for Api {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.base)
    }
}
