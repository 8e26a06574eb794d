//! Judges a history by the promises. It reads nothing else, and no clock.

mod ledger;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use self::ledger::{Cancel, Ledger};
use crate::flow::{Flow, consumed_queues};
use crate::history::{Event, History};

/// From the end of the last fault until every node confirms on every flow.
pub const RECOVERY: Duration = Duration::from_secs(20);

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Rule {
    /// A confirmed message reached no consumer of one of its queues.
    Lost,
    /// A consumer got a body that nobody sent to its queue.
    Invented,
    /// A queue took in more or fewer messages than its consumers got different ones.
    Miscounted,
    /// A message came twice without `redelivered`: a second copy, or a repeat that hides it.
    Repeated,
    Early,
    FiredAfterCancel,
    OutOfOrder,
    Refused,
    Crashed,
    Diverged,
    /// Something does not flow once the faults are over.
    Stalled,
}

impl Rule {
    /// Whether more history may yet satisfy it.
    pub fn is_patient(self) -> bool {
        matches!(self, Self::Lost | Self::Miscounted | Self::Stalled | Self::Diverged)
    }
}

pub type Violation = (Rule, String);

pub fn check(history: &History, nodes: usize) -> Vec<Violation> {
    let ledger = Ledger::new(history);
    let mut found = Vec::new();
    let mut report = |rule, what| found.push((rule, what));
    deliveries(&ledger, history, &mut report);
    losses(&ledger, &mut report);
    censuses(&ledger, nodes, &mut report);
    recovery(&ledger, nodes, &mut report);
    for (at, event) in history {
        let (rule, node, words) = match event {
            Event::Refused { node, words } => (Rule::Refused, node, words),
            Event::Crashed { node, words } => (Rule::Crashed, node, words),
            Event::Diverged { node, words } => (Rule::Diverged, node, words),
            _ => continue,
        };
        report(rule, format!("node {} at {at:.3?}: {words}", node + 1));
    }
    found
}

/// How long after the last fault every node had confirmed on every flow.
pub fn recovery_time(history: &History) -> Option<Duration> {
    Ledger::new(history).recovered.into_values().max()
}

fn deliveries(ledger: &Ledger, history: &History, report: &mut impl FnMut(Rule, String)) {
    let mut fresh = BTreeSet::new();
    let mut latest = BTreeMap::new();
    for (at, event) in history {
        let Event::Delivered(delivery) = event else { continue };
        let queue = delivery.queue;
        let known = delivery.id.and_then(|id| ledger.messages.get(&id));
        let Some(sent) = known
            .filter(|sent| sent.message.size == delivery.size && sent.message.flow.queues().contains(&queue))
        else {
            report(Rule::Invented, format!("{delivery:?} at {at:.3?}"));
            continue;
        };
        let (id, due) = (sent.message.id, sent.at + sent.message.wait);
        let mut report =
            |rule, what: &str| report(rule, format!("{sent} came from {queue} at {at:.3?}{what}"));
        if *at < due {
            report(Rule::Early, &format!(", {:?} early", due - *at));
        }
        if sent.cancel == Cancel::Found {
            report(Rule::FiredAfterCancel, "");
        }
        if delivery.redelivered {
            continue;
        }
        // Which of two deliveries came first cannot be told: a node that wakes up may still send an old one.
        if !fresh.insert((id, queue)) {
            report(Rule::Repeated, "");
        } else if matches!(sent.message.flow, Flow::Ordered(_))
            && let Some(before) = latest.insert((sent.connection, queue, delivery.connection), id)
            && before > id
        {
            report(Rule::OutOfOrder, &format!(", after message {before}"));
        }
    }
}

fn losses(ledger: &Ledger, report: &mut impl FnMut(Rule, String)) {
    for sent in ledger.messages.values() {
        if sent.is_confirmed && matches!(sent.cancel, Cancel::None | Cancel::TooLate) {
            let is_missing = |queue: &&&str| {
                ledger.consumed.get(**queue).is_none_or(|ids| !ids.contains(&sent.message.id))
            };
            for queue in sent.message.flow.queues().iter().filter(is_missing) {
                report(Rule::Lost, format!("{sent} was confirmed, and never consumed from {queue}"));
            }
        }
    }
}

/// A copy that came as a redelivery would pass for a repeat, but for the queue's own count.
fn censuses(ledger: &Ledger, nodes: usize, report: &mut impl FnMut(Rule, String)) {
    for (index, node) in (0..nodes).zip(1..) {
        let Some(census) = ledger.censuses.get(&index) else {
            report(Rule::Stalled, format!("node {node} has not said what it holds"));
            continue;
        };
        let left = census.queues.iter().map(|(queue, count)| (queue.as_str(), count.left));
        for (place, left) in
            left.chain([("the schedule", census.scheduled as u64)]).filter(|(_, left)| *left > 0)
        {
            report(Rule::Stalled, format!("node {node} still has {left} in {place}"));
        }
        for queue in consumed_queues() {
            let arrived =
                census.queues.get(queue).map_or(0, |count| count.arrived - count.left.min(count.arrived));
            let consumed = ledger.consumed.get(queue).map_or(0, BTreeSet::len) as u64;
            if arrived != consumed {
                let what =
                    format!("node {node} counts {arrived} through {queue}, and consumers got {consumed}");
                report(Rule::Miscounted, what);
            }
        }
        if ledger.censuses.values().next().is_some_and(|first| first.definitions != census.definitions) {
            report(Rule::Diverged, format!("node {node} has other definitions than the first"));
        }
    }
}

fn recovery(ledger: &Ledger, nodes: usize, report: &mut impl FnMut(Rule, String)) {
    for node in 0..nodes {
        let works = |flow| ledger.recovered.get(&(node, flow)).is_some_and(|after| *after <= RECOVERY);
        let flows = Flow::STANDING.into_iter().chain([Flow::Bound(0)]);
        let stalled: Vec<_> = flows.filter(|flow| !works(*flow)).collect();
        if !stalled.is_empty() {
            report(Rule::Stalled, format!("node {} did not recover in time for {stalled:?}", node + 1));
        }
    }
}
