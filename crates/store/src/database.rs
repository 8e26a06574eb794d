//! A RocksDB database that notices when it has lost a synced write.
//!
//! RocksDB cannot tell a write-ahead log that was damaged or cut short from one that a crash left unfinished: it
//! stops at the first bad record. So synced writes are numbered, and the last number is also kept in a file of its
//! own. That file is written after the sync, so it is never ahead of a whole database.

use std::fs::File;
use std::io;
use std::ops::Deref;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use rocksdb::{DB, Options, WriteBatch, WriteOptions};

use crate::OpenError;
use crate::directory::Directory;
use crate::error::OrStop;

const SYNCS_KEY: &[u8] = b"s";
const SYNCS_FILE: &str = "SYNCS";

/// The directory stays locked for as long as one of these exists.
pub(crate) struct Database {
    db: DB,
    syncs: Mutex<u64>,
    syncs_file: File,
    _directory: Arc<Directory>,
}

impl Deref for Database {
    type Target = DB;

    fn deref(&self) -> &DB {
        &self.db
    }
}

impl Database {
    pub fn open(directory: Arc<Directory>, path: PathBuf, options: &Options) -> Result<Self, OpenError> {
        Self::try_open(directory, &path, options)
            .map_err(|cause| OpenError::Unreadable { path, cause: cause.to_string() })
    }

    fn try_open(
        directory: Arc<Directory>,
        path: &Path,
        options: &Options,
    ) -> Result<Self, Box<dyn std::error::Error>> {
        let expected = match std::fs::read(path.join(SYNCS_FILE)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => 0,
            bytes => number(&bytes?),
        };
        // Opening it for writing would throw away what follows the damage.
        if expected > 0 {
            let found = syncs(&DB::open_for_read_only(options, path, false)?)?;
            if found < expected {
                return Err(format!(
                    "the last {} of its {expected} synced writes are lost",
                    expected - found
                )
                .into());
            }
        }
        let db = DB::open(options, path)?;
        let syncs_file =
            File::options().write(true).create(true).truncate(false).open(path.join(SYNCS_FILE))?;
        Ok(Self { syncs: Mutex::new(syncs(&db)?), db, syncs_file, _directory: directory })
    }

    /// Writes the batch, and makes it and all writes before it durable.
    pub fn write_synced(&self, mut batch: WriteBatch, action: &str) {
        let mut syncs = self.syncs.lock();
        *syncs += 1;
        batch.put(SYNCS_KEY, syncs.to_be_bytes());
        let mut options = WriteOptions::default();
        options.set_sync(true);
        self.db.write_opt(batch, &options).or_stop(action);
        self.syncs_file.write_all_at(&syncs.to_be_bytes(), 0).or_stop(action);
    }
}

fn syncs(db: &DB) -> Result<u64, rocksdb::Error> {
    Ok(db.get(SYNCS_KEY)?.map_or(0, |bytes| number(&bytes)))
}

/// A power cut can leave a new file empty.
fn number(bytes: &[u8]) -> u64 {
    bytes.first_chunk().map_or(0, |bytes| u64::from_be_bytes(*bytes))
}
