//! A small AMQP 0-9-1 client: one connection with one channel, and no heartbeats.
//!
//! [`Client::call`] serves the cold methods. For messages, append frames to `outbox`, call
//! [`Client::transfer`], and take frames from `inbox`.

mod frame;
mod method;

use std::{io, time::Duration};

pub use amq_protocol::uri::AMQPUri as Url;
use amq_protocol::{
    frame::{AMQPFrame, GenError},
    protocol::{AMQPClass, channel, connection},
    types::{AMQPValue, FieldTable},
    uri::AMQPScheme,
};
use bytes::BytesMut;
pub use frame::{Frame, Inbox, put_ack, put_body, render};
pub use method::{Method, Request};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    time::timeout,
};

pub const CHANNEL: u16 = 1;
const FRAME_MAX: u32 = 128 * 1024;
const REPLY_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("bad URL: {0}")]
    Url(String),
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("the broker hung up")]
    HungUp,
    #[error("the broker did not answer within {REPLY_TIMEOUT:?}")]
    Silent,
    #[error("the broker refused with {code}: {text:?}")]
    Refused { code: u16, text: String },
    #[error("the peer sent something that is not an AMQP 0-9-1 frame")]
    Malformed,
    #[error("cannot encode a frame: {0}")]
    Encode(#[from] GenError),
}

/// Parses `amqp://user:password@host:port/vhost`. The error never quotes the password.
pub fn parse_url(text: &str) -> Result<Url, Error> {
    let url: Url = text.parse().map_err(Error::Url)?;
    match url.scheme {
        AMQPScheme::AMQP => Ok(url),
        AMQPScheme::AMQPS => Err(Error::Url("amqps is not supported".into())),
    }
}

pub struct Client {
    socket: TcpStream,
    pub inbox: Inbox,
    pub outbox: BytesMut,
    pub frame_max: u32,
}

impl Client {
    /// Logs in and opens the channel.
    pub async fn connect(url: &Url) -> Result<Self, Error> {
        let host = url.authority.host.trim_matches(['[', ']']);
        let connecting = TcpStream::connect((host, url.authority.port));
        let socket = timeout(REPLY_TIMEOUT, connecting).await.map_err(|_| Error::Silent)??;
        socket.set_nodelay(true)?;
        let outbox = BytesMut::from(&b"AMQP\0\0\x09\x01"[..]);
        let mut client = Self { socket, inbox: Inbox::default(), outbox, frame_max: FRAME_MAX };

        client.receive::<connection::Start>().await?;
        let tune = client.call(log_in(url)).await?;
        let wishes = connection::TuneOk { channel_max: CHANNEL, frame_max: FRAME_MAX, heartbeat: 0 };
        client.frame_max = tune.negotiate(&wishes).frame_max;
        client.send(connection::TuneOk { frame_max: client.frame_max, ..wishes })?;
        client.call(connection::Open { virtual_host: url.vhost.as_str().into() }).await?;
        client.call(channel::Open {}).await?;
        Ok(client)
    }

    /// Queues a method for the next transfer.
    pub fn send(&mut self, method: impl Method) -> Result<(), Error> {
        let class = method.into_class();
        let channel = if matches!(class, AMQPClass::Connection(_)) { 0 } else { CHANNEL };
        self.outbox.extend_from_slice(&render(&AMQPFrame::Method(channel, class))?);
        Ok(())
    }

    /// Sends a request and waits for its reply. Whatever arrives before the reply is dropped.
    pub async fn call<R: Request>(&mut self, request: R) -> Result<R::Reply, Error> {
        self.send(request)?;
        self.receive().await
    }

    /// Returns once the broker has taken in everything that was sent.
    pub async fn close(mut self) -> Result<(), Error> {
        self.call(channel::Close { reply_code: 200, ..Default::default() }).await?;
        self.call(connection::Close { reply_code: 200, ..Default::default() }).await?;
        Ok(())
    }

    /// Makes one read or one write, whichever is possible first. Safe to cancel.
    pub async fn transfer(&mut self) -> Result<(), Error> {
        let (mut reader, mut writer) = self.socket.split();
        let moved = tokio::select! {
            written = writer.write_buf(&mut self.outbox), if !self.outbox.is_empty() => written?,
            read = reader.read_buf(self.inbox.make_room()) => read?,
        };
        if moved == 0 { Err(Error::HungUp) } else { Ok(()) }
    }

    async fn receive<M: Method>(&mut self) -> Result<M, Error> {
        let receiving = async {
            loop {
                while let Some(frame) = self.inbox.next_frame()? {
                    if let Some(method) = frame.decode()?.and_then(M::from_class) {
                        return Ok(method);
                    }
                }
                self.transfer().await?;
            }
        };
        timeout(REPLY_TIMEOUT, receiving).await.map_err(|_| Error::Silent)?
    }
}

fn log_in(url: &Url) -> connection::StartOk {
    let mut capabilities = FieldTable::default();
    for capability in ["authentication_failure_close", "basic.nack", "consumer_cancel_notify"] {
        capabilities.insert(capability.into(), AMQPValue::Boolean(true));
    }
    let mut client_properties = FieldTable::default();
    client_properties.insert("product".into(), AMQPValue::LongString("leveret".into()));
    client_properties.insert("capabilities".into(), AMQPValue::FieldTable(capabilities));
    let user = &url.authority.userinfo;
    connection::StartOk {
        client_properties,
        mechanism: "PLAIN".into(),
        response: format!("\0{}\0{}", user.username, user.password).into(),
        locale: "en_US".into(),
    }
}
