//! A connection's reads and writes.

use std::cell::RefCell;
use std::pin::Pin;
use std::task::{Context, Poll};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::Connection;

/// Small enough that one batch is being synced while the next is parsed.
const READ_BYTES: usize = 64 << 10;

thread_local! {
    /// Every read is used up at once, so the connections of a thread share one buffer.
    static READ_BUFFER: RefCell<Vec<u8>> = RefCell::new(vec![0; READ_BYTES]);
}

pub trait Socket: AsyncRead + AsyncWrite + Unpin + 'static {}

impl<S: AsyncRead + AsyncWrite + Unpin + 'static> Socket for S {}

impl<S: Socket> Connection<S> {
    /// Returns whether the socket will wake us when it has more.
    pub(super) fn read(&mut self, context: &mut Context) -> bool {
        self.protocol.wants_input() && READ_BUFFER.with_borrow_mut(|buffer| self.read_into(buffer, context))
    }

    fn read_into(&mut self, buffer: &mut [u8], context: &mut Context) -> bool {
        let mut buffer = ReadBuf::new(buffer);
        // Reading until it would block usually costs no extra system call, and spares us another round.
        let last = loop {
            let room = buffer.remaining();
            match Pin::new(&mut self.socket)
                .poll_read(context, &mut buffer)
                .map_ok(|()| room - buffer.remaining())
            {
                Poll::Ready(Ok(1..)) if buffer.remaining() > 0 => {}
                last => break last,
            }
        };
        if !buffer.filled().is_empty() {
            self.heartbeat.heard();
            self.protocol.receive(&mut self.reader, buffer.filled());
        }
        match &last {
            Poll::Ready(Ok(0)) => self.protocol.end_input(),
            Poll::Ready(Err(error)) => self.protocol.lose(error),
            _ => {}
        }
        last.is_pending()
    }

    /// Returns whether the socket will wake us when it can take more.
    pub(super) fn write(&mut self, context: &mut Context) -> bool {
        let link = &mut self.protocol.channels.link;
        let mut socket = Pin::new(&mut self.socket);
        if link.output.unwritten_bytes() > 0 {
            match socket.as_mut().poll_write(context, link.output.chunk()) {
                Poll::Pending => return true,
                Poll::Ready(Ok(bytes @ 1..)) => link.wrote(bytes),
                // Reading goes on, since what the client sent before it left still counts.
                Poll::Ready(_) => link.output.abandon(),
            }
        }
        // TLS holds back what it has taken until it is flushed.
        if let Poll::Ready(Err(_)) = socket.poll_flush(context) {
            link.output.abandon();
        }
        false
    }

    /// Returns whether everything has been written and the socket is shut.
    pub(super) fn shut_socket(&mut self, context: &mut Context) -> bool {
        self.protocol.channels.link.output.unwritten_bytes() == 0
            && Pin::new(&mut self.socket).poll_shutdown(context).is_ready()
    }
}
