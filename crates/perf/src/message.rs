//! The messages that a publisher sends: pre-rendered frames, a stamp, and random bytes.

use std::{ops::RangeInclusive, sync::Arc};

use amq_protocol::{
    frame::{AMQPContentHeader, AMQPFrame, FRAME_HEADER_SIZE},
    protocol::{BasicProperties, basic},
    types::{AMQPValue, FieldTable},
};
use anyhow::{Context, Result};
use bytes::BytesMut;
use rand::{Rng, RngCore, SeedableRng, rngs::SmallRng};

use crate::{
    client::{CHANNEL, Method, put_body, render},
    clock::{MILLISECOND, Nanos},
    ids::{self, Ids},
    topology::Topology,
};

/// Bodies repeat only after this many bytes, which is beyond a block compressor's reach.
const NOISE: usize = 4 << 20;
/// The field's name and its type letter.
const DELAY_FIELD: &[u8] = b"\x07x-delayl";

/// The start of every body.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Stamp {
    pub id: u64,
    /// The earliest time at which the message may be delivered.
    pub due: Nanos,
}

impl Stamp {
    pub const SIZE: usize = 16;

    pub fn to_bytes(self) -> [u8; Self::SIZE] {
        (u128::from(self.id) << 64 | u128::from(self.due)).to_be_bytes()
    }

    pub fn from_bytes(bytes: [u8; Self::SIZE]) -> Self {
        let both = u128::from_be_bytes(bytes);
        Self { id: (both >> 64) as u64, due: both as u64 }
    }
}

/// What all publishers share.
pub struct Templates {
    heads: Vec<Head>,
    noise: Vec<u8>,
    size: usize,
    wait_ms: Option<RangeInclusive<u64>>,
    ids: Option<Ids>,
}

/// The `basic.publish` and header frames for one queue and priority.
struct Head {
    frames: Vec<u8>,
    delay_at: Option<usize>,
    id_at: Option<usize>,
}

impl Templates {
    pub fn new(topology: Topology) -> Result<Self> {
        let args = topology.args;
        let heads = (0..=args.max_priority.unwrap_or(0))
            .flat_map(|priority| (0..args.queues).map(move |queue| Head::new(topology, queue, priority)))
            .collect::<Result<_>>()?;
        let size = args.size as usize;
        let mut noise = vec![0; NOISE + size];
        SmallRng::from_os_rng().fill_bytes(&mut noise);
        let ids = args.ids.clone().map(|range| Ids::new(range, args.seed.unwrap_or_else(rand::random)));
        Ok(Self { heads, noise, size, wait_ms: args.wait_ms(), ids })
    }
}

impl Head {
    fn new(topology: Topology, queue: u32, priority: u8) -> Result<Self> {
        let args = topology.args;
        let (mut publish, mut headers) = topology.address(queue);
        if args.cancel {
            (publish.exchange, publish.routing_key) = ("leveret.cancel".into(), ids::BLANK.into());
        }
        if let Some(name) = &args.id_header {
            headers.insert(name.clone(), AMQPValue::LongString(ids::BLANK.into()));
        }
        let mut properties =
            BasicProperties::default().with_delivery_mode(if args.transient { 1 } else { 2 });
        if args.max_priority.is_some() {
            properties = properties.with_priority(priority);
        }
        if args.delay.is_some() {
            headers.insert("x-delay".into(), AMQPValue::LongLongInt(0));
        }
        if headers != FieldTable::default() {
            properties = properties.with_headers(headers);
        }
        let header = AMQPContentHeader { class_id: basic::CLASS_ID, body_size: args.size.into(), properties };
        let mut frames = render(&AMQPFrame::Method(CHANNEL, publish.into_class()))?;
        frames.extend(render(&AMQPFrame::Header(CHANNEL, header))?);
        let find = |mark: &[u8]| {
            frames.windows(mark.len()).rposition(|bytes| bytes == mark).context("a field was not encoded")
        };
        let delay_at = args.delay.as_ref().map(|_| find(DELAY_FIELD)).transpose()?;
        let id_at = args.ids.as_ref().map(|_| find(ids::BLANK.as_bytes())).transpose()?;
        Ok(Self { delay_at: delay_at.map(|field| field + DELAY_FIELD.len()), id_at, frames })
    }
}

/// Writes one publisher's messages.
pub struct Writer {
    templates: Arc<Templates>,
    frame_max: u32,
    head: usize,
    noise: usize,
    ids: Option<Ids>,
    random: SmallRng,
}

