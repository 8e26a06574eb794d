//! A history, sorted by what it says about each message and node.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::time::Duration;

use crate::flow::{Flow, Id, Message};
use crate::history::{Census, Connection, Delivery, Event, History};

#[derive(Default)]
pub struct Ledger<'a> {
    pub messages: BTreeMap<Id, Sent>,
    /// What consumers of each queue got and did not give back.
    pub consumed: BTreeMap<&'static str, BTreeSet<Id>>,
    /// Each node's latest.
    pub censuses: BTreeMap<usize, &'a Census>,
    /// How soon after the last fault a node confirmed something new. `Bound(0)` stands for a declare and a bind.
    pub recovered: BTreeMap<(usize, Flow), Duration>,
}

pub struct Sent {
    pub message: Message,
    pub at: Duration,
    pub node: usize,
    pub connection: Connection,
    pub is_confirmed: bool,
    pub cancel: Cancel,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Cancel {
    None,
    Unanswered,
    Found,
    TooLate,
}

impl<'a> Ledger<'a> {
    pub fn new(history: &'a History) -> Self {
        let mut ledger = Self::default();
        let mut calm = None;
        for &(at, ref event) in history {
            let Self { messages, consumed, censuses, recovered } = &mut ledger;
            let mut recover = |node, flow, asked| {
                if let Some(calm) = calm.filter(|calm| asked >= *calm) {
                    recovered.entry((node, flow)).or_insert(at - calm);
                }
            };
            match *event {
                Event::Published { node, connection, message } => {
                    let sent =
                        Sent { message, at, node, connection, is_confirmed: false, cancel: Cancel::None };
                    messages.insert(message.id, sent);
                }
                Event::Confirmed(id) => {
                    let sent = messages.get_mut(&id).expect("a publish is recorded before it is sent");
                    sent.is_confirmed = true;
                    recover(sent.node, sent.message.flow, sent.at);
                }
                Event::CancelSent(id) => {
                    _ = messages.entry(id).and_modify(|sent| sent.cancel = Cancel::Unanswered)
                }
                Event::CancelAnswered { id, found } => {
                    let cancel = if found { Cancel::Found } else { Cancel::TooLate };
                    messages.entry(id).and_modify(|sent| sent.cancel = cancel);
                }
                Event::Delivered(Delivery { queue, id: Some(id), requeued: false, .. }) => {
                    consumed.entry(queue).or_default().insert(id);
                }
                Event::Bound { node } => recover(node, Flow::Bound(0), at),
                Event::Counted { node, ref census } => _ = censuses.insert(node, census),
                Event::Calm => calm = Some(at),
                _ => {}
            }
        }
        ledger
    }
}

impl fmt::Display for Sent {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { message: Message { id, flow, .. }, at, node, .. } = self;
        write!(out, "message {id} ({flow:?}, sent to node {} at {at:.3?})", node + 1)
    }
}
