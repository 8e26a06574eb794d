//! Between openraft's entries and the store's records. A proposal's payload is never copied.

use bytes::Bytes;
use leveret_store::{Kind, Record};
use openraft::EntryPayload;

use super::{LeaderId, LogEntry, LogId, RaftId, Stamped, encode};

/// An entry's kind, stamp and bytes, which is how both the disk and the wire hold it.
pub(crate) fn flatten(entry: LogEntry) -> (Kind, u64, Bytes) {
    match entry.payload {
        EntryPayload::Blank => (Kind::Blank, 0, Bytes::new()),
        EntryPayload::Normal(stamped) => (Kind::Proposal, stamped.time_micros, stamped.payload),
        EntryPayload::Membership(membership) => (Kind::Membership, 0, encode(&membership).into()),
    }
}

pub(crate) fn unflatten(
    log_id: LogId,
    kind: Kind,
    time_micros: u64,
    payload: Bytes,
) -> postcard::Result<LogEntry> {
    let payload = match kind {
        Kind::Blank => EntryPayload::Blank,
        Kind::Proposal => EntryPayload::Normal(Stamped { time_micros, payload }),
        Kind::Membership => EntryPayload::Membership(postcard::from_bytes(&payload)?),
    };
    Ok(LogEntry { log_id, payload })
}

pub(crate) fn to_record(entry: LogEntry) -> Record {
    let LogId { leader_id: LeaderId { term, node_id }, index } = entry.log_id;
    let leader = u128::from(node_id.node) << 64 | u128::from(node_id.directory);
    let (kind, time_micros, payload) = flatten(entry);
    Record { index, term, leader, time_micros, kind, payload }
}

pub(crate) fn from_record(record: Record) -> postcard::Result<LogEntry> {
    let node_id = RaftId { node: (record.leader >> 64) as u64, directory: record.leader as u64 };
    let log_id = LogId::new(LeaderId { term: record.term, node_id }, record.index);
    unflatten(log_id, record.kind, record.time_micros, record.payload)
}
