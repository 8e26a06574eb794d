//! A client made of a socket and frames, for what lapin cannot send or does not show.

use amq_protocol::frame::{AMQPFrame, WriteContext, gen_frame, parse_frame};
use amq_protocol::protocol::{AMQPClass, channel, connection};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::{Node, soon, table};

/// A method with defaults for the fields left out, as in `method!(Basic basic::Ack { delivery_tag: 1 })`.
#[macro_export]
macro_rules! method {
    ($class:ident $module:ident :: $name:ident { $($field:ident : $value:expr),* $(,)? }) => {{
        use ::amq_protocol::protocol::{AMQPClass, $module};
        #[allow(clippy::needless_update)]
        let method = $module::$name { $($field: $value,)* ..Default::default() };
        AMQPClass::$class($module::AMQPMethod::$name(method))
    }};
}

/// The fields of a method that must be the one named, as in `expect!(Basic basic::Ack, reply)`.
#[macro_export]
macro_rules! expect {
    ($class:ident $module:ident :: $name:ident, $method:expr) => {{
        use ::amq_protocol::protocol::{AMQPClass, $module};
        match $method {
            AMQPClass::$class($module::AMQPMethod::$name(fields)) => fields,
            other => panic!("expected {}, got {other:?}", stringify!($module::$name)),
        }
    }};
}

pub struct Raw(TcpStream);

/// What the broker closed, with which reply code.
#[derive(Debug, PartialEq)]
pub enum Close {
    Channel(u16),
    Connection(u16),
}

impl Raw {
    pub const METHOD: u8 = 1;
    pub const HEADER: u8 = 2;
    pub const BODY: u8 = 3;
    pub const HEARTBEAT: u8 = 8;
    pub const TUNING: connection::TuneOk =
        connection::TuneOk { channel_max: 2047, frame_max: 131_072, heartbeat: 0 };

    /// A socket on which nothing has been said.
    pub async fn dial(node: &Node) -> Self {
        let socket = TcpStream::connect(node.amqp_addr()).await.unwrap();
        socket.set_nodelay(true).unwrap();
        Self(socket)
    }

    /// A connection of guest's, with channel 1 open.
    pub async fn open(node: &Node, vhost: &str, tuning: connection::TuneOk) -> Self {
        let mut raw = Self::dial(node).await;
        raw.greet().await;
        expect!(Connection connection::Tune, raw.log_in("PLAIN", b"\0guest\0guest").await);
        raw.send(0, AMQPClass::Connection(connection::AMQPMethod::TuneOk(tuning))).await;
        raw.send(0, method!(Connection connection::Open { virtual_host: vhost.into() })).await;
        expect!(Connection connection::OpenOk, raw.method().await);
        expect!(Channel channel::OpenOk, raw.call(method!(Channel channel::Open {})).await);
        raw
    }

    pub async fn greet(&mut self) -> connection::Start {
        self.write(b"AMQP\0\0\x09\x01").await;
        expect!(Connection connection::Start, self.method().await)
    }

    pub async fn log_in(&mut self, mechanism: &str, response: &[u8]) -> AMQPClass {
        let start_ok = method!(Connection connection::StartOk {
            client_properties: table! {
                // The one client whose close the broker answers at a set pace.
                "product": "aiormq",
                "capabilities": { "authentication_failure_close": true, "consumer_cancel_notify": true }
            },
            mechanism: mechanism.into(),
            response: response.into(),
            locale: "en_US".into(),
        });
        self.send(0, start_ok).await;
        self.method().await
    }

    pub async fn write(&mut self, bytes: &[u8]) {
        soon("room to write", self.0.write_all(bytes)).await.unwrap();
    }

    pub fn frame(kind: u8, channel: u16, payload: &[u8]) -> Vec<u8> {
        let size = u32::try_from(payload.len()).unwrap();
        [&[kind][..], &channel.to_be_bytes(), &size.to_be_bytes(), payload, &[0xCE]].concat()
    }

    pub fn method_frame(channel: u16, method: AMQPClass) -> Vec<u8> {
        gen_frame(&AMQPFrame::Method(channel, method))(WriteContext::from(Vec::new())).unwrap().write
    }

    /// The frames on channel 1 that announce a message for `queue`. `properties` starts with the flags.
    pub fn announcement(queue: &str, body_size: usize, properties: &[u8]) -> Vec<u8> {
        let publish = Self::method_frame(1, method!(Basic basic::Publish { routing_key: queue.into() }));
        let header = [&[0, 60, 0, 0][..], &(body_size as u64).to_be_bytes(), properties].concat();
        [publish, Self::frame(Self::HEADER, 1, &header)].concat()
    }

    /// All the frames of a short message for `queue`.
    pub fn publication(queue: &str, body: &str) -> Vec<u8> {
        [Self::announcement(queue, body.len(), &[0, 0]), Self::frame(Self::BODY, 1, body.as_bytes())].concat()
    }

    pub async fn send(&mut self, channel: u16, method: AMQPClass) {
        self.write(&Self::method_frame(channel, method)).await;
    }

    /// Sends on channel 1, and returns the next method.
    pub async fn call(&mut self, method: AMQPClass) -> AMQPClass {
        self.send(1, method).await;
        self.method().await
    }

    /// The next frame as it was sent, or `None` once the broker has hung up.
    pub async fn read_frame(&mut self) -> Option<Vec<u8>> {
        let mut frame = vec![0; 7];
        soon("a frame", self.0.read_exact(&mut frame)).await.ok()?;
        let size = u32::from_be_bytes(frame[3..].try_into().unwrap());
        frame.resize(size as usize + 8, 0);
        soon("the rest of a frame", self.0.read_exact(&mut frame[7..])).await.ok()?;
        Some(frame)
    }

    async fn next_method(&mut self) -> Option<AMQPClass> {
        loop {
            if let (_, AMQPFrame::Method(_, method)) = parse_frame(&self.read_frame().await?[..]).unwrap() {
                return Some(method);
            }
        }
    }

    /// The next method, passing over content and heartbeats.
    pub async fn method(&mut self) -> AMQPClass {
        self.next_method().await.expect("the broker hung up")
    }

    /// Passes over everything up to a close, and returns it with its text.
    pub async fn closed(&mut self) -> (Close, String) {
        loop {
            match self.method().await {
                AMQPClass::Channel(channel::AMQPMethod::Close(close)) => {
                    return (Close::Channel(close.reply_code), close.reply_text.into());
                }
                AMQPClass::Connection(connection::AMQPMethod::Close(close)) => {
                    return (Close::Connection(close.reply_code), close.reply_text.into());
                }
                _ => {}
            }
        }
    }

    pub async fn assert_closed(&mut self, expected: Close, cause: &str) {
        let (close, text) = self.closed().await;
        assert_eq!(close, expected, "{text}");
        assert!(text.contains(cause), "{text:?} does not mention {cause:?}");
    }

    /// Everything that the broker sends until it hangs up.
    pub async fn read_to_end(&mut self) -> Vec<u8> {
        let mut bytes = Vec::new();
        // A reset is a way to hang up, too.
        let _ = soon("the broker to hang up", self.0.read_to_end(&mut bytes)).await;
        bytes
    }

    /// Ends the output with no `connection.close`, as a process that exits does.
    pub async fn hang_up(&mut self) {
        self.0.shutdown().await.unwrap();
    }
}
