//! Why messages stay at the source, and what the user can do about it.

#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum Left {
    #[error(
        "a delay queue (a TTL and a dead-letter exchange); if it is a work queue, move it with --restart-ttl {0}"
    )]
    Delay(String),
    #[error(
        "its next message is a timer (an expiration and a dead-letter exchange); if it is a work queue, \
         move it with --restart-ttl {0}"
    )]
    Timer(String),
    #[error("exclusive to a connection, and gone with it")]
    Exclusive,
    #[error(
        "it looks like a delay queue, but has consumers; move it with --restart-ttl {0}, or pass over it \
         with --except"
    )]
    ConsumedDelay(String),
    #[error("a stream, which cannot be moved; pass over it with --except")]
    Stream,
    #[error("it has consumers at the source, which may hold more; stop them")]
    Consumed,
    #[error("the target has no such queue; import the definitions again, or declare it")]
    Missing,
    #[error("the target's limit of {0} messages would push some out; raise it, or let consumers catch up")]
    WouldOverflow(u64),
    #[error("the target refused a message, as a full queue does; make room")]
    Refused,
    #[error("the queue or its binding vanished at the target; the last few messages may be on both brokers")]
    Returned,
    #[error("a message has the user_id {0:?}; give the target's user the tag impersonator")]
    UserId(String),
    #[error("a message of {0} bytes is more than the target takes")]
    TooLarge(u64),
    #[error("messages keep arriving; stop the publishers, or use --follow")]
    Arriving,
    #[error("interrupted")]
    Interrupted,
    #[error("{0}")]
    Failed(String),
}

impl Left {
    pub fn is_delayed(&self) -> bool {
        matches!(self, Self::Delay(_) | Self::Timer(_))
    }

    pub fn is_intended(&self) -> bool {
        self.is_delayed() || *self == Self::Exclusive
    }

    /// Whether finding out took a delivery. Each further try would count towards the source's delivery limit.
    pub fn is_final(&self) -> bool {
        matches!(
            self,
            Self::Timer(_)
                | Self::ConsumedDelay(_)
                | Self::Refused
                | Self::Returned
                | Self::UserId(_)
                | Self::TooLarge(_)
                | Self::Failed(_)
        )
    }
}

/// A pattern for just this queue, quoted for a shell.
pub fn pattern_for(queue: &str) -> String {
    let printable = |letter: char| match letter {
        letter if letter == '\'' || letter.is_control() => format!("\\x{{{:x}}}", u32::from(letter)),
        letter => letter.into(),
    };
    format!("'^{}$'", regex::escape(queue).chars().map(printable).collect::<String>())
}
