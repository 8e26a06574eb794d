//! JSON requests as one user. In a path, `@` stands for the name of the test's virtual host.

use std::net::SocketAddr;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::{Client, Node, PATIENCE, Vhost, eventually};

pub const NO_BODY: Value = Value::Null;
pub const PASSWORD: &str = "secret";

#[derive(Clone)]
pub struct Api {
    pub address: SocketAddr,
    pub vhost: String,
    pub login: Option<String>,
}

#[derive(Debug)]
pub struct Answer {
    pub status: u16,
    pub body: Value,
    pub location: Option<String>,
}

/// A virtual host, a client on one node, and `guest` on the HTTP port of another.
pub async fn start() -> (Vhost, Client, Api) {
    let vhost = Vhost::create().await;
    let (client, api) = (vhost.client(0).await, Api::guest(vhost.node(1), &vhost.name));
    (vhost, client, api)
}

pub fn column<'a>(rows: &'a Value, key: &str) -> Vec<&'a str> {
    rows.as_array().unwrap().iter().map(|row| row[key].as_str().unwrap()).collect()
}

pub fn escaped(text: &str) -> String {
    text.bytes().map(|byte| format!("%{byte:02X}")).collect()
}

impl Api {
    pub fn guest(node: &Node, vhost: &str) -> Self {
        Self { address: node.http_addr(), vhost: vhost.into(), login: Some("guest:guest".into()) }
    }

    /// Makes the user `<vhost>-<role>`, with the patterns for configure, write and read if any are given.
    pub async fn user(&self, role: &str, tags: &str, patterns: Option<[&str; 3]>) -> Self {
        self.expect(201, "PUT", &format!("users/@-{role}"), json!({ "password": PASSWORD, "tags": tags }))
            .await;
        if let Some([configure, write, read]) = patterns {
            let body = json!({ "configure": configure, "write": write, "read": read });
            self.expect(201, "PUT", &format!("permissions/@/@-{role}"), body).await;
        }
        Self { login: Some(format!("{}-{role}:{PASSWORD}", self.vhost)), ..self.clone() }
    }

    /// Where this user reaches the virtual host over AMQP.
    pub fn url(&self, node: &Node) -> String {
        format!("amqp://{}@{}/{}", self.login.as_ref().unwrap(), node.amqp_addr(), self.vhost)
    }

    pub async fn get(&self, path: &str) -> Value {
        self.expect(200, "GET", path, NO_BODY).await
    }

    pub async fn expect(&self, status: u16, method: &str, path: &str, body: Value) -> Value {
        let answer = self.send(method, path, body).await;
        assert_eq!(answer.status, status, "{method} {path}: {}", answer.body);
        answer.body
    }

    pub async fn refused(&self, status: u16, method: &str, path: &str, body: Value, cause: &str) {
        let answer = self.expect(status, method, path, body).await;
        assert!(answer["reason"].as_str().unwrap().contains(cause), "{answer} does not mention {cause:?}");
    }

    pub async fn send(&self, method: &str, path: &str, body: Value) -> Answer {
        let body = if body.is_null() { String::new() } else { body.to_string() };
        self.send_bytes(method, path, ("content-type", "application/json"), body.into()).await
    }

    pub async fn send_bytes(&self, method: &str, path: &str, header: (&str, &str), body: Vec<u8>) -> Answer {
        let uri = format!("http://{}/api/{}", self.address, path.replace('@', &self.vhost));
        let mut request = ureq::http::Request::builder().method(method).uri(uri).header(header.0, header.1);
        if let Some(login) = &self.login {
            request = request.header("authorization", format!("Basic {}", BASE64_STANDARD.encode(login)));
        }
        let request = request.body(body).unwrap();
        let send = move || {
            let config = ureq::Agent::config_builder().http_status_as_error(false).proxy(None);
            let mut response =
                config.timeout_global(Some(PATIENCE)).build().new_agent().run(request).unwrap();
            let text = response.body_mut().read_to_string().unwrap();
            Answer {
                status: response.status().as_u16(),
                body: if text.is_empty() { NO_BODY } else { serde_json::from_str(&text).unwrap() },
                location: response.headers().get("location").map(|value| value.to_str().unwrap().into()),
            }
        };
        tokio::task::spawn_blocking(send).await.unwrap()
    }

    /// Starts a redrive, and returns its progress once it is done.
    pub async fn redrive(&self, queue: &str, request: Value) -> Value {
        let path = format!("queues/@/{queue}/redrive");
        let answer = self.send("POST", &path, request).await;
        assert!([200, 202].contains(&answer.status), "{answer:?}");
        eventually("the redrive to end", async || self.get(&path).await["done"] == true).await;
        self.get(&path).await
    }

    /// The items of every page of a list that has a cursor. The path ends in a query.
    pub async fn walk(&self, path: &str) -> Value {
        let (mut items, mut cursor) = (Vec::new(), Some(String::new()));
        while let Some(from) = cursor {
            let page = self.get(&format!("{path}&cursor={from}")).await;
            items.extend(page["items"].as_array().unwrap().clone());
            cursor = page["next"].as_str().map(String::from);
        }
        items.into()
    }
}
