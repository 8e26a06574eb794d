//! What has moved and what stays, told as it happens and summed up at the end.

use std::collections::HashMap;

use anyhow::{Result, ensure};

use crate::{left::Left, queue::Queue, route::private_exchange};

#[derive(Default)]
pub struct Moved {
    pub messages: u64,
    /// How many of them went through the queue's private exchange.
    pub detoured: u64,
}

#[derive(Default)]
pub struct Report {
    dry_run: bool,
    pub moved: u64,
    /// By label: how many messages stay, if that can be known, and why.
    left: HashMap<String, (Option<u64>, Left)>,
    delayed_shown: Option<u64>,
}

pub fn label(queue: &Queue) -> String {
    format!("{:?} in {:?}", queue.name, queue.vhost)
}

impl Report {
    pub fn new(dry_run: bool) -> Self {
        Self { dry_run, ..Self::default() }
    }

    pub fn add_moved(&mut self, queue: &Queue, moved: Moved) {
        self.moved += moved.messages;
        let detour = match moved.detoured {
            0 => String::new(),
            count => format!(" ({count} now name the exchange {:?})", private_exchange(&queue.name)),
        };
        if moved.messages > 0 {
            println!("{}: {} {}{detour}", label(queue), self.verb(), moved.messages);
        }
    }

    pub fn why_left(&self, queue: &Queue) -> Option<&Left> {
        self.left.get(&label(queue)).map(|(_, why)| why)
    }

    /// Tells each reason once, however many rounds find it.
    pub fn set_left(&mut self, queue: &Queue, left: Option<(Option<u64>, Left)>) {
        let Some((count, why)) = left else {
            self.left.remove(&label(queue));
            return;
        };
        if self.why_left(queue) != Some(&why) {
            let count = count.map(|count| format!(" {count}")).unwrap_or_default();
            println!("{}: left{count}: {why}", label(queue));
        }
        self.left.insert(label(queue), (count, why));
    }

    /// Forgets the queues that have gone from the source.
    pub fn retain(&mut self, queues: &[Queue]) {
        self.left = queues.iter().filter_map(|queue| self.left.remove_entry(&label(queue))).collect();
    }

    pub fn show_delayed(&mut self) {
        let delayed = self.delayed();
        if self.delayed_shown.replace(delayed) != Some(delayed) {
            println!("following: {delayed} still in delay queues");
        }
    }

    pub fn conclude(&self) -> Result<()> {
        println!("{} {} in all", self.verb(), self.moved);
        let delayed = self.delayed();
        if delayed > 0 {
            println!("{delayed} stay in delay queues: keep the source up, and forward them with --follow");
        }
        let unfinished = self.left.values().filter(|(_, why)| !why.is_intended()).count();
        ensure!(unfinished == 0, "unfinished queues: {unfinished}; see why above, then run this again");
        Ok(())
    }

    fn delayed(&self) -> u64 {
        self.left.values().filter(|(_, why)| why.is_delayed()).filter_map(|(count, _)| *count).sum()
    }

    fn verb(&self) -> &'static str {
        if self.dry_run { "would move" } else { "moved" }
    }
}
