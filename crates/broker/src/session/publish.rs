//! Hands a routed batch to the shards: one command for each run of messages with the same queues in a shard.

use std::collections::BTreeMap;
use std::ops::Range;

use leveret_model::error::Error;
use leveret_model::ids::{RunId, ShardId};
use leveret_model::message::Message;
use leveret_model::shard::{Action, Command, Destination, ENQUEUE_WEIGHT};

use super::Session;
use super::plan::{Stretch, Way};
use super::receipt::{Receipt, Tally};
use crate::calls::Request;
use crate::replies::ReplyAddress;

/// A submission is cut at this weight, so that no fan-out makes an entry that is too large.
const SUBMISSION_BYTES: usize = 1 << 20;
const SUBMISSION_ENQUEUES: usize = SUBMISSION_BYTES / ENQUEUE_WEIGHT;

pub struct Published {
    /// The messages before the first that was refused.
    pub accepted: usize,
    pub error: Option<Error>,
    pub receipt: Receipt,
}

/// One shard's commands, each with the messages that it stands for.
#[derive(Default)]
struct Load {
    commands: Vec<Command>,
    spans: Vec<Range<usize>>,
    weight: usize,
}

impl Session {
    /// Routes the messages and hands them on. Whatever the session does next comes after them, stored or not.
    pub async fn publish(&self, mut messages: Vec<Message>) -> Published {
        let (mut stretches, mut error) = self.plan(&mut messages);
        let mut tally = Tally::default();
        let mut done = 0;
        while done < stretches.len() {
            let (count, refusal) = self.route(&messages, &mut stretches[done..]).await;
            self.hand_on(&messages, &mut stretches[done..done + count], &mut tally).await;
            done += count;
            if refusal.is_some() {
                stretches.truncate(done);
                error = refusal;
            }
        }
        if let Some(refusal) = error.take() {
            error = Some(self.node().refuse(self.run(), refusal).await);
        }
        let accepted = stretches.last().map_or(0, |last| last.messages.end);
        Published { accepted, error, receipt: tally.into_receipt(self.clone(), accepted) }
    }

    async fn hand_on(&self, messages: &[Message], stretches: &mut [Stretch], tally: &mut Tally) {
        let mut loads: BTreeMap<ShardId, Load> = BTreeMap::new();
        for Stretch { messages: span, way } in &mut *stretches {
            let Way::To { destinations, replaced } = way else { continue };
            if let Some(cancellation) = replaced.take() {
                loads.entry(cancellation.lane.shard).or_default().add(
                    &[cancellation],
                    messages,
                    span.start..span.start,
                );
            }
            for group in std::mem::take(destinations)
                .chunk_by(|a, b| a.lane.shard == b.lane.shard && a.lane.queue.and(b.lane.queue).is_some())
            {
                let shard = group[0].lane.shard;
                let most = (SUBMISSION_ENQUEUES / group.len()).max(1);
                for start in span.clone().step_by(most) {
                    let load = loads.entry(shard).or_default();
                    load.add(group, messages, start..span.end.min(start + most));
                    if load.weight >= SUBMISSION_BYTES {
                        self.submit(shard, std::mem::take(load), tally);
                    }
                }
            }
        }
        loads.into_iter().for_each(|(shard, load)| self.submit(shard, load, tally));
        self.send_replies(messages, stretches).await.into_iter().for_each(|index| tally.note_reached(index));
    }

    fn submit(&self, shard: ShardId, load: Load, tally: &mut Tally) {
        if !load.commands.is_empty() {
            tally.expect(load.spans, self.shard(shard).submit(self.run(), load.commands));
        }
    }

    /// Returns the indexes of the direct replies that found their consumer.
    pub(super) async fn send_replies(&self, messages: &[Message], stretches: &[Stretch]) -> Vec<usize> {
        let mut by_run: BTreeMap<RunId, Vec<(usize, ReplyAddress)>> = BTreeMap::new();
        for stretch in stretches {
            if let Way::Reply(address) = stretch.way {
                by_run
                    .entry(address.consumer.run)
                    .or_default()
                    .extend(stretch.messages.clone().map(|index| (index, address)));
            }
        }
        let mut reached = Vec::new();
        for (run, replies) in by_run {
            let request =
                replies.iter().map(|(index, address)| (*address, Some(messages[*index].clone()))).collect();
            let answers: Vec<bool> = self
                .node()
                .call(run, Request::Reply(self.vhost().clone(), request))
                .await
                .unwrap_or_default();
            reached.extend(
                replies.iter().zip(answers).filter(|(_, found)| *found).map(|((index, _), _)| *index),
            );
        }
        reached
    }
}

impl Load {
    /// `group` is either queues of one shard, or that shard's schedule.
    fn add(&mut self, group: &[Destination], all: &[Message], span: Range<usize>) {
        let batch = &all[span.clone()];
        self.weight +=
            batch.iter().map(Message::weight).sum::<usize>() + group.len() * batch.len() * ENQUEUE_WEIGHT;
        match &group[0].action {
            Action::Hold(hold) => {
                for (index, message) in span.zip(batch) {
                    self.push(Command::Hold(hold.clone(), message.clone()), index..index + 1);
                }
            }
            Action::Unschedule(named) if span.is_empty() => {
                self.push(Command::Unschedule(named.clone()), span)
            }
            Action::Unschedule(named) => {
                span.for_each(|index| self.push(Command::Unschedule(named.clone()), index..index + 1))
            }
            _ => self.enqueue(group, batch, span),
        }
    }

    fn enqueue(&mut self, group: &[Destination], batch: &[Message], span: Range<usize>) {
        let ids = || group.iter().filter_map(|destination| destination.lane.queue);
        if let Some((Command::Enqueue { queues, messages }, last)) =
            self.commands.last_mut().zip(self.spans.last_mut())
            && last.end == span.start
            && queues.iter().copied().eq(ids())
        {
            messages.extend(batch.iter().cloned());
            last.end = span.end;
        } else {
            self.push(Command::Enqueue { queues: ids().collect(), messages: batch.into() }, span);
        }
    }

    fn push(&mut self, command: Command, span: Range<usize>) {
        self.commands.push(command);
        self.spans.push(span);
    }
}
