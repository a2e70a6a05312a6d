//! One database file and its connections. It knows nothing of what the tables hold.
//!
//! Every call runs on one of [SQLite's own threads](crate::threads). One that has begun runs to its
//! end even if its future is dropped.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fs, io};

use rusqlite::config::DbConfig;
use rusqlite::{Connection, ErrorCode, OpenFlags, Transaction, TransactionBehavior};
use tokio::sync::{Mutex, Semaphore};

use crate::{format, threads};

/// How long to wait for another process's write.
pub(crate) const BUSY_TIMEOUT: Duration = Duration::from_secs(5);
pub(crate) const READERS: usize = 8;

pub(crate) type Cause = Box<dyn std::error::Error + Send + Sync>;

/// What went wrong, and in which file.
#[derive(Debug, thiserror::Error)]
#[error("SQLite database {}: {cause}", path.display())]
pub struct SqliteError {
    path: PathBuf,
    pub(crate) cause: Cause,
}

/// An open database. Clones share its connections: one that writes, and a few that read beside it.
#[derive(Clone)]
pub struct Database(Arc<Inner>);

struct Inner {
    path: PathBuf,
    file: FileId,
    idle_readers: parking_lot::Mutex<Vec<Connection>>,
    reader_slots: Arc<Semaphore>,
    writer: Arc<Mutex<Writer>>,
}

struct Writer {
    connection: Connection,
    /// The last write gave up on another process's lock.
    locked_out: bool,
}

impl Writer {
    /// Writes that queued behind one that was locked out have waited for that lock too. If each
    /// began its wait anew, the last would time out, and be in doubt though it never ran.
    fn run<T>(
        &mut self,
        asked_at: Instant,
        work: impl FnOnce(&mut Connection) -> Result<T, Cause>,
    ) -> Result<T, Cause> {
        if self.locked_out {
            self.connection
                .busy_timeout(BUSY_TIMEOUT.saturating_sub(asked_at.elapsed()))?;
        }
        let result = work(&mut self.connection);
        let is_locked_out =
            result.as_ref().err().and_then(error_code) == Some(ErrorCode::DatabaseBusy);
        if std::mem::replace(&mut self.locked_out, is_locked_out) {
            // The work is done, so this must not fail it.
            let _ = self.connection.busy_timeout(BUSY_TIMEOUT);
        }
        result
    }
}

pub(crate) fn error_code(cause: &Cause) -> Option<ErrorCode> {
    cause
        .downcast_ref()
        .and_then(rusqlite::Error::sqlite_error_code)
}

impl Database {
    /// Opens the file, or creates it readable by its owner only. A file in a newer format is refused untouched.
    pub async fn open(path: impl AsRef<Path>) -> Result<Self, SqliteError> {
        Self::connect(path.as_ref(), true).await
    }

    /// Like [`open`](Self::open), but the file must already be a Quillon database.
    pub async fn open_existing(path: impl AsRef<Path>) -> Result<Self, SqliteError> {
        Self::connect(path.as_ref(), false).await
    }

    async fn connect(path: &Path, create: bool) -> Result<Self, SqliteError> {
        // Absolute, because readers connect later, perhaps from another working directory.
        let path = std::path::absolute(path).map_err(|e| SqliteError {
            path: path.into(),
            cause: e.into(),
        })?;
        let owned = path.clone();
        let (writer, file) = blocking(&path, move || {
            if create {
                create_private(&owned)?;
            }
            let file = file_id(&owned)?;
            let mut writer = connection(&owned)?;
            format::prepare(&mut writer, create)?;
            Ok((writer, file))
        })
        .await?;
        Ok(Self(Arc::new(Inner {
            path,
            file,
            idle_readers: parking_lot::Mutex::default(),
            reader_slots: Arc::new(Semaphore::new(READERS)),
            writer: Arc::new(Mutex::new(Writer {
                connection: writer,
                locked_out: false,
            })),
        })))
    }

    /// The file's absolute path.
    pub fn path(&self) -> &Path {
        &self.0.path
    }

    /// Makes this handle's writes fail, as on a full disk, if they would grow the file past `bytes`.
    #[doc(hidden)]
    pub async fn limit_size(&self, bytes: u64) -> Result<(), SqliteError> {
        self.with_writer(move |writer| {
            let page: u32 = writer.pragma_query_value(None, "page_size", |row| row.get(0))?;
            let pages = (bytes / u64::from(page)).clamp(1, u64::from(u32::MAX - 1));
            Ok(writer.pragma_update(None, "max_page_count", pages as i64)?)
        })
        .await
    }