impl Writer {
    pub fn new(templates: Arc<Templates>, frame_max: u32) -> Self {
        let mut random = SmallRng::from_os_rng();
        let ids = templates.ids.clone();
        Self { templates, frame_max, head: 0, noise: random.random_range(0..NOISE), ids, random }
    }

    /// Appends a message. Its latency counts from `intended`, unless the broker is asked to hold it: that
    /// wait cannot start before `now`, and counting it from earlier would hide an early release.
    #[inline]
    pub fn put(&mut self, out: &mut BytesMut, id: u64, intended: Nanos, now: Nanos) {
        let Templates { heads, noise, size, wait_ms, .. } = &*self.templates;
        let head = &heads[self.head];
        let wait_ms = wait_ms.clone().map(|range| self.random.random_range(range));
        let stamp = Stamp { id, due: wait_ms.map_or(intended, |wait_ms| now + wait_ms * MILLISECOND) };

        let start = out.len();
        out.extend_from_slice(&head.frames);
        put_body(out, &noise[self.noise..][..*size], self.frame_max);
        let message = &mut out[start..];
        message[head.frames.len() + FRAME_HEADER_SIZE..][..Stamp::SIZE].copy_from_slice(&stamp.to_bytes());
        if let Some((at, wait_ms)) = head.delay_at.zip(wait_ms) {
            message[at..][..8].copy_from_slice(&wait_ms.to_be_bytes());
        }
        if let Some((at, ids)) = head.id_at.zip(self.ids.as_mut()) {
            ids.write_next(&mut message[at..]);
        }

        self.head = if self.head + 1 == heads.len() { 0 } else { self.head + 1 };
        self.noise = (self.noise + size) % NOISE;
    }
}

#[cfg(test)]
mod tests {
    use amq_protocol::frame::parse_frame;

    use super::*;
    use crate::args::tests::parse;

    /// The properties and the body of each of `count` messages, as the protocol library reads them.
    fn write(line: &str, count: u64) -> Vec<(BasicProperties, Vec<u8>)> {
        let templates = Templates::new(Topology { args: &parse(line).unwrap(), name: "perf" }).unwrap();
        let (mut writer, mut out) = (Writer::new(Arc::new(templates), 4096), BytesMut::new());
        (0..count).for_each(|id| writer.put(&mut out, id, 100, 200));
        let (mut rest, mut messages) = (&out[..], Vec::new());
        while !rest.is_empty() {
            let (after, frame) = parse_frame(rest).unwrap();
            assert!(rest.len() - after.len() <= 4096);
            match frame {
                AMQPFrame::Header(_, header) => messages.push((header.properties, Vec::new())),
                AMQPFrame::Body(_, bytes) => messages.last_mut().unwrap().1.extend(bytes),
                _ => {}
            }
            rest = after;
        }
        messages
    }

    fn stamp(body: &[u8]) -> Stamp {
        Stamp::from_bytes(*body.first_chunk().unwrap())
    }

    #[test]
    fn large_bodies_are_stamped_split_into_frames_and_unlike_each_other() {
        let messages = write("--size 10000", 2);
        assert_eq!(messages[1].1.len(), 10_000);
        assert_eq!(stamp(&messages[1].1), Stamp { id: 1, due: 100 });
        assert_ne!(messages[0].1[Stamp::SIZE..], messages[1].1[Stamp::SIZE..]);
    }

    #[test]
    fn a_delayed_message_is_due_when_its_header_says() {
        for (properties, body) in write("--size 16 --delay 1..5000 --exchange headers", 20) {
            let delay_ms = (stamp(&body).due - 200) / MILLISECOND;
            let header = &properties.headers().as_ref().unwrap().inner()["x-delay"];
            assert_eq!(*header, AMQPValue::LongLongInt(delay_ms as i64));
        }
    }

    #[test]
    fn an_id_goes_into_the_chosen_header() {
        let (properties, _) = &write("--name n --consumers 0 --id-header key --ids 171..172", 1)[0];
        let header = &properties.headers().as_ref().unwrap().inner()["key"];
        assert_eq!(*header, AMQPValue::LongString("00000000000000ab".into()));
    }

    #[test]
    fn priorities_take_turns() {
        let priorities: Vec<_> =
            write("--max-priority 2", 4).iter().map(|m| m.0.priority().unwrap()).collect();
        assert_eq!(priorities, [0, 1, 2, 0]);
    }
}
