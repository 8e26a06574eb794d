//! Requests to a node's HTTP port.

use std::net::SocketAddr;

use base64::prelude::{BASE64_STANDARD, Engine};
use ureq::Agent;
use ureq::http::Request;

use crate::{Node, PATIENCE};

pub struct Reply {
    pub status: u16,
    pub body: String,
}

pub async fn as_guest(method: &str, node: &Node, path: &str) -> Reply {
    request(method, node.http_addr(), path, Some("guest:guest")).await.unwrap()
}

/// Sends a request with no body. `login` is `user:password`.
pub async fn request(
    method: &str,
    address: SocketAddr,
    path: &str,
    login: Option<&str>,
) -> Result<Reply, ureq::Error> {
    let mut request = Request::builder().method(method).uri(format!("http://{address}{path}"));
    if let Some(login) = login {
        request = request.header("authorization", format!("Basic {}", BASE64_STANDARD.encode(login)));
    }
    let request = request.header("content-type", "application/json").body("")?;
    let send = move || {
        let config = Agent::config_builder().http_status_as_error(false).proxy(None);
        let mut response = config.timeout_global(Some(PATIENCE)).build().new_agent().run(request)?;
        Ok(Reply { status: response.status().as_u16(), body: response.body_mut().read_to_string()? })
    };
    tokio::task::spawn_blocking(send).await.unwrap()
}
