//! Why the broker refuses a request. Clients compare these texts, so the common ones are RabbitMQ's.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::ids::Name;

/// What a front door turns into a reply code or an HTTP status.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ErrorKind {
    AccessRefused,
    NotFound,
    ResourceLocked,
    PreconditionFailed,
    NotAllowed,
    /// This node cannot serve now; another may.
    Unavailable,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum ResourceKind {
    Queue,
    Exchange,
}

impl fmt::Display for ResourceKind {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(if *self == Self::Queue { "queue" } else { "exchange" })
    }
}

/// A queue or an exchange, by name.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Resource {
    pub kind: ResourceKind,
    pub vhost: Name,
    pub name: Name,
}

impl Resource {
    pub fn queue(vhost: &Name, name: &str) -> Self {
        Self { kind: ResourceKind::Queue, vhost: vhost.clone(), name: name.into() }
    }

    pub fn exchange(vhost: &Name, name: &str) -> Self {
        Self { kind: ResourceKind::Exchange, vhost: vhost.clone(), name: name.into() }
    }
}

impl fmt::Display for Resource {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} '{}' in vhost '{}'", self.kind, self.name, self.vhost)
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum Error {
    #[error("this node cannot reach a majority of the cluster, or is stopping")]
    Unavailable,
    #[error("Login was refused: wrong user name or password")]
    LoginRefused,
    #[error("Login was refused: user '{0}' can only connect via localhost")]
    LoopbackOnly(Name),
    #[error("vhost {0} not found")]
    NoVhost(Name),
    #[error("no user '{0}'")]
    NoUser(Name),
    #[error("access to vhost '{vhost}' refused for user '{user}'")]
    VhostRefused { vhost: Name, user: Name },
    #[error("access to vhost '{vhost}' refused for user '{user}': connection limit ({limit}) is reached")]
    ConnectionLimit { vhost: Name, user: Name, limit: u64 },
    #[error("cannot declare queue '{queue}': queue limit in vhost '{vhost}' ({limit}) is reached")]
    QueueLimit { vhost: Name, queue: Name, limit: u64 },
    #[error("{access} access to {resource} refused for user '{user}'")]
    PermissionDenied { access: Name, resource: Resource, user: Name },
    #[error("no {0}")]
    NotFound(Resource),
    #[error("{} name '{}' contains reserved prefix 'amq.*'", .0.kind, .0.name)]
    ReservedName(Resource),
    #[error("operation not permitted on the default exchange")]
    DefaultExchange,
    #[error("deletion of system {0} not allowed")]
    SystemExchange(Resource),
    #[error("cannot publish to internal {0}")]
    InternalExchange(Resource),
    #[error(
        "cannot obtain exclusive access to locked {0}. It could be originally declared on another connection \
         or the exclusive property value does not match that of the original declaration."
    )]
    Locked(Resource),
    #[error("{0} in exclusive use")]
    ExclusiveUse(Resource),
    #[error("{0} in use")]
    InUse(Resource),
    #[error("{0} not empty")]
    NotEmpty(Resource),
    #[error("inequivalent arg '{key}' for {resource}: received {received} but current is {current}")]
    Inequivalent { key: Name, resource: Resource, received: Name, current: Name },
    #[error("invalid arg '{key}' for {resource}: {problem}")]
    BadArgument { key: Name, resource: Resource, problem: Name },
    #[error("unknown exchange type '{0}'; the known types are {known}", known = crate::routing::known_types())]
    UnknownExchangeType(Name),
    #[error("invalid expiration '{0}': expected a whole number of milliseconds, up to 10 years")]
    BadExpiration(Name),
    #[error("invalid message: header '{name}' {problem}")]
    BadHeader { name: Name, problem: Name },
    #[error("user_id property set to '{claimed}' but authenticated user was '{user}'")]
    FalseUserId { claimed: Name, user: Name },
    #[error("{0}")]
    Invalid(Name),
}

impl Error {
    pub fn kind(&self) -> ErrorKind {
        match self {
            Self::Unavailable => ErrorKind::Unavailable,
            Self::NotFound(_) | Self::NoUser(_) => ErrorKind::NotFound,
            Self::NoVhost(_) | Self::VhostRefused { .. } | Self::ConnectionLimit { .. } => {
                ErrorKind::NotAllowed
            }
            Self::Locked(_) => ErrorKind::ResourceLocked,
            Self::LoginRefused
            | Self::LoopbackOnly(_)
            | Self::PermissionDenied { .. }
            | Self::ReservedName(_)
            | Self::DefaultExchange
            | Self::SystemExchange(_)
            | Self::InternalExchange(_)
            | Self::ExclusiveUse(_) => ErrorKind::AccessRefused,
            Self::InUse(_)
            | Self::NotEmpty(_)
            | Self::QueueLimit { .. }
            | Self::Inequivalent { .. }
            | Self::BadArgument { .. }
            | Self::UnknownExchangeType(_)
            | Self::BadExpiration(_)
            | Self::BadHeader { .. }
            | Self::FalseUserId { .. }
            | Self::Invalid(_) => ErrorKind::PreconditionFailed,
        }
    }
}
