//! One `leveret serve` process, with its ports, data and log.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus};
use std::sync::Mutex;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::binary::BINARY;
use crate::ports::Port;
use crate::sandbox::Sandbox;
use crate::{Client, eventually, http};

const LOG_LINES_SHOWN: usize = 60;

pub struct Node {
    pub id: usize,
    /// What the next start passes, by flag name without the dashes.
    pub flags: BTreeMap<&'static str, String>,
    pub variables: BTreeMap<String, String>,
    amqp: Port,
    http: Port,
    cluster: Port,
    process: Mutex<Option<Child>>,
    sandbox: Sandbox,
}

impl Node {
    /// A stopped node that knows nothing but its two client addresses.
    pub(crate) fn new(id: usize) -> Self {
        let (amqp, http) = (Port::reserve(), Port::reserve());
        let flags = [("amqp-addr", amqp.address().to_string()), ("http-addr", http.address().to_string())];
        Self {
            id,
            flags: flags.into(),
            variables: BTreeMap::new(),
            amqp,
            http,
            cluster: Port::reserve(),
            process: Mutex::new(None),
            sandbox: Sandbox::create(),
        }
    }

    pub fn amqp_addr(&self) -> SocketAddr {
        self.amqp.address()
    }

    pub fn http_addr(&self) -> SocketAddr {
        self.http.address()
    }

    pub fn cluster_addr(&self) -> SocketAddr {
        self.cluster.address()
    }

    /// A path in the node's working directory.
    pub fn path(&self, name: &str) -> PathBuf {
        self.sandbox.dir().join(name)
    }

    pub fn url(&self, vhost: &str) -> String {
        format!("amqp://guest:guest@{}/{}", self.amqp_addr(), vhost.replace('/', "%2f"))
    }

    /// A client of the default virtual host.
    pub async fn client(&self) -> Client {
        Client::connect(&self.url("/")).await
    }

    /// Starts the process, without waiting for it to be ready.
    pub fn spawn(&self) {
        let log = File::options().create(true).append(true).open(self.path("log")).unwrap();
        let mut command = Command::new(&*BINARY);
        for (name, _) in
            std::env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("LEVERET_"))
        {
            command.env_remove(name);
        }
        command.arg("serve").envs(&self.variables).stdout(log.try_clone().unwrap()).stderr(log);
        for (name, value) in &self.flags {
            command.arg(format!("--{name}")).arg(value);
        }
        let earlier = self.process.lock().unwrap().replace(self.sandbox.spawn(&mut command));
        assert!(earlier.is_none(), "node {} was running already", self.id);
    }

    pub async fn start(&self) {
        self.spawn();
        self.ready().await;
    }

    /// The status of `GET /health/ready`, if the node answers.
    pub async fn health(&self) -> Option<u16> {
        http::request("GET", self.http_addr(), "/health/ready", None).await.ok().map(|reply| reply.status)
    }

    pub async fn is_ready(&self) -> bool {
        self.health().await == Some(200)
    }

    pub async fn ready(&self) {
        eventually(&format!("node {} to be ready", self.id), async || {
            assert_eq!(self.exit_status(), None, "node {} exited", self.id);
            self.is_ready().await
        })
        .await;
    }

    /// SIGKILL. The process is gone on return.
    pub fn kill(&self) {
        assert_eq!(self.exit_status(), None, "node {} had exited by itself", self.id);
        self.reap();
    }

    /// SIGTERM, which must end in a clean exit.
    pub async fn stop(&self) {
        self.signal(Signal::SIGTERM);
        let status = self.exited().await;
        assert!(status.success(), "node {} stopped with {status}", self.id);
    }

    pub async fn exited(&self) -> ExitStatus {
        eventually(&format!("node {} to exit", self.id), async || self.exit_status().is_some()).await;
        let status = self.exit_status().unwrap();
        self.reap();
        status
    }

    /// SIGSTOP: to its peers, a host that has vanished without closing its sockets.
    pub fn freeze(&self) {
        self.signal(Signal::SIGSTOP);
    }

    pub fn thaw(&self) {
        self.signal(Signal::SIGCONT);
    }

    pub fn wipe(&self) {
        fs::remove_dir_all(&self.flags["data-dir"]).unwrap();
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.path("log")).unwrap_or_default()).into_owned()
    }

    pub(crate) fn show_log(&self) {
        let log = self.log();
        let lines: Vec<_> = log.lines().collect();
        let tail = &lines[lines.len().saturating_sub(LOG_LINES_SHOWN)..];
        eprintln!("---- the end of node {}'s log ----\n{}", self.id, tail.join("\n"));
    }

    /// How the process ended, if it did so without being asked.
    pub fn exit_status(&self) -> Option<ExitStatus> {
        self.process.lock().unwrap().as_mut()?.try_wait().unwrap()
    }

    pub(crate) fn signal(&self, signal: Signal) {
        assert_eq!(self.exit_status(), None, "node {} had exited by itself", self.id);
        let id = self.process.lock().unwrap().as_ref().map(Child::id).expect("the node is running");
        kill(Pid::from_raw(id.cast_signed()), signal).unwrap();
    }

    fn reap(&self) {
        if let Some(mut process) = self.process.lock().unwrap().take() {
            let _ = process.kill();
            let _ = process.wait();
        }
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        self.reap();
    }
}
