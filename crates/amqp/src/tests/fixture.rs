use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;

use amq_protocol::frame::{AMQPFrame, parse_frame};
use amq_protocol::protocol::AMQPClass;
use leveret_broker::{Delivery, Event, Mark, Settle, Verdict};
use leveret_model::error::{Error, Resource};
use leveret_model::ids::{ConsumerId, RunId};
use leveret_model::message::{Message, Properties};

use crate::channel::{Call, Completion, Ledger, Link, Multiplexer, Outcome};
use crate::connection::{Phase, Protocol};
use crate::limits::FRAME_MAX;
use crate::wire::{FrameReader, method, put_body, put_header, put_method};

/// Writes down what the broker is told.
#[derive(Default)]
struct Notebook {
    last_consumer: Cell<u64>,
    lines: Rc<RefCell<Vec<String>>>,
}

impl Notebook {
    fn note(&self, line: String) {
        self.lines.borrow_mut().push(line);
    }
}

impl Ledger for Notebook {
    fn new_consumer(&self) -> ConsumerId {
        self.last_consumer.update(|last| last + 1);
        ConsumerId { run: RunId(1), number: self.last_consumer.get() }
    }

    fn reply_address(&self, consumer: ConsumerId) -> String {
        format!("amq.rabbitmq.reply-to.{}", consumer.number)
    }

    fn set_prefetch(&self, consumer: ConsumerId, prefetch: u16) {
        self.note(format!("c{} prefetch {prefetch}", consumer.number));
    }

    fn settle(&self, settles: Vec<Settle>) {
        for settle in settles {
            self.note(format!("c{} {:?} {:?}", settle.consumer.number, settle.how, settle.numbers));
        }
    }

    fn written(&self, consumer: ConsumerId, mark: Mark) {
        self.note(format!("c{} written {}", consumer.number, mark.number));
    }

    fn release(&self, consumers: &[ConsumerId]) {
        consumers.iter().for_each(|consumer| self.note(format!("c{} release", consumer.number)));
    }
}

/// A connection with channel 1 open. The test plays both its client and its broker.
pub struct Story {
    pub protocol: Protocol,
    pub calls: VecDeque<(u16, Call)>,
    reader: FrameReader,
    notes: Rc<RefCell<Vec<String>>>,
}

impl Story {
    pub fn new() -> Self {
        let notebook = Notebook::default();
        let notes = notebook.lines.clone();
        let channels = Multiplexer::new(Link::new(Box::new(notebook), FRAME_MAX, true), 100);
        let protocol = Protocol::new(channels, ([127, 0, 0, 1], 1).into());
        let mut story = Self { protocol, calls: VecDeque::new(), reader: FrameReader::new(FRAME_MAX), notes };
        story.send(method!(channel::Open {}));
        assert_eq!(story.heard(), ["OpenOk"]);
        story
    }

    /// The client's bytes, as one read.
    pub fn feed(&mut self, bytes: &[u8]) {
        self.protocol.receive(&mut self.reader, bytes);
        self.run();
    }

    pub fn send(&mut self, method: AMQPClass) {
        self.feed(&frame(1, method));
    }

    pub fn complete(&mut self, channel: u16, completion: Completion) {
        self.protocol
            .channels
            .complete(channel, completion)
            .unwrap_or_else(|error| self.protocol.fail(error));
        self.run();
    }

    /// Answers the oldest call, and returns it.
    pub fn answer(&mut self, outcome: Result<Outcome, Error>) -> Call {
        let (channel, call) = self.calls.pop_front().expect("a call is waiting");
        self.complete(channel, Completion::Call(outcome));
        call
    }

    /// Routes the oldest call's messages, and returns them.
    pub fn accept(&mut self) -> Vec<Message> {
        let Some((_, Call::Publish { messages, .. })) = self.calls.front() else {
            panic!("no publish is waiting")
        };
        let messages = messages.clone();
        self.answer(Ok(Outcome::Published { accepted: messages.len(), error: None }));
        messages
    }

    pub fn store(&mut self, batch: u64, verdicts: &[(usize, Verdict)]) {
        self.complete(1, Completion::Stored(batch, Ok(verdicts.to_vec())));
    }

    pub fn drain(&mut self) {
        assert!(matches!(self.answer(Ok(Outcome::Drained)), Call::Drain));
    }

    pub fn event(&mut self, event: Event) {
        self.protocol.channels.handle(event).unwrap_or_else(|error| self.protocol.fail(error));
        self.run();
    }

    /// Starts a consumer, and returns it with its prefetch.
    pub fn consume(&mut self, tag: &str) -> (ConsumerId, u16) {
        self.send(consume("jobs", tag, false));
        let Some((_, Call::Consume { consumer, options, .. })) = self.calls.front() else {
            panic!("no consume")
        };
        let started = (*consumer, options.prefetch);
        self.answer(Ok(Outcome::Consuming(started.0)));
        self.heard();
        started
    }

