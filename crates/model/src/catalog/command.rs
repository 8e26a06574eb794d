//! What the catalog's log holds, and what comes of it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{ExchangeOptions, Limit, Permissions, Policy, PolicyKind, QueueOptions, User, VhostOptions};
use crate::error::Error;
use crate::ids::{ConnectionId, ExchangeId, Name, NodeName, QueueId, RunId, ShardId};
use crate::routing::{Binding, Index, Target};
use crate::runs::{Answer, Proposal};

/// New rules get new variants, so that an old entry is always replayed by its old ones.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum CatalogEntry {
    /// Begins a run, and ends the node's last. `after` is the last run that the node knows to have had, which keeps a
    /// late copy of this entry from ending a newer one.
    BeginRun {
        node: NodeName,
        nonce: u64,
        after: Option<RunId>,
    },
    Proposal(Proposal<CatalogCommand>),
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum CatalogCommand {
    EndRun(RunId),
    /// The shard has committed this many of its changes, so the catalog need not keep them.
    Reconciled(ShardId, u64),
    /// Creates or updates it. Whoever creates it gets full permissions.
    PutVhost {
        name: Name,
        options: VhostOptions,
        creator: Option<Name>,
    },
    DeleteVhost(Name),
    /// `None` deletes the user.
    SetUser(Name, Option<User>),
    SetClusterName(Name),
    In(Name, VhostCommand),
    /// All or nothing. It cannot be nested.
    Batch(Vec<CatalogCommand>),
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum VhostCommand {
    DeclareExchange {
        name: Name,
        kind: Name,
        options: ExchangeOptions,
    },
    DeleteExchange {
        name: Name,
        if_unused: bool,
    },
    DeclareQueue {
        name: Name,
        options: QueueOptions,
        by: Option<ConnectionId>,
        /// Without one, the shards take turns.
        shard: Option<ShardId>,
    },
    /// The queue's shard has ended it.
    ForgetQueue {
        name: Name,
        id: QueueId,
    },
    /// The binding's arguments are normalized.
    Bind {
        binding: Binding,
        by: Option<ConnectionId>,
    },
    Unbind {
        binding: Binding,
        by: Option<ConnectionId>,
    },
    SetPermissions {
        user: Name,
        permissions: Option<Permissions>,
    },
    SetPolicy {
        kind: PolicyKind,
        name: Name,
        policy: Option<Policy>,
    },
    SetLimit(Limit, Option<u64>),
}

#[derive(Default)]
pub struct CatalogEffects {
    pub routing: Vec<RoutingChange>,
    pub answers: Vec<(RunId, Answer<Error>)>,
    /// Somebody may have lost the right to be connected.
    pub access_changed: bool,
}

/// What exchanges need to hear, to keep their indexes.
pub enum RoutingChange {
    Created { id: ExchangeId, vhost: Name, name: Name, delayed: bool, index: Index },
    Deleted(ExchangeId),
    Bound(ExchangeId, Arc<Binding>, Target),
    Unbound(ExchangeId, Arc<Binding>, Target),
}
