//! A virtual host of a test's own, on the cluster that the whole test process shares.

use std::sync::atomic::{AtomicUsize, Ordering};

use tokio::sync::OnceCell;

use crate::{Client, Cluster, Node, Raw, eventually, http};

pub struct Vhost {
    pub name: String,
    cluster: &'static Cluster,
    /// Differs between tests, so that every node gets to play every part.
    rotation: usize,
}

/// A new virtual host, with a client on its node 0 and another on its node 1.
pub async fn setup() -> (Vhost, Client, Client) {
    let vhost = Vhost::create().await;
    let (first, second) = (vhost.client(0).await, vhost.client(1).await);
    (vhost, first, second)
}

impl Vhost {
    pub async fn create() -> Self {
        static CLUSTER: OnceCell<Cluster> = OnceCell::const_new();
        static CREATED: AtomicUsize = AtomicUsize::new(0);

        let cluster = CLUSTER.get_or_init(Cluster::running).await;
        let rotation = CREATED.fetch_add(1, Ordering::Relaxed);
        let vhost = Self { name: format!("test-{rotation}"), cluster, rotation };
        cluster.ready().await;
        let reply = http::as_guest("PUT", vhost.node(2), &format!("/api/vhosts/{}", vhost.name)).await;
        assert_eq!(reply.status, 201, "{}", reply.body);
        vhost
    }

    pub fn node(&self, index: usize) -> &'static Node {
        &self.cluster[(self.rotation + index) % self.cluster.len()]
    }

    pub fn url(&self, node: usize) -> String {
        self.node(node).url(&self.name)
    }

    pub async fn client(&self, node: usize) -> Client {
        Client::connect(&self.url(node)).await
    }

    /// A raw connection to node 2, with channel 1 open.
    pub async fn raw(&self) -> Raw {
        Raw::open(self.node(2), &self.name, Raw::TUNING).await
    }

    /// Asks with a passive declare, which renews `x-expires`.
    pub async fn has_queue(&self, queue: &str) -> bool {
        self.client(2).await.has_queue(queue).await
    }

    pub async fn loses_queue(&self, queue: &str) {
        let client = self.client(2).await;
        eventually(&format!("queue {queue:?} to go"), async || !client.has_queue(queue).await).await;
    }
}

impl Drop for Vhost {
    fn drop(&mut self) {
        self.cluster.show_logs_on_failure();
    }
}
