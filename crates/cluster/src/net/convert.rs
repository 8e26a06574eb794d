//! Between openraft's messages and the wire's.

use leveret_store::Kind;
use openraft::raft::{AppendEntriesRequest, AppendError, AppendResult, ConflictHint};
use tonic::Status;

use super::wire;
use super::wire::append_reply::{Accepted, Conflict, Outcome};
use crate::raft::record::{flatten, unflatten};
use crate::raft::{LeaderId, LogEntry, LogId, RaftId, Types, Vote};

pub(crate) fn malformed() -> Status {
    Status::invalid_argument("malformed message")
}

pub(crate) fn stopping<E>(_: E) -> Status {
    Status::unavailable("this node is stopping")
}

pub(crate) fn required<T: Into<U>, U>(field: Option<T>) -> Result<U, Status> {
    field.map(Into::into).ok_or_else(malformed)
}

impl From<RaftId> for wire::RaftId {
    fn from(RaftId { node, directory }: RaftId) -> Self {
        Self { node, directory }
    }
}

impl From<wire::RaftId> for RaftId {
    fn from(wire::RaftId { node, directory }: wire::RaftId) -> Self {
        Self { node, directory }
    }
}

fn leader_id(term: u64, leader: Option<wire::RaftId>) -> LeaderId {
    LeaderId { term, node_id: leader.unwrap_or_default().into() }
}

impl From<Vote> for wire::Vote {
    fn from(Vote { leader_id, committed }: Vote) -> Self {
        Self { term: leader_id.term, leader: Some(leader_id.node_id.into()), committed }
    }
}

impl From<wire::Vote> for Vote {
    fn from(vote: wire::Vote) -> Self {
        Self { leader_id: leader_id(vote.term, vote.leader), committed: vote.committed }
    }
}

impl From<LogId> for wire::LogId {
    fn from(LogId { leader_id, index }: LogId) -> Self {
        Self { term: leader_id.term, leader: Some(leader_id.node_id.into()), index }
    }
}

impl From<wire::LogId> for LogId {
    fn from(id: wire::LogId) -> Self {
        Self::new(leader_id(id.term, id.leader), id.index)
    }
}

impl From<LogEntry> for wire::Entry {
    fn from(entry: LogEntry) -> Self {
        let id = Some(entry.log_id.into());
        let (kind, time_micros, payload) = flatten(entry);
        Self { id, kind: kind as u32, time_micros, payload }
    }
}

impl wire::Entry {
    fn into_raft(self) -> Result<LogEntry, Status> {
        let kind = Kind::from_code(self.kind).ok_or_else(malformed)?;
        unflatten(required(self.id)?, kind, self.time_micros, self.payload).map_err(|_| malformed())
    }
}

impl wire::AppendRequest {
    pub fn from_raft(target: wire::Target, request: AppendEntriesRequest<Types>) -> Self {
        Self {
            target: Some(target),
            vote: Some(request.vote.into()),
            previous: request.prev_log_id.map(Into::into),
            committed: request.leader_commit.map(Into::into),
            entries: request.entries.into_iter().map(Into::into).collect(),
        }
    }

    pub fn into_raft(self) -> Result<AppendEntriesRequest<Types>, Status> {
        Ok(AppendEntriesRequest {
            vote: required(self.vote)?,
            prev_log_id: self.previous.map(Into::into),
            leader_commit: self.committed.map(Into::into),
            entries: self.entries.into_iter().map(wire::Entry::into_raft).collect::<Result<_, _>>()?,
        })
    }
}

impl wire::AppendReply {
    pub fn from_raft(result: AppendResult<Types>) -> Self {
        let outcome = match result {
            Ok(last) => Outcome::Accepted(Accepted { last: last.map(Into::into) }),
            Err(AppendError::HigherVote(vote)) => Outcome::HigherVote(vote.into()),
            Err(AppendError::Conflict { log_id, hint }) => Outcome::Conflict(Conflict {
                previous: Some(log_id.into()),
                hint: hint.into_iter().flat_map(|hint| hint.log_ids).map(Into::into).collect(),
            }),
        };
        Self { outcome: Some(outcome), is_patient: false }
    }

    pub fn into_raft(self) -> Result<AppendResult<Types>, Status> {
        Ok(match self.outcome.ok_or_else(malformed)? {
            Outcome::Accepted(accepted) => Ok(accepted.last.map(Into::into)),
            Outcome::HigherVote(vote) => Err(AppendError::HigherVote(vote.into())),
            Outcome::Conflict(Conflict { previous, hint }) => {
                let log_ids: Vec<_> = hint.into_iter().map(Into::into).collect();
                let hint = (!log_ids.is_empty()).then_some(ConflictHint::new(log_ids));
                Err(AppendError::Conflict { log_id: required(previous)?, hint })
            }
        })
    }
}
