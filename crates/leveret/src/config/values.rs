//! Parsers for the values of settings. Each error is a phrase that follows the setting's name.

use std::{collections::BTreeMap, fmt, net::SocketAddr, path::PathBuf};

/// Each shard is a Raft group and each worker a thread; more than this is a slip of the finger.
const MAX_COUNT: u16 = 1024;

/// Text that stays out of logs.
#[derive(Clone)]
pub struct Secret(String);

impl Secret {
    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("<secret>")
    }
}

/// Ignores surrounding white space, such as the newline of a secret that was read from a file.
pub fn secret(text: &str) -> Result<Secret, String> {
    match text.trim() {
        "" => Err("is empty".into()),
        secret => Ok(Secret(secret.into())),
    }
}

pub fn path(text: &str) -> Result<PathBuf, String> {
    if text.is_empty() { Err("is empty".into()) } else { Ok(text.into()) }
}

pub fn node_id(text: &str) -> Result<u64, String> {
    text.trim().parse().map_err(|_| format!("{text:?} is not a node id, which is a whole number"))
}

pub fn count(text: &str) -> Result<u16, String> {
    let count = text.trim().parse().ok().filter(|count| (1..=MAX_COUNT).contains(count));
    count.ok_or_else(|| format!("{text:?} is not a whole number from 1 to {MAX_COUNT}"))
}

/// Returns one spelling for each address, so that equal addresses compare equal.
pub fn address(text: &str) -> Result<String, String> {
    let text = text.trim();
    if let Ok(address) = text.parse::<SocketAddr>() {
        return Ok(address.to_string());
    }
    let is_name = |host: &str| {
        !host.is_empty() && host.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte))
    };
    match text.split_once(':').map(|(host, port)| (host, port.parse::<u16>())) {
        Some((host, Ok(port))) if is_name(host) => Ok(format!("{}:{port}", host.to_ascii_lowercase())),
        _ => Err(format!("{text:?} is not HOST:PORT, such as 10.0.0.1:5672, [::1]:5672 or mq1:5672")),
    }
}

pub fn peers(text: &str) -> Result<BTreeMap<u64, String>, String> {
    let mut peers = BTreeMap::new();
    for entry in text.split(',').filter(|entry| !entry.trim().is_empty()) {
        let (id, at) = entry.split_once('=').ok_or_else(|| format!("{entry:?} is not ID=HOST:PORT"))?;
        let (id, at) = (node_id(id)?, address(at)?);
        if peers.contains_key(&id) {
            return Err(format!("node {id} is listed twice"));
        }
        if let Some((other, _)) = peers.iter().find(|(_, taken)| **taken == at) {
            return Err(format!("nodes {other} and {id} both have the address {at}"));
        }
        peers.insert(id, at);
    }
    Ok(peers)
}
