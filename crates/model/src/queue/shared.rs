//! A large message that goes to many queues of a shard is kept once, with a count of the queues that still have it.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use super::consumer::Held;
use super::ready::{Queued, Ready};
use crate::message::Message;
use crate::stored::{Checkpoint, Disk, Owner, Space, Table};
use crate::time::Time;

/// Below these, copies that lie in their queues' pages are quicker than looking one up.
const MIN_WEIGHT: usize = 1 << 10;
const MIN_SAVING: usize = 8 << 10;
/// What a queue spends on a message that is kept for it.
const REFERENCE_WEIGHT: usize = 96;

/// A message as a queue has it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) enum Content {
    Own(Message),
    Shared { id: u64, body_bytes: u32, weight: u32 },
}

impl Content {
    #[inline]
    pub fn body_bytes(&self) -> u64 {
        match self {
            Self::Own(message) => message.body().len() as u64,
            Self::Shared { body_bytes, .. } => (*body_bytes).into(),
        }
    }

    /// The weight of the whole message.
    #[inline]
    pub fn weight(&self) -> usize {
        match self {
            Self::Own(message) => message.weight(),
            Self::Shared { weight, .. } => *weight as usize,
        }
    }

    /// The memory that it takes in its queue.
    #[inline]
    pub fn footprint(&self) -> usize {
        if let Self::Own(message) = self { message.weight() } else { REFERENCE_WEIGHT }
    }
}

/// Messages that were purged or deleted. Each may have a count to lower, so they go a step at a time.
#[derive(Serialize, Deserialize)]
pub(super) enum Trash {
    Ready(Ready),
    Waiting(Table<(Time, u64), (u8, Queued)>),
    Held(Table<u64, Held>),
}

impl Trash {
    fn pop(&mut self, disk: &Disk) -> Option<Queued> {
        match self {
            Self::Ready(ready) => ready.pop(disk).map(|(_, queued)| queued),
            Self::Waiting(waiting) => waiting.pop_first(disk).map(|(_, (_, queued))| queued),
            Self::Held(held) => held.pop_first(disk).map(|(_, held)| held.queued),
        }
    }

    pub fn discard(self, disk: &mut Disk) {
        match self {
            Self::Ready(ready) => ready.discard(disk),
            Self::Waiting(waiting) => waiting.discard(disk),
            Self::Held(held) => held.discard(disk),
        }
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct SharedMessages {
    messages: Table<u64, Message>,
    /// Apart from the messages, so that a new count does not write its message again.
    counts: Table<u64, u32>,
    next_id: u64,
    pub(super) trash: VecDeque<Trash>,
}

impl Default for SharedMessages {
    fn default() -> Self {
        let space = |part| Space::new(Owner::SharedMessages, 0, part);
        Self {
            messages: Table::new(space(0)),
            counts: Table::new(space(1)),
            next_id: 0,
            trash: VecDeque::new(),
        }
    }
}

impl SharedMessages {
    /// Keeps the message for so many queues, which must each release it, if that beats a copy for each.
    #[inline]
    pub fn share(&mut self, disk: &Disk, message: &Message, queues: usize) -> Option<Content> {
        let weight = message.weight();
        if weight < MIN_WEIGHT || weight * queues.saturating_sub(1) < MIN_SAVING {
            return None;
        }
        let (id, body_bytes) = (self.next_id, message.body().len() as u32);
        self.next_id += 1;
        disk.grow(weight);
        self.messages.insert(id, message.clone());
        self.counts.insert(id, queues as u32);
        Some(Content::Shared { id, body_bytes, weight: weight as u32 })
    }

    #[inline]
    pub fn read(&self, disk: &Disk, content: &Content) -> Message {
        match content {
            Content::Own(message) => message.clone(),
            Content::Shared { id, .. } => self.messages.get(disk, *id).expect("a counted message is kept"),
        }
    }

    #[inline]
    pub fn release(&mut self, disk: &Disk, content: &Content) {
        let Content::Shared { id, .. } = *content else { return };
        match self.counts.remove(disk, id) {
            Some(count @ 2..) => self.counts.insert(id, count - 1),
            _ => self.messages.forget(disk, id),
        }
    }

    pub fn has_trash(&self) -> bool {
        !self.trash.is_empty()
    }

    /// Drops one thing from the trash, and returns the weight of that work.
    pub fn empty_trash(&mut self, disk: &mut Disk) -> usize {
        match self.trash.front_mut().and_then(|trash| trash.pop(disk)) {
            Some(Queued { content, .. }) => {
                self.release(disk, &content);
                content.footprint() + REFERENCE_WEIGHT
            }
            None => {
                self.trash.pop_front().into_iter().for_each(|trash| trash.discard(disk));
                REFERENCE_WEIGHT
            }
        }
    }

    pub fn save(&mut self, checkpoint: &mut Checkpoint) {
        self.counts.save(checkpoint);
        self.messages.save(checkpoint);
        for trash in &mut self.trash {
            match trash {
                Trash::Ready(ready) => ready.save(checkpoint),
                Trash::Waiting(waiting) => waiting.save(checkpoint),
                Trash::Held(held) => held.save(checkpoint),
            }
        }
    }
}
