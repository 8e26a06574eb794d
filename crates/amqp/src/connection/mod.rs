//! The connection actor: carries bytes, broker events and time to the protocol's rules, and their effects out.

mod calls;
mod heartbeat;
mod protocol;
mod socket;
mod topology;

use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use actix::{Actor, ActorContext, ActorFuture, AsyncContext};
use calls::Calls;
use futures::FutureExt;
use futures::future::{Fuse, LocalBoxFuture, OptionFuture};
use heartbeat::{Heartbeat, Tick};
use leveret_broker::Event;
use leveret_model::error::Error;
pub use protocol::{Phase, Protocol};
pub use socket::Socket;
use tokio::sync::mpsc;
use tokio::time::{Interval, MissedTickBehavior, Sleep};

use crate::channel::{Link, Multiplexer};
use crate::handshake::Opened;
use crate::listener::Shutdown;
use crate::wire::{FrameReader, method};

pub struct Connection<S> {
    socket: S,
    reader: FrameReader,
    protocol: Protocol,
    calls: Calls,
    events: mpsc::UnboundedReceiver<Event>,
    heartbeat: Heartbeat,
    ticks: Option<Interval>,
    /// The phase that `timeout` and `closing` belong to.
    phase: Phase,
    timeout: Option<Pin<Box<Sleep>>>,
    closing: Option<LocalBoxFuture<'static, ()>>,
    close_pause: Option<Duration>,
    stopping: Fuse<LocalBoxFuture<'static, ()>>,
    _shutdown: Shutdown,
}

impl<S: Socket> Actor for Connection<S> {
    type Context = actix::Context<Self>;

    fn started(&mut self, context: &mut Self::Context) {
        context.spawn(Drive);
    }
}

/// Runs a connection whenever something that it waits for has happened.
struct Drive;

impl<S: Socket> ActorFuture<Connection<S>> for Drive {
    type Output = ();

    fn poll(
        self: Pin<&mut Self>,
        connection: &mut Connection<S>,
        actor: &mut actix::Context<Connection<S>>,
        context: &mut Context,
    ) -> Poll<()> {
        let has_more = connection.round(context);
        if connection.phase == Phase::Ended {
            actor.stop();
            return Poll::Ready(());
        }
        if has_more {
            // The other actors of this thread go first.
            context.waker().wake_by_ref();
        }
        Poll::Pending
    }
}

impl<S: Socket> Connection<S> {
    pub fn new(socket: S, opened: Opened, shutdown: Shutdown) -> Self {
        let Opened { session, events, remote, tuning, notifies_cancel, close_pause } = opened;
        let mut link = Link::new(Box::new(session.clone()), tuning.frame_max, notifies_cancel);
        link.output.method(0, method!(connection::OpenOk {}));
        let ticks = Heartbeat::tick_period(tuning.heartbeat).map(|period| {
            let mut ticks = tokio::time::interval_at(tokio::time::Instant::now() + period, period);
            ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
            ticks
        });
        Self {
            socket,
            reader: FrameReader::new(tuning.frame_max),
            protocol: Protocol::new(Multiplexer::new(link, tuning.channel_max), remote),
            calls: Calls::new(session),
            events,
            heartbeat: Heartbeat::default(),
            ticks,
            phase: Phase::Open,
            timeout: None,
            closing: None,
            close_pause,
            stopping: shutdown.begun().boxed_local().fuse(),
            _shutdown: shutdown,
        }
    }

    /// At most one read and one write. Returns whether there is more to do that nothing will wake us for.
    fn round(&mut self, context: &mut Context) -> bool {
        let read_would_block = self.read(context);
        self.watch_time(context);
        self.take_events(context);
        self.run_channels(context);
        self.protocol.proceed();
        if self.protocol.phase() == Phase::Open {
            self.protocol.channels.deliver();
        }
        let write_would_block = self.write(context);

        let channels = &self.protocol.channels;
        let may_deliver = self.protocol.phase() == Phase::Open && !channels.link.turns.is_empty();
        let may_write = !write_would_block && (may_deliver || channels.link.output.unwritten_bytes() > 0);
        let may_read = !read_would_block && self.protocol.wants_input();
        let may_run = channels.has_runnable() && self.calls.has_room();
        self.follow_phase(context) || may_write || may_read || may_run
    }

    fn watch_time(&mut self, context: &mut Context) {
        if self.stopping.poll_unpin(context).is_ready() {
            self.protocol.shut_down();
        }
        while self.phase == self.protocol.phase()
            && let (Some(timeout), Some(period)) = (&mut self.timeout, self.phase.timeout())
            && timeout.poll_unpin(context).is_ready()
        {
            timeout.set(tokio::time::sleep(period));
            self.protocol.time_out();
        }
        while self.ticks.as_mut().is_some_and(|ticks| ticks.poll_tick(context).is_ready()) {
            let listening = self.protocol.wants_input();
            let output = &mut self.protocol.channels.link.output;
            match self.heartbeat.tick(listening, output.written_bytes()) {
                Tick::Send if output.unwritten_bytes() == 0 => output.heartbeat(),
                Tick::Send | Tick::Rest => {}
                Tick::GiveUp => self.protocol.lose("missed heartbeats"),
            }
        }
    }

    fn take_events(&mut self, context: &mut Context) {
        while let Poll::Ready(event) = self.events.poll_recv(context) {
            match event {
                Some(event) => self.handle(event),
                None if self.protocol.phase() == Phase::Open => self.protocol.fail(Error::Unavailable.into()),
                None => break,
            }
        }
    }

    fn handle(&mut self, event: Event) {
        self.protocol.channels.handle(event).unwrap_or_else(|exception| self.protocol.fail(exception));
    }

    fn run_channels(&mut self, context: &mut Context) {
        loop {
            while self.calls.has_room() {
                match self.protocol.channels.next_call() {
                    Ok(Some((channel, call))) => self.calls.start(channel, call),
                    Ok(None) => break,
                    Err(exception) => self.protocol.fail(exception),
                }
            }
            self.protocol.channels.link.graces.drain(..).for_each(|channel| self.calls.start_grace(channel));

            let mut completed = false;
            while let Some((channel, completion)) = self.calls.poll_next(context) {
                // A cancel's last deliveries are sent before it returns, and must be written before its reply.
                while let Ok(event) = self.events.try_recv() {
                    self.handle(event);
                }
                let result = self.protocol.channels.complete(channel, completion);
                result.unwrap_or_else(|exception| self.protocol.fail(exception));
                completed = true;
            }
            if !completed {
                return;
            }
        }
    }

    /// Does the waiting that the end of a connection needs. Returns whether a new phase has begun.
    fn follow_phase(&mut self, context: &mut Context) -> bool {
        if self.closing.take_if(|closing| closing.poll_unpin(context).is_ready()).is_some() {
            self.protocol.session_closed();
        }
        if self.phase == Phase::Flushing && self.shut_socket(context) {
            self.protocol.flushed();
        }
        if self.phase == self.protocol.phase() {
            return false;
        }
        self.phase = self.protocol.phase();
        self.timeout = self.phase.timeout().map(|period| Box::pin(tokio::time::sleep(period)));
        if self.phase == Phase::ClosingSession {
            let (session, pause) = (self.calls.session.clone(), self.close_pause.map(tokio::time::sleep));
            self.closing = Some(Box::pin(async move {
                tokio::join!(session.close(), OptionFuture::from(pause));
            }));
        }
        true
    }
}
