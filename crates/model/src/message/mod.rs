//! A message, and the rules that read or rewrite its properties.

mod dead_letter;
mod delay;
mod fate;
mod properties;
mod publish;

use bytes::{BufMut, Bytes, BytesMut};
pub use dead_letter::{Death, DeathReason, ParkReason};
pub use fate::Fate;
pub use properties::{Properties, Property};
use serde::{Deserialize, Serialize};

use self::dead_letter::Obituary;
use crate::codec;
use crate::field::FieldTable;
use crate::ids::QueueId;

/// The largest body.
pub const MAX_BODY_BYTES: usize = 16 << 20;

/// The lengths of the exchange and the routing key (a byte each), the properties and the notes (four each).
const HEAD_BYTES: usize = 10;

/// One buffer, so that a copy costs one reference count: a head of lengths, then the exchange, routing key,
/// properties, notes and body.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Message(#[serde(deserialize_with = "codec::shared_bytes")] Bytes);

/// What the broker remembers about a message, where no client can read or forge it.
#[derive(Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Notes {
    /// The routing keys of the `BCC` header.
    pub blind_keys: Vec<Vec<u8>>,
    /// The queues that have dead-lettered it since a consumer last rejected it.
    pub trail: Vec<QueueId>,
    /// It has been dead-lettered, so no queue takes it for a duplicate.
    pub has_died: bool,
}

impl Message {
    pub fn new(exchange: &[u8], routing_key: &[u8], properties: Properties, body: &[u8]) -> Self {
        Self::assemble([exchange, routing_key, properties.0, &[]], body)
    }

    /// Starts a message in an empty `buffer`. Append the body, then call [`Message::finish`].
    /// Messages made one after another share the buffer's allocation.
    #[inline]
    pub fn begin(buffer: &mut BytesMut, exchange: &[u8], routing_key: &[u8], properties: Properties) {
        put_head(buffer, [exchange, routing_key, properties.0, &[]]);
    }

    #[inline]
    pub fn finish(buffer: &mut BytesMut) -> Self {
        Self(buffer.split().freeze())
    }

    #[inline]
    pub fn exchange(&self) -> &[u8] {
        self.part(0)
    }

    #[inline]
    pub fn routing_key(&self) -> &[u8] {
        self.part(1)
    }

    #[inline]
    pub fn properties(&self) -> Properties<'_> {
        Properties(self.part(2))
    }

    #[inline]
    pub fn body(&self) -> &[u8] {
        self.part(4)
    }

    /// Whether the two differ in nothing but their bodies, and so take the same route.
    #[inline]
    pub fn has_envelope_of(&self, other: &Self) -> bool {
        other.0.starts_with(&self.0[..self.0.len() - self.body().len()])
    }

    pub fn notes(&self) -> Notes {
        match self.part(3) {
            [] => Notes::default(),
            notes => postcard::from_bytes(notes).unwrap_or_default(),
        }
    }

    /// Roughly the memory that the message takes while it waits somewhere.
    #[inline]
    pub fn weight(&self) -> usize {
        self.0.len() + 96
    }

    pub fn with_properties(&self, changes: &[(Property, Option<&[u8]>)]) -> Self {
        let properties = self.properties().with(changes);
        Self::assemble([self.exchange(), self.routing_key(), &properties, self.part(3)], self.body())
    }

    /// A copy with whatever `edit` changes.
    pub(crate) fn rewritten<'a>(&'a self, edit: impl FnOnce(&mut Draft<'a>)) -> Self {
        let properties = self.properties();
        let mut draft = Draft {
            exchange: self.exchange(),
            routing_key: self.routing_key(),
            headers: properties.headers().decode(),
            expiration: properties.get(Property::Expiration),
            notes: self.notes(),
        };
        if let Some(obituary) = self.obituary() {
            dead_letter::record(&mut draft.headers, &obituary, self.copy_keys());
        }
        edit(&mut draft);

        let mut headers = Vec::with_capacity(properties.0.len() + 512);
        draft.headers.encode_entries(&mut headers);
        let properties =
            properties.with(&[(Property::Headers, Some(&headers)), (Property::Expiration, draft.expiration)]);
        let notes = if draft.notes == Notes::default() { Bytes::new() } else { codec::encode(&draft.notes) };
        Self::assemble([draft.exchange, draft.routing_key, &properties, &notes], self.body())
    }

    /// It follows the notes.
    #[inline]
    fn obituary(&self) -> Option<Obituary<'_>> {
        let notes = Some(self.part(3)).filter(|notes| !notes.is_empty())?;
        postcard::from_bytes::<(Notes, Obituary)>(notes).ok().map(|(_, obituary)| obituary)
    }

    fn assemble(head: [&[u8]; 4], body: &[u8]) -> Self {
        let size = HEAD_BYTES + head.iter().map(|part| part.len()).sum::<usize>() + body.len();
        let mut buffer = BytesMut::with_capacity(size);
        put_head(&mut buffer, head);
        buffer.put_slice(body);
        Self(buffer.freeze())
    }

    /// Lengths that do not fit give an empty part: no content of the log may stop a replica.
    #[inline]
    fn part(&self, index: usize) -> &[u8] {
        let Some((head, rest)) = self.0.split_first_chunk::<HEAD_BYTES>() else { return &[] };
        let long =
            |at: usize| u32::from_le_bytes([head[at], head[at + 1], head[at + 2], head[at + 3]]) as usize;
        let lengths = [head[0].into(), head[1].into(), long(2), long(6)];
        let start: usize = lengths[..index].iter().sum();
        rest.get(start..lengths.get(index).map_or(rest.len(), |length| start + length)).unwrap_or_default()
    }
}

/// The parts of a message that the broker may change.
pub(crate) struct Draft<'a> {
    pub exchange: &'a [u8],
    pub routing_key: &'a [u8],
    pub headers: FieldTable,
    pub expiration: Option<&'a [u8]>,
    pub notes: Notes,
}

#[inline]
fn put_head(buffer: &mut BytesMut, parts: [&[u8]; 4]) {
    let short = |part: &[u8]| u8::try_from(part.len()).expect("exchanges and routing keys are short strings");
    let mut head = [short(parts[0]), short(parts[1]), 0, 0, 0, 0, 0, 0, 0, 0];
    head[2..6].copy_from_slice(&(parts[2].len() as u32).to_le_bytes());
    head[6..].copy_from_slice(&(parts[3].len() as u32).to_le_bytes());
    buffer.extend_from_slice(&head);
    parts.iter().for_each(|part| buffer.extend_from_slice(part));
}