    pub fn deliver(&mut self, consumer: ConsumerId, numbers: std::ops::Range<u64>) {
        self.event(Event::Deliveries { consumer, deliveries: numbers.map(delivery).collect() });
    }

    /// What the client has received since it last looked, as `amq-protocol` reads it.
    pub fn heard(&mut self) -> Vec<String> {
        let link = &mut self.protocol.channels.link;
        let mut bytes = Vec::new();
        while link.output.unwritten_bytes() > 0 {
            let chunk = link.output.chunk();
            bytes.extend_from_slice(chunk);
            let length = chunk.len();
            link.wrote(length);
        }
        let (mut rest, mut heard) = (&bytes[..], Vec::new());
        while !rest.is_empty() {
            let (after, frame) = parse_frame(rest).expect("we write sound frames");
            if let AMQPFrame::Method(_, method) = frame {
                heard.push(describe(method));
            }
            rest = after;
        }
        heard
    }

    /// What the broker has been told since we last looked.
    pub fn told(&mut self) -> Vec<String> {
        self.notes.take()
    }

    pub fn forget(&mut self) {
        self.heard();
        self.told();
    }

    fn run(&mut self) {
        loop {
            match self.protocol.channels.next_call() {
                Ok(Some(call)) => self.calls.push_back(call),
                Ok(None) => break,
                Err(exception) => self.protocol.fail(exception),
            }
        }
        self.protocol.proceed();
        if self.protocol.phase() == Phase::Open {
            self.protocol.channels.deliver();
        }
    }
}

fn describe(method: AMQPClass) -> String {
    let through = |multiple| if multiple { "through " } else { "" };
    match method {
        method!(basic::Ack { delivery_tag, multiple }) => format!("Ack {}{delivery_tag}", through(multiple)),
        method!(basic::Nack { delivery_tag, multiple, .. }) => {
            format!("Nack {}{delivery_tag}", through(multiple))
        }
        method!(basic::Return { reply_code, routing_key, .. }) => {
            format!("Return {reply_code} {routing_key}")
        }
        method!(basic::Deliver { consumer_tag, delivery_tag, .. }) => {
            format!("Deliver {consumer_tag} {delivery_tag}")
        }
        method!(basic::GetOk { delivery_tag, message_count, .. }) => {
            format!("GetOk {delivery_tag}, {message_count} left")
        }
        method!(channel::Close { reply_code, reply_text, class_id, method_id }) => {
            format!("channel {reply_code} {class_id}/{method_id} {reply_text}")
        }
        method!(connection::Close { reply_code, reply_text, class_id, method_id }) => {
            format!("connection {reply_code} {class_id}/{method_id} {reply_text}")
        }
        other => format!("{other:?}").split('(').nth(1).unwrap_or_default().to_owned(),
    }
}

pub fn frame(channel: u16, method: AMQPClass) -> Vec<u8> {
    let mut out = Vec::new();
    put_method(&mut out, channel, &method);
    out
}

/// A mandatory publish and its header.
pub fn publish_head(channel: u16, routing_key: &str, properties: Properties, body_size: usize) -> Vec<u8> {
    let (exchange, routing_key) = ("".into(), routing_key.into());
    let mut out =
        frame(channel, method!(basic::Publish { exchange, routing_key, mandatory: true, immediate: false }));
    put_header(&mut out, channel, body_size, properties.0);
    out
}

pub fn body_frames(channel: u16, body: &[u8]) -> Vec<u8> {
    let mut out = Vec::new();
    body.chunks(100_000).for_each(|part| put_body(&mut out, channel, part));
    out
}

pub fn publish(routing_key: &str, body: &[u8]) -> Vec<u8> {
    [publish_head(1, routing_key, Properties::NONE, body.len()), body_frames(1, body)].concat()
}

pub fn ack(delivery_tag: u64) -> Vec<u8> {
    frame(1, method!(basic::Ack { delivery_tag, multiple: false }))
}

pub fn consume(queue: &str, tag: &str, no_ack: bool) -> AMQPClass {
    let (queue, consumer_tag) = (queue.into(), tag.into());
    method!(basic::Consume { queue, consumer_tag, no_ack, ..Default::default() })
}

pub fn delivery(number: u64) -> Delivery {
    let message = Message::new(b"", b"jobs", Properties::NONE, b"work");
    Delivery { message, redelivered: false, mark: Mark { number, bytes: 0 } }
}

pub fn no_exchange() -> Error {
    Error::NotFound(Resource::exchange(&"/".into(), "x"))
}

pub const NOTHING: [&str; 0] = [];
