//! Puts deliveries together from their frames, keeping only what the count needs.

use amq_protocol::protocol::basic;

use crate::{
    client::{Error, Frame},
    message::Stamp,
};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Delivery {
    pub tag: u64,
    /// The consumer tag, which is the queue's number. A get has none.
    pub queue: Option<u32>,
    start: [u8; Stamp::SIZE],
}

impl Delivery {
    pub fn stamp(&self) -> Stamp {
        Stamp::from_bytes(self.start)
    }
}

pub enum Step {
    Partial,
    Whole(Delivery),
    /// The frame is no part of a delivery.
    Other,
}

#[derive(Default)]
pub struct Assembler {
    delivery: Delivery,
    size: u64,
    received: u64,
}

impl Assembler {
    #[inline]
    pub fn take(&mut self, frame: Frame) -> Result<Step, Error> {
        match (frame, frame.basic()) {
            (_, Some((basic::Deliver::METHOD_ID, [length, rest @ ..]))) => {
                let (digits, rest) = rest.split_at_checked((*length).into()).ok_or(Error::Malformed)?;
                let queue =
                    digits.iter().fold(0, |n: u32, d| n.wrapping_mul(10).wrapping_add((d & 15).into()));
                self.delivery = Delivery { tag: long(rest, 0)?, queue: Some(queue), ..Delivery::default() };
                return Ok(Step::Partial);
            }
            (_, Some((basic::GetOk::METHOD_ID, arguments))) => {
                self.delivery = Delivery { tag: long(arguments, 0)?, ..Delivery::default() };
                return Ok(Step::Partial);
            }
            (Frame::Header(header), _) => (self.size, self.received) = (long(header, 4)?, 0),
            (Frame::Body(bytes), _) => self.take_body(bytes),
            _ => return Ok(Step::Other),
        }
        Ok(if self.received < self.size { Step::Partial } else { Step::Whole(self.delivery) })
    }

    #[inline]
    fn take_body(&mut self, bytes: &[u8]) {
        if let (0, Some(start)) = (self.received, bytes.first_chunk()) {
            self.delivery.start = *start;
        } else if let Some(unfilled) = self.delivery.start.get_mut(self.received as usize..) {
            unfilled.iter_mut().zip(bytes).for_each(|(slot, byte)| *slot = *byte);
        }
        self.received += bytes.len() as u64;
    }
}

/// The 64-bit integer at offset `at`.
#[inline]
pub fn long(bytes: &[u8], at: usize) -> Result<u64, Error> {
    match bytes.get(at..).and_then(<[u8]>::first_chunk) {
        Some(bytes) => Ok(u64::from_be_bytes(*bytes)),
        None => Err(Error::Malformed),
    }
}

#[cfg(test)]
mod tests {
    use amq_protocol::{
        frame::{AMQPContentHeader, AMQPFrame},
        protocol::AMQPClass,
    };

    use super::*;
    use crate::client::{Inbox, render};

    #[test]
    fn a_delivery_is_whole_at_its_last_frame_wherever_the_body_is_cut() {
        let stamp = Stamp { id: 3, due: 4 };
        let body = [&stamp.to_bytes()[..], b"noise"].concat();
        for cut in 1..body.len() {
            let deliver = basic::Deliver { consumer_tag: "42".into(), delivery_tag: 9, ..Default::default() };
            let header = AMQPContentHeader { class_id: 60, body_size: 21, properties: Default::default() };
            let (mut inbox, mut assembler) = (Inbox::default(), Assembler::default());
            let steps = [
                AMQPFrame::Method(1, AMQPClass::Basic(basic::AMQPMethod::Deliver(deliver))),
                AMQPFrame::Header(1, header),
                AMQPFrame::Body(1, body[..cut].to_vec()),
                AMQPFrame::Body(1, body[cut..].to_vec()),
            ]
            .map(|frame| {
                inbox.make_room().extend(render(&frame).unwrap());
                assembler.take(inbox.next_frame().unwrap().unwrap()).unwrap()
            });
            let [Step::Partial, Step::Partial, Step::Partial, Step::Whole(delivery)] = steps else {
                panic!("cut at {cut}");
            };
            assert_eq!((delivery.tag, delivery.queue, delivery.stamp()), (9, Some(42), stamp));
        }
    }
}
