//! Turns acks, nacks and rejects into commands of a size that one entry can take.

use std::collections::VecDeque;
use std::ops::Range;

use leveret_model::ids::{ConsumerId, QueueAddress, ShardId};
use leveret_model::queue::{QueueCommand, Settlement};
use leveret_model::shard::Command;

use super::Session;

const COMMAND_WEIGHT: usize = 1 << 20;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Settle {
    pub consumer: ConsumerId,
    pub how: Settlement,
    pub numbers: Vec<Range<u64>>,
}

impl Settle {
    /// One frame can settle a whole backlog, which would be too much for one entry.
    fn into_pieces(self) -> impl Iterator<Item = Self> {
        let Self { consumer, how, numbers } = self;
        let mut rest = VecDeque::from(numbers);
        std::iter::from_fn(move || {
            let (mut numbers, mut room) = (Vec::new(), (COMMAND_WEIGHT / how.weight_of_one()) as u64);
            while let Some(range) = rest.pop_front_if(|_| room > 0) {
                let cut = range.end.min(range.start + room);
                room -= cut - range.start;
                numbers.push(range.start..cut);
                if cut < range.end {
                    rest.push_front(cut..range.end);
                }
            }
            (!numbers.is_empty()).then_some(Self { consumer, how, numbers })
        })
    }
}

impl Session {
    pub fn settle(&self, settle: Settle) {
        self.settle_all(vec![settle]);
    }

    pub fn settle_all(&self, settles: Vec<Settle>) {
        let tell = |settles| {
            self.settle_commands(settles).for_each(|(shard, one)| self.shard(shard).tell(self.run(), one))
        };
        if settles.iter().map(|settle| settle.how.weight(&settle.numbers)).sum::<usize>() <= COMMAND_WEIGHT {
            tell(settles);
        } else {
            settles.into_iter().flat_map(Settle::into_pieces).for_each(|piece| tell(vec![piece]));
        }
    }

    pub(super) fn settle_commands(&self, settles: Vec<Settle>) -> impl Iterator<Item = (ShardId, Command)> {
        by_queue(settles.into_iter().filter_map(|settle| self.settle_command(settle)))
    }
}

/// One command for each queue. Otherwise a waiting consumer would get what comes back holder by holder, out of order.
pub(super) fn by_queue(
    commands: impl Iterator<Item = (QueueAddress, QueueCommand)>,
) -> impl Iterator<Item = (ShardId, Command)> {
    let mut commands: Vec<_> = commands.collect();
    commands.sort_by_key(|(queue, _)| queue.id);
    let mut commands = commands.into_iter().peekable();
    std::iter::from_fn(move || {
        let (queue, first) = commands.next()?;
        let mut all = Vec::new();
        while let Some((_, next)) = commands.next_if(|(other, _)| *other == queue) {
            all.push(next);
        }
        let command = if all.is_empty() {
            first
        } else {
            all.insert(0, first);
            QueueCommand::Together(all)
        };
        Some((queue.shard, Command::Queue(queue.id, command)))
    })
}
