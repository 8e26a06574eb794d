//! The settings of `leveret serve`. Flags beat `LEVERET_*` variables, which beat the TOML file, which
//! beats the defaults. `docs/configuration.md` describes them.

mod sources;
#[cfg(test)]
mod tests;
mod values;

use std::{collections::BTreeMap, env, ffi::OsString, io, path::PathBuf, thread};

pub use sources::Flags;
use sources::Sources;
pub use values::Secret;

/// A setting has one name: `node-id` is also `--node-id` and `LEVERET_NODE_ID`.
struct Setting {
    name: &'static str,
    /// How the help shows the flag's value. A setting without one has no flag.
    flag_value: Option<&'static str>,
    default: Option<&'static str>,
    help: &'static str,
}

macro_rules! settings {
    ($($constant:ident = $name:literal, $flag_value:expr, $default:expr, $help:literal;)*) => {
        $(const $constant: Setting =
            Setting { name: $name, flag_value: $flag_value, default: $default, help: $help };)*
        const SETTINGS: &[Setting] = &[$($constant),*];
    };
}

settings! {
    CONFIG = "config", Some("FILE"), None, "TOML file with any of the other settings";
    DATA_DIR = "data-dir", Some("DIR"), Some("./leveret-data"), "Where this node keeps its data";
    NODE_ID = "node-id", Some("ID"), Some("1"), "This node's stable number in the cluster";
    AMQP_ADDR = "amqp-addr", Some("HOST:PORT"), Some("127.0.0.1:5672"), "Where to listen for AMQP";
    HTTP_ADDR = "http-addr", Some("HOST:PORT"), Some("127.0.0.1:15672"), "Where to listen for HTTP";
    CLUSTER_ADDR = "cluster-addr", Some("HOST:PORT"), None,
        "Where to listen for other nodes [default: this node's entry in --peers]";
    PEERS = "peers", Some("ID=HOST:PORT,..."), None,
        "The founding nodes, this one included; more than one needs LEVERET_CLUSTER_SECRET";
    // Anyone on the machine can read a process's flags.
    CLUSTER_SECRET = "cluster-secret", None, None, "What nodes prove to each other";
    SHARDS = "shards", Some("COUNT"), Some("8"), "Raft groups that hold the queues of a new cluster";
    WORKERS = "workers", Some("COUNT"), None,
        "Threads for connections and shards [default: one less than the cores, at least 1]";
    DEFINITIONS = "definitions", Some("FILE"), None, "Definitions file to import before the node is ready";
}

/// Addresses are `HOST:PORT`, where the host may be a DNS name that does not resolve yet.
#[derive(Debug)]
pub struct Settings {
    pub data_dir: PathBuf,
    pub node_id: u64,
    pub amqp_addr: String,
    pub http_addr: String,
    /// Absent only on a lone node.
    pub cluster_addr: Option<String>,
    /// Empty, or with an entry for this node.
    pub peers: BTreeMap<u64, String>,
    /// Present whenever there is more than one peer.
    pub cluster_secret: Option<Secret>,
    pub shards: u16,
    pub workers: usize,
    pub definitions: Option<PathBuf>,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read {path:?}")]
    Unreadable { path: PathBuf, source: io::Error },
    #[error("{path:?} {problem}")]
    File { path: PathBuf, problem: String },
    #[error("{origin}: {problem}")]
    Value { origin: String, problem: String },
    #[error("node-id is {node_id}, but peers lists only {listed:?}")]
    NotAPeer { node_id: u64, listed: Vec<u64> },
    #[error("a cluster needs a secret: set LEVERET_CLUSTER_SECRET, or cluster-secret in the TOML file")]
    NoSecret,
    #[error("{first} and {second} are both {address}")]
    SharedAddress { first: &'static str, second: &'static str, address: String },
}

pub fn load(flags: Flags) -> Result<Settings, Error> {
    resolve(flags, &|name| env::var_os(name))
}

fn resolve(flags: Flags, variable: &dyn Fn(&str) -> Option<OsString>) -> Result<Settings, Error> {
    let sources = Sources::gather(flags, variable)?;
    let node_id = sources.require(&NODE_ID, values::node_id)?;
    let peers = sources.get(&PEERS, values::peers)?.unwrap_or_default();
    let spare_cores = thread::available_parallelism().map_or(1, |cores| (cores.get() - 1).max(1));
    let settings = Settings {
        data_dir: sources.require(&DATA_DIR, values::path)?,
        node_id,
        amqp_addr: sources.require(&AMQP_ADDR, values::address)?,
        http_addr: sources.require(&HTTP_ADDR, values::address)?,
        cluster_addr: sources.get(&CLUSTER_ADDR, values::address)?.or_else(|| peers.get(&node_id).cloned()),
        peers,
        cluster_secret: sources.get(&CLUSTER_SECRET, values::secret)?,
        shards: sources.require(&SHARDS, values::count)?,
        workers: sources.get(&WORKERS, values::count)?.map_or(spare_cores, usize::from),
        definitions: sources.get(&DEFINITIONS, values::path)?,
    };
    settings.check()?;
    Ok(settings)
}

impl Settings {
    fn check(&self) -> Result<(), Error> {
        if !self.peers.is_empty() && !self.peers.contains_key(&self.node_id) {
            return Err(Error::NotAPeer {
                node_id: self.node_id,
                listed: self.peers.keys().copied().collect(),
            });
        }
        if self.peers.len() > 1 && self.cluster_secret.is_none() {
            return Err(Error::NoSecret);
        }
        let listeners = [
            (AMQP_ADDR.name, Some(&self.amqp_addr)),
            (HTTP_ADDR.name, Some(&self.http_addr)),
            (CLUSTER_ADDR.name, self.cluster_addr.as_ref()),
        ];
        let mut taken = BTreeMap::new();
        for (second, address) in listeners {
            // Port 0 asks for any free port, so it never clashes.
            if let Some(address) = address.filter(|address| !address.ends_with(":0"))
                && let Some(first) = taken.insert(address, second)
            {
                return Err(Error::SharedAddress { first, second, address: address.clone() });
            }
        }
        Ok(())
    }
}