    /// Runs `work` in a transaction that is durable when this returns.
    pub(crate) async fn write<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Transaction<'_>) -> Result<T, Cause> + Send + 'static,
    ) -> Result<T, SqliteError> {
        self.with_writer(|writer| {
            let transaction = writer.transaction_with_behavior(TransactionBehavior::Immediate)?;
            let result = work(&transaction)?;
            transaction.commit()?;
            Ok(result)
        })
        .await
    }

    pub(crate) async fn read<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Connection) -> Result<T, Cause> + Send + 'static,
    ) -> Result<T, SqliteError> {
        let (inner, slot) = (
            self.0.clone(),
            self.0.reader_slots.clone().acquire_owned().await,
        );
        blocking(self.path(), move || {
            let idle = inner.idle_readers.lock().pop();
            let reader = match idle {
                Some(reader) => reader,
                None => inner.check_file().and_then(|()| connection(&inner.path))?,
            };
            let result = work(&reader);
            inner.idle_readers.lock().push(reader);
            drop(slot);
            result
        })
        .await
    }

    /// Empties the write-ahead log, which holds earlier copies of deleted rows.
    pub(crate) async fn truncate_log(&self) -> Result<(), SqliteError> {
        self.with_writer(|writer| match writer.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get(0))? {
            0 => Ok(()),
            _ => Err("the rows are deleted, but a long read keeps copies in the log; purge again when it ends".into()),
        })
        .await
    }

    async fn with_writer<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Connection) -> Result<T, Cause> + Send + 'static,
    ) -> Result<T, SqliteError> {
        let asked_at = Instant::now();
        let (inner, mut writer) = (self.0.clone(), self.0.writer.clone().lock_owned().await);
        blocking(self.path(), move || {
            inner.check_file().and_then(|()| writer.run(asked_at, work))
        })
        .await
    }

    pub(crate) fn check_file(&self) -> Result<(), Cause> {
        self.0.check_file()
    }

    pub(crate) fn error(&self, cause: impl Into<Cause>) -> SqliteError {
        SqliteError {
            path: self.0.path.clone(),
            cause: cause.into(),
        }
    }
}

impl Inner {
    /// SQLite would go on writing to a deleted file, and report success.
    fn check_file(&self) -> Result<(), Cause> {
        match file_id(&self.path) {
            Ok(file) if file == self.file => Ok(()),
            _ => Err(
                "the file was moved, deleted or replaced while in use; put it back, or restart"
                    .into(),
            ),
        }
    }
}

async fn blocking<T: Send + 'static>(
    path: &Path,
    work: impl FnOnce() -> Result<T, Cause> + Send + 'static,
) -> Result<T, SqliteError> {
    threads::run(work).await.map_err(|cause| SqliteError {
        path: path.into(),
        cause,
    })
}

fn connection(path: &Path) -> Result<Connection, Cause> {
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let connection = Connection::open_with_flags(path, flags)?;
    connection.busy_timeout(BUSY_TIMEOUT)?;
    // On macOS a plain `fsync` leaves the data in the drive's cache. Any connection may run a
    // checkpoint as it closes, so each needs this.
    connection.pragma_update(None, "fullfsync", true)?;
    connection.set_prepared_statement_cache_capacity(64);
    // Without this, binding a new value can make SQLite plan the statement again.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
    Ok(connection)
}

/// Never opens a file that exists: closing it would drop this process's SQLite locks on it.
fn create_private(path: &Path) -> Result<(), Cause> {
    let mut options = fs::OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    match options.write(true).create_new(true).open(path) {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => {
            Err(format!("cannot create it: {error}; its folder must exist and be writable").into())
        }
        _ => Ok(()),
    }
}

type FileId = Option<(u64, u64)>;

/// Windows does not let an open file be deleted or replaced, so there it needs no identity.
fn file_id(path: &Path) -> io::Result<FileId> {
    let _metadata = fs::metadata(path)?;
    #[cfg(unix)]
    {
        use std::os::unix::fs::MetadataExt;
        Ok(Some((_metadata.dev(), _metadata.ino())))
    }
    #[cfg(not(unix))]
    Ok(None)
}

#[cfg(test)]
mod tests {
    /// The setting belongs to a connection, so nothing outside can observe it.
    #[tokio::test]
    async fn every_connection_syncs_past_the_drives_cache() {
        let folder = tempfile::tempdir().unwrap();
        let database = super::Database::open(folder.path().join("a.db"))
            .await
            .unwrap();
        fn is_on(connection: &rusqlite::Connection) -> Result<bool, super::Cause> {
            Ok(connection.pragma_query_value(None, "fullfsync", |row| row.get(0))?)
        }
        assert!(database.write(|writer| is_on(writer)).await.unwrap());
        assert!(database.read(is_on).await.unwrap());
    }
}
