//! Takes a new connection from its protocol header to `connection.open`.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use amq_protocol::protocol::AMQPClass;
use amq_protocol::types::{AMQPValue, FieldTable as WireTable};
use leveret_broker::{Broker, Event, Login, Peer, Session};
use leveret_model::field::{FieldTable, FieldValue};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::mpsc;
use tokio::time::timeout;

use crate::connection::Socket;
use crate::credentials::{Credentials, MECHANISMS};
use crate::exception::{Exception, ReplyCode};
use crate::limits::{CLOSE_OK_PAUSE, CLOSE_OK_TIMEOUT, FRAME_MAX, HANDSHAKE_FRAME_MAX, HANDSHAKE_TIMEOUT};
use crate::tuning::Tuning;
use crate::wire::{Frame, FrameKind, Frames, Method, MethodId, method, put_method};

const PROTOCOL_HEADER: &[u8; 8] = b"AMQP\0\0\x09\x01";
/// AMQP 0-9's, which some clients of 0-9-1 still send.
const OLDER_PROTOCOL_HEADER: &[u8; 8] = b"AMQP\x01\x01\0\x09";

const CAPABILITIES: [&str; 9] = [
    "publisher_confirms",
    "exchange_exchange_bindings",
    "basic.nack",
    "consumer_cancel_notify",
    "connection.blocked",
    "consumer_priorities",
    "authentication_failure_close",
    "per_consumer_qos",
    "direct_reply_to",
];

/// A connection that lacks only its `open-ok`.
pub struct Opened {
    pub session: Session,
    pub events: mpsc::UnboundedReceiver<Event>,
    pub remote: SocketAddr,
    pub tuning: Tuning,
    pub notifies_cancel: bool,
    /// The least time that its `close-ok` takes.
    pub close_pause: Option<Duration>,
}

#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error("{}", .0.text)]
    Refused(Exception),
    #[error("the client does not speak AMQP 0-9-1")]
    WrongProtocol,
    #[error("the client closed the connection")]
    Withdrawn,
    #[error("the handshake took longer than {HANDSHAKE_TIMEOUT:?}")]
    TimedOut,
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl From<Exception> for Failure {
    fn from(exception: Exception) -> Self {
        Self::Refused(exception)
    }
}

pub struct Handshake<'a, S> {
    pub socket: &'a mut S,
    pub broker: &'a Broker,
    pub remote: SocketAddr,
    pub local: SocketAddr,
}

