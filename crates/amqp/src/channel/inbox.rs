//! The commands of a channel that wait their turn. Publishes and acknowledgements gather into batches.

use std::collections::VecDeque;
use std::mem;

use bytes::BytesMut;
use leveret_model::message::Message;

use super::assembly::{Arrival, Assembly};
use crate::exception::Exception;
use crate::gauge::{Charge, Gauges};
use crate::wire::{Acknowledgement, Frame, FrameKind, Frames, MethodId};

/// Roughly the memory of a waiting command, apart from what it carries.
const COMMAND_BYTES: usize = 256;

pub enum Command {
    Batch(Batch),
    /// Still encoded: a decoded table can be many times larger.
    Method(Vec<u8>),
    /// A mistake takes its turn too, so that what came before it has its effect.
    Fail(Exception),
}

#[derive(Default)]
pub struct Batch {
    pub messages: Vec<Message>,
    /// Indexes into `messages`, ascending.
    pub mandatory: Vec<usize>,
    /// Each with the number of messages that came before it.
    pub acknowledgements: Vec<(usize, Acknowledgement)>,
}

impl Batch {
    pub fn first_method(&self) -> MethodId {
        match self.acknowledgements.first() {
            Some((0, acknowledgement)) => acknowledgement.method,
            _ => MethodId::PUBLISH,
        }
    }
}

#[derive(Default)]
pub struct Inbox {
    assembly: Assembly,
    commands: VecDeque<(Command, Charge)>,
}

impl Inbox {
    #[inline]
    pub fn receive(&mut self, frame: Frame, following: &mut Frames, arena: &mut BytesMut, gauges: &Gauges) {
        if frame.kind != FrameKind::Method {
            let arrival = self.assembly.content(frame, &gauges.unfinished);
            return self.arrive(arrival, gauges);
        }
        if !self.assembly.is_idle() {
            // The method still counts: on a closing channel, it may be the `close-ok`.
            let exception = mem::take(&mut self.assembly).unexpected();
            self.arrive(Err(exception), gauges);
        }
        match MethodId::split(frame.payload) {
            (MethodId::PUBLISH, fields) => {
                let arrival = self.assembly.publish(frame.channel, fields, following, arena);
                self.arrive(arrival, gauges);
            }
            (id @ (MethodId::ACK | MethodId::NACK | MethodId::REJECT), fields) => {
                match Acknowledgement::decode(id, fields) {
                    Ok(acknowledgement) => {
                        self.add_to_batch(2 * size_of::<Acknowledgement>(), gauges, |batch| {
                            batch.acknowledgements.push((batch.messages.len(), acknowledgement));
                        })
                    }
                    Err(exception) => self.push(Command::Fail(exception.during(id)), 0, gauges),
                }
            }
            _ => self.push(Command::Method(frame.payload.to_vec()), frame.payload.len(), gauges),
        }
    }

    /// Makes `exception` the next command.
    pub fn interrupt(&mut self, exception: Exception, gauges: &Gauges) {
        self.commands.push_front((Command::Fail(exception), gauges.unanswered.charge(COMMAND_BYTES)));
    }

    pub fn peek(&self) -> Option<&Command> {
        self.commands.front().map(|(command, _)| command)
    }

    pub fn pop(&mut self) -> Option<(Command, Charge)> {
        let next = self.commands.pop_front();
        if next.is_none() {
            self.commands.shrink_to(4);
        }
        next
    }

    pub fn is_mid_message(&self) -> bool {
        !self.assembly.is_idle()
    }

    #[inline]
    fn arrive(&mut self, arrival: Result<Option<Arrival>, Exception>, gauges: &Gauges) {
        match arrival {
            Ok(None) => {}
            Ok(Some(Arrival { message, mandatory })) => {
                self.add_to_batch(message.weight(), gauges, |batch| {
                    if mandatory {
                        batch.mandatory.push(batch.messages.len());
                    }
                    batch.messages.push(message);
                })
            }
            Err(exception) => self.push(Command::Fail(exception.during(MethodId::PUBLISH)), 0, gauges),
        }
    }

    #[inline]
    fn add_to_batch(&mut self, bytes: usize, gauges: &Gauges, add: impl FnOnce(&mut Batch)) {
        if let Some((Command::Batch(batch), charge)) = self.commands.back_mut() {
            charge.add(bytes);
            add(batch);
        } else {
            let mut batch = Batch::default();
            add(&mut batch);
            self.push(Command::Batch(batch), bytes, gauges);
        }
    }

    fn push(&mut self, command: Command, bytes: usize, gauges: &Gauges) {
        self.commands.push_back((command, gauges.unanswered.charge(COMMAND_BYTES + bytes)));
    }
}
