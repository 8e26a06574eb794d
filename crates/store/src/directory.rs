//! The lock and the format version of a data directory.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rocksdb::Options;

use crate::OpenError;
use crate::database::Database;

/// The version of everything that this crate and its callers lay out on disk.
pub const FORMAT_VERSION: u32 = 1;

const FORMAT_FILE: &str = "FORMAT";

pub(crate) struct Directory {
    path: PathBuf,
    /// Both databases were created earlier, so one that is missing now has been lost.
    complete: bool,
    _lock: File,
}

impl Directory {
    pub fn lock(path: &Path) -> Result<Self, OpenError> {
        let failed = |cause| OpenError::Io { path: path.into(), cause };
        fs::create_dir_all(path).map_err(failed)?;
        let lock = File::create(path.join("LOCK")).map_err(failed)?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => OpenError::InUse(path.into()),
            TryLockError::Error(cause) => failed(cause),
        })?;
        let complete = match fs::read_to_string(path.join(FORMAT_FILE)) {
            Ok(found) if found.trim() == FORMAT_VERSION.to_string() => true,
            Ok(found) => {
                return Err(OpenError::UnknownFormat { path: path.into(), found: found.trim().into() });
            }
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => false,
            Err(cause) => return Err(failed(cause)),
        };
        Ok(Self { path: path.into(), complete, _lock: lock })
    }

    pub fn open_database(self: &Arc<Self>, name: &str, mut options: Options) -> Result<Database, OpenError> {
        options.create_if_missing(!self.complete);
        // The dirty pages of a flush or a compaction would hold up the log's syncs.
        options.set_use_direct_io_for_flush_and_compaction(self.has_direct_io());
        Database::open(self.clone(), self.path.join(name), &options)
    }

    /// Whether the file system can write past the page cache.
    fn has_direct_io(&self) -> bool {
        File::options().read(true).custom_flags(libc::O_DIRECT).open(self.path.join("LOCK")).is_ok()
    }

    pub fn mark_complete(&self) -> Result<(), OpenError> {
        if self.complete {
            return Ok(());
        }
        self.write_format().map_err(|cause| OpenError::Io { path: self.path.clone(), cause })
    }

    fn write_format(&self) -> io::Result<()> {
        let draft = self.path.join("FORMAT.new");
        let mut file = File::create(&draft)?;
        writeln!(file, "{FORMAT_VERSION}")?;
        file.sync_all()?;
        fs::rename(draft, self.path.join(FORMAT_FILE))?;
        File::open(&self.path)?.sync_all()?;
        // The directory may be new itself. Its parent need not be ours to read.
        File::open(self.path.join("..")).map_or(Ok(()), |parent| parent.sync_all())
    }
}
