//! Accepts peers' connections, and deals them out to the Raft threads.

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Handle;
use tokio::sync::mpsc;
use tokio::time::sleep;
use tokio_stream::wrappers::ReceiverStream;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::Server;

use super::service::Service;
use super::wire::node_server::NodeServer;
use super::{
    CONNECTION_WINDOW_BYTES, FRAME_BYTES, KEEPALIVE_INTERVAL, KEEPALIVE_TIMEOUT, MAX_MESSAGE_BYTES,
    STREAM_WINDOW_BYTES,
};
use crate::StartError;

/// Accepting fails when file descriptors run out, and would fail again at once.
const ACCEPT_RETRY: Duration = Duration::from_millis(100);

pub(crate) async fn listen(
    address: &str,
    service: Arc<Service>,
    threads: &[Handle],
) -> Result<(), StartError> {
    let listener = TcpListener::bind(address).await;
    let listener = listener.map_err(|cause| StartError::Listen { address: address.into(), cause })?;
    let servers: Vec<_> = threads.iter().map(|thread| serve(service.clone(), thread)).collect();
    tokio::spawn(async move {
        for server in servers.iter().cycle() {
            let Ok((connection, _)) = listener.accept().await else {
                sleep(ACCEPT_RETRY).await;
                continue;
            };
            // Tonic leaves this undone for connections that it did not accept itself.
            if let Ok(connection) = connection.set_nodelay(true).and_then(|()| connection.into_std()) {
                _ = server.send(connection).await;
            }
        }
    });
    Ok(())
}

fn serve(service: Arc<Service>, thread: &Handle) -> mpsc::Sender<std::net::TcpStream> {
    let (connections, incoming) = mpsc::channel(16);
    thread.spawn(async move {
        let server = NodeServer::from_arc(service.clone()).max_decoding_message_size(MAX_MESSAGE_BYTES);
        Server::builder()
            .initial_stream_window_size(STREAM_WINDOW_BYTES)
            .initial_connection_window_size(CONNECTION_WINDOW_BYTES)
            .max_frame_size(FRAME_BYTES)
            .http2_keepalive_interval(Some(KEEPALIVE_INTERVAL))
            .http2_keepalive_timeout(Some(KEEPALIVE_TIMEOUT))
            // A node that was frozen wakes up to the requests that its peers have given up on.
            .http2_max_pending_accept_reset_streams(Some(4096))
            .serve_with_incoming(
                InterceptedService::new(server, move |request| service.admit(request)),
                ReceiverStream::new(incoming).map(TcpStream::from_std),
            )
            .await
    });
    connections
}