impl<S: Socket> Handshake<'_, S> {
    pub async fn run(mut self) -> Option<Opened> {
        let failure = match self.open().await {
            Ok(opened) => return Some(opened),
            Err(failure) => failure,
        };
        // Load balancers connect and leave all day.
        if !matches!(failure, Failure::Io(_)) {
            tracing::info!(remote = %self.remote, reason = ?failure.to_string(), "refused a connection");
        }
        // The connection ends whether or not the client hears why.
        let _ = timeout(CLOSE_OK_TIMEOUT, self.explain(failure)).await;
        None
    }

    async fn open(&mut self) -> Result<Opened, Failure> {
        let negotiated = timeout(HANDSHAKE_TIMEOUT, self.negotiate()).await;
        let (login, vhost, tuning, peer) = negotiated.map_err(|_| Failure::TimedOut)??;
        let notifies_cancel = has_capability(&peer.client_properties, "consumer_cancel_notify");
        let close_pause =
            (peer.client_properties.get("product") == Some(&"aiormq".into())).then_some(CLOSE_OK_PAUSE);
        // Outside the time-out, which would drop a session that nobody closes.
        let opened = self.broker.open(&login, &vhost, peer).await;
        let (session, events) =
            opened.map_err(|error| Exception::from(error).during(MethodId::CONNECTION_OPEN))?;
        Ok(Opened { session, events, remote: self.remote, tuning, notifies_cancel, close_pause })
    }

    async fn negotiate(&mut self) -> Result<(Login, String, Tuning, Peer), Failure> {
        let mut header = [0; 8];
        self.socket.read_exact(&mut header).await?;
        if ![PROTOCOL_HEADER, OLDER_PROTOCOL_HEADER].contains(&&header) {
            return Err(Failure::WrongProtocol);
        }

        self.send(start(&self.broker.cluster_name())).await?;
        let Method { id, fields, table: client_properties } = self.receive().await?;
        let method!(connection::StartOk { mechanism, response, .. }) = fields else {
            return Err(unexpected(id));
        };
        let login =
            self.login(mechanism.as_str(), response.as_bytes()).await.map_err(|error| error.during(id))?;

        let Tuning { channel_max, frame_max, heartbeat } = Tuning::OFFER;
        self.send(method!(connection::Tune { channel_max, frame_max, heartbeat })).await?;
        let Method { id, fields, .. } = self.receive().await?;
        let method!(connection::TuneOk { channel_max, frame_max, heartbeat }) = fields else {
            return Err(unexpected(id));
        };
        let tuning =
            Tuning { channel_max, frame_max, heartbeat }.agreed().map_err(|error| error.during(id))?;

        let Method { id, fields, .. } = self.receive().await?;
        let method!(connection::Open { virtual_host }) = fields else { return Err(unexpected(id)) };
        let peer = Peer {
            remote: self.remote,
            local: self.local,
            mechanism: mechanism.into(),
            client_properties,
            heartbeat: tuning.heartbeat,
            frame_max: tuning.frame_max,
            channel_max: tuning.channel_max,
        };
        Ok((login, virtual_host.into(), tuning, peer))
    }

    async fn login(&self, mechanism: &str, response: &[u8]) -> Result<Login, Exception> {
        let Credentials { user, password } = Credentials::read(mechanism, response)?;
        Ok(self.broker.login(&user, &password, self.remote.ip().to_canonical().is_loopback()).await?)
    }

    async fn explain(&mut self, failure: Failure) -> Result<(), Failure> {
        match failure {
            Failure::Refused(exception) => {
                self.send(exception.connection_close()).await?;
                while !matches!(self.receive().await?.fields, method!(connection::CloseOk {})) {}
            }
            Failure::WrongProtocol => self.socket.write_all(PROTOCOL_HEADER).await?,
            Failure::Withdrawn => self.send(method!(connection::CloseOk {})).await?,
            Failure::TimedOut | Failure::Io(_) => return Ok(()),
        }
        // Closing on unread bytes resets the connection, which can take our answer with it.
        self.socket.shutdown().await?;
        tokio::io::copy(&mut self.socket.take(FRAME_MAX.into()), &mut tokio::io::sink()).await?;
        Ok(())
    }

    async fn send(&mut self, method: AMQPClass) -> io::Result<()> {
        let mut frame = Vec::new();
        put_method(&mut frame, 0, &method);
        self.socket.write_all(&frame).await?;
        self.socket.flush().await
    }

    /// Reads no further than one method, so that whatever follows the handshake stays in the socket.
    async fn receive(&mut self) -> Result<Method, Failure> {
        let mut bytes = Vec::new();
        loop {
            let mut frames = Frames { rest: &bytes, frame_max: HANDSHAKE_FRAME_MAX };
            match frames.take()? {
                Some(Frame { kind: FrameKind::Method, channel: 0, payload }) => {
                    return match Method::decode(payload)? {
                        Method { fields: method!(connection::Close { .. }), .. } => Err(Failure::Withdrawn),
                        method => Ok(method),
                    };
                }
                Some(Frame { kind: FrameKind::Heartbeat, .. }) => bytes.clear(),
                Some(_) => {
                    return Err(ReplyCode::UnexpectedFrame.because("the connection is not open yet").into());
                }
                None => {
                    let missing = (frames.wanted()? - bytes.len()) as u64;
                    if self.socket.take(missing).read_to_end(&mut bytes).await? == 0 {
                        return Err(io::Error::from(io::ErrorKind::UnexpectedEof).into());
                    }
                }
            }
        }
    }
}

fn start(cluster_name: &str) -> AMQPClass {
    let mut capabilities = WireTable::default();
    for name in CAPABILITIES {
        capabilities.insert(name.into(), AMQPValue::Boolean(true));
    }
    let mut server_properties = WireTable::default();
    server_properties.insert("capabilities".into(), AMQPValue::FieldTable(capabilities));
    let version = env!("CARGO_PKG_VERSION");
    for (key, text) in
        [("product", "Leveret"), ("version", version), ("platform", "Rust"), ("cluster_name", cluster_name)]
    {
        server_properties.insert(key.into(), AMQPValue::LongString(text.into()));
    }
    let (mechanisms, locales) = (MECHANISMS.into(), "en_US".into());
    method!(connection::Start { version_major: 0, version_minor: 9, server_properties, mechanisms, locales })
}

fn has_capability(client_properties: &FieldTable, name: &str) -> bool {
    let Some(FieldValue::Table(capabilities)) = client_properties.get("capabilities") else { return false };
    capabilities.get(name) == Some(&FieldValue::Bool(true))
}

fn unexpected(method: MethodId) -> Failure {
    ReplyCode::CommandInvalid.because(format!("unexpected {method} in the handshake")).during(method).into()
}
