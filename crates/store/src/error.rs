use std::fmt::Display;
use std::io;
use std::path::PathBuf;

use crate::FORMAT_VERSION;

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error("the data directory {0:?} is in use by another process")]
    InUse(PathBuf),
    #[error("the data directory {path:?} has format {found:?}, and this build reads only {FORMAT_VERSION}")]
    UnknownFormat { path: PathBuf, found: String },
    #[error("cannot use the data directory {path:?}: {cause}")]
    Io { path: PathBuf, cause: io::Error },
    #[error("the database {path:?} is damaged or unreadable: {cause}")]
    Unreadable { path: PathBuf, cause: String },
}

/// Ends a node that can no longer trust its data. Its peers carry on without it.
///
/// A failed sync cannot be retried: the kernel may already have dropped the pages.
pub fn stop_process(action: &str, cause: impl Display) -> ! {
    tracing::error!("this node stops, because it cannot {action}: {cause}");
    std::process::abort()
}

pub(crate) trait OrStop<T> {
    fn or_stop(self, action: &str) -> T;
}

impl<T, E: Display> OrStop<T> for Result<T, E> {
    fn or_stop(self, action: &str) -> T {
        self.unwrap_or_else(|cause| stop_process(action, cause))
    }
}
