//! Accepts connections, and ends them when the node stops.

use std::io;
use std::net::SocketAddr;
use std::pin::pin;
use std::time::Duration;

use actix::Actor;
use leveret_broker::Broker;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use crate::connection::Connection;
use crate::handshake::Handshake;
use crate::limits::SHUTDOWN_TIMEOUT;

/// Accepting fails at once, again and again, while the process has no file descriptors left.
const ACCEPT_RETRY: Duration = Duration::from_millis(100);

/// Tells a connection that the node is stopping. The listener waits until every one of these is dropped.
pub struct Shutdown {
    token: CancellationToken,
    _alive: mpsc::Sender<()>,
}

impl Shutdown {
    pub fn begun(&self) -> impl Future<Output = ()> + use<> {
        self.token.clone().cancelled_owned()
    }
}

/// Serves AMQP clients until `stop`. Then closes their connections, and waits a short while for what they had
/// sent to take effect.
pub async fn serve(listener: TcpListener, broker: Broker, stop: impl Future<Output = ()>) {
    let token = CancellationToken::new();
    let (alive, mut all_ended) = mpsc::channel(1);
    let accept_all = async {
        loop {
            let shutdown = Shutdown { token: token.child_token(), _alive: alive.clone() };
            match listener.accept().await {
                // Hanging up sends the client on to a node that can serve it.
                Ok(_) if !broker.is_ready() => {}
                Ok((socket, remote)) => {
                    hand_over(socket, remote, &broker, shutdown)
                        .unwrap_or_else(|error| dropped(remote, &error));
                }
                Err(error) => {
                    tracing::warn!(%error, "cannot accept an AMQP connection");
                    tokio::time::sleep(ACCEPT_RETRY).await;
                }
            }
        }
    };
    futures::future::select(pin!(stop), pin!(accept_all)).await;

    drop((listener, alive));
    token.cancel();
    if tokio::time::timeout(SHUTDOWN_TIMEOUT, all_ended.recv()).await.is_err() {
        tracing::warn!("some AMQP connections did not end in time");
    }
}

fn hand_over(socket: TcpStream, remote: SocketAddr, broker: &Broker, shutdown: Shutdown) -> io::Result<()> {
    socket.set_nodelay(true)?;
    // The arbiter registers the socket anew, or every wake-up would cross threads.
    let socket = socket.into_std()?;
    let broker = broker.clone();
    broker.next_arbiter().spawn_fn(move || {
        actix::spawn(async move {
            start(socket, remote, broker, shutdown).await.unwrap_or_else(|error| dropped(remote, &error));
        });
    });
    Ok(())
}

async fn start(
    socket: std::net::TcpStream,
    remote: SocketAddr,
    broker: Broker,
    shutdown: Shutdown,
) -> io::Result<()> {
    let mut socket = TcpStream::from_std(socket)?;
    let local = socket.local_addr()?;
    let handshake = Handshake { socket: &mut socket, broker: &broker, remote, local }.run();
    if let Some(Some(opened)) = shutdown.token.run_until_cancelled(handshake).await {
        Connection::new(socket, opened, shutdown).start();
    }
    Ok(())
}

fn dropped(remote: SocketAddr, error: &io::Error) {
    tracing::debug!(%remote, %error, "dropped a connection before its handshake");
}
