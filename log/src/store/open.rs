//! Opens a log's file, or creates it. A file that is anything else is left exactly as it is.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, Instant, SystemTime};

use rusqlite::{Connection, ErrorCode, OpenFlags};

use super::db::{Db, FORMAT};
use super::error::StoreError;
use super::head::Head;
use super::journal::{self, JournalEntry};
use crate::error::{Error, ErrorKind};
use crate::host::{beside, may_write, network_file_system};

/// What SQLite adds to a file's name for its write-ahead log.
pub(crate) const WAL_SUFFIX: &str = "-wal";
/// What SQLite adds to a file's name for the index of its write-ahead log.
pub(crate) const SHM_SUFFIX: &str = "-shm";
/// What SQLite adds to a file's name for its rollback journal, which a log has only while it is being
/// created.
const ROLLBACK_JOURNAL_SUFFIX: &str = "-journal";

/// SQLite's `application_id` of a log, which reads `FfLg`.
const APPLICATION_ID: i32 = 0x4666_4c67;
/// How long a write waits for the write of another process.
const BUSY_TIMEOUT: Duration = Duration::from_secs(30);
/// The pause before another try at the switch to a write-ahead log.
const SWITCH_RETRY_DELAY: Duration = Duration::from_millis(5);
/// SQLite's write-ahead log is cut back to this size once it has been copied into the main file.
const MAX_IDLE_WAL_BYTES: i64 = 8 << 20;

/// Whether the log must exist already, must not, or may.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum OpenMode {
    Open,
    Create,
    OpenOrCreate,
}

/// Which file a path leads to. It changes if the file is removed or replaced while it is open.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct FileIdentity {
    device: u64,
    inode: u64,
}

impl FileIdentity {
    pub fn of(path: &Path) -> Option<Self> {
        let metadata = path.metadata().ok()?;
        Some(Self { device: metadata.dev(), inode: metadata.ino() })
    }
}

/// A connection to a file that has been found to be a log.
pub(super) struct Opened {
    pub db: Db,
    /// Why the connection cannot write, if it cannot.
    pub read_only_cause: Option<StoreError>,
    /// If the connection takes the file for one that never changes, how the file was when it was opened.
    pub frozen_at: Option<FileState>,
}

/// Whatever shows that some process has begun to write a log.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct FileState {
    modified: Option<SystemTime>,
    wal_bytes: Option<u64>,
}

impl FileState {
    pub fn of(path: &Path) -> Self {
        Self {
            modified: path.metadata().and_then(|file| file.modified()).ok(),
            wal_bytes: beside(path, WAL_SUFFIX).metadata().ok().map(|wal| wal.len()),
        }
    }
}

/// What a file that is not refused holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Contents {
    /// Nothing, so a log can be created in it.
    Empty,
    /// A log of a format that this version reads.
    Log,
}

/// Whether `path` is a log, of any format.
pub(crate) fn is_log(path: &Path) -> bool {
    if !path.is_file() {
        return false;
    }
    match open_immutable(path) {
        Ok(_) => true,
        Err(error) => error.kind() == ErrorKind::NewerFormat,
    }
}

/// Opens the log at `path` for writing if possible, and otherwise for reading.
pub(super) fn open(path: &Path, mode: OpenMode) -> Result<Opened, Error> {
    let has_data = match path.metadata() {
        Ok(metadata) if metadata.is_file() => metadata.len() > 0,
        Ok(_) => return Err(StoreError::not_a_log().at(path)),
        Err(_) if mode != OpenMode::Open && path.parent().is_some_and(Path::is_dir) => false,
        Err(error) => return Err(Error::io(path, &error)),
    };
    let opened = match obstacle_to_writing(path) {
        obstacle if has_data => open_file_with_data(path, mode, obstacle),
        Some(obstacle) => Err(obstacle),
        None => open_writable(path, mode),
    };
    opened.map_err(|error| error.at(path))
}

/// Why no log at `path` may be written, if that is known before trying.
fn obstacle_to_writing(path: &Path) -> Option<StoreError> {
    if let Some(kind) = network_file_system(beside(path, "").parent()?) {
        let detail = format_args!(
            "it is on {kind}, where SQLite's write-ahead log can be corrupted; write a log only on a local disk"
        );
        return Some(StoreError::new(ErrorKind::ReadOnly, detail));
    }
    (path.exists() && !may_write(path)).then(StoreError::read_only)
}

fn open_file_with_data(
    path: &Path,
    mode: OpenMode,
    obstacle: Option<StoreError>,
) -> Result<Opened, StoreError> {
    // An ordinary connection could change a foreign file, so an immutable one looks first. That connection
    // takes no lock, and another process may be writing. So only the errors that a write cannot cause are
    // believed.
    let is_being_created = beside(path, ROLLBACK_JOURNAL_SUFFIX).exists();
    if !is_being_created
        && let Err(error) = open_immutable(path)
        && matches!(error.kind(), ErrorKind::NewerFormat | ErrorKind::NotALog)
    {
        return Err(error);
    }

    if let Some(obstacle) = obstacle {
        return if mode == OpenMode::Create { Err(obstacle) } else { open_read_only(path, obstacle) };
    }
    let error = match open_writable(path, mode) {
        Ok(opened) => return Ok(opened),
        Err(error) => error,
    };
    match error.kind() {
        ErrorKind::ReadOnly | ErrorKind::DiskFull => open_read_only(path, error),
        ErrorKind::Io => open_read_only(path, StoreError::read_only()),
        _ => Err(error),
    }
}

/// Opens a log that cannot be written, for this `cause`, and makes no file beside it.
///
/// Even to read, an ordinary connection creates the write-ahead log and its index. They would belong to this process's
/// user and stay behind, and the log's recorder could not write them.
fn open_read_only(path: &Path, cause: StoreError) -> Result<Opened, StoreError> {
    let state = FileState::of(path);
    if let Some(wal_bytes) = state.wal_bytes {
        let opened = connect(path, "mode=ro&readonly_shm=1").and_then(|db| inspect(&db).map(|_| db));
        match opened {
            Ok(db) => return Ok(Opened { db, read_only_cause: Some(cause), frozen_at: None }),
            Err(_) if wal_bytes == 0 => {}
            Err(error) => return Err(error),
        }
    }
    // The main file has everything.
    Ok(Opened { db: open_immutable(path)?, read_only_cause: Some(cause), frozen_at: Some(state) })
}

/// Opens an ordinary connection, and creates the log if `mode` allows that and the file is empty.
fn open_writable(path: &Path, mode: OpenMode) -> Result<Opened, StoreError> {
    let db = connect(path, if mode == OpenMode::Open { "mode=rw" } else { "mode=rwc" })?;
    let found = match inspect(&db)? {
        Contents::Empty if mode == OpenMode::Open => return Err(StoreError::not_a_log()),
        Contents::Empty => create_if_empty(&db)?,
        Contents::Log => Contents::Log,
    };
    if found == Contents::Log && mode == OpenMode::Create {
        return Err(StoreError::new(ErrorKind::Exists, "the log exists already"));
    }

    let connection = db.connection();
    switch_to_write_ahead_log(connection)?;
    connection.pragma_update_and_check(None, "journal_size_limit", MAX_IDLE_WAL_BYTES, |_| Ok(()))?;
    // What is deleted is overwritten.
    connection.pragma_update_and_check(None, "secure_delete", true, |_| Ok(()))?;
    // Without this, a sync on macOS leaves the data in the drive's cache.
    connection.pragma_update(None, "fullfsync", true)?;
    // A first read shows whether SQLite can create the files that its write-ahead log needs.
    db.read_transaction(|| Head::load(&db))?;
    Ok(Opened { db, read_only_cause: None, frozen_at: None })
}

/// SQLite does not wait for other connections here, so this does. Several processes may create one log at once.
fn switch_to_write_ahead_log(connection: &Connection) -> Result<(), StoreError> {
    let started = Instant::now();
    loop {
        match connection.pragma_update_and_check(None, "journal_mode", "WAL", |_| Ok(())) {
            Err(error)
                if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy)
                    && started.elapsed() < BUSY_TIMEOUT =>
            {
                std::thread::sleep(SWITCH_RETRY_DELAY);
            }
            switched => return Ok(switched?),
        }
    }
}

/// Opens a log for reading, without taking a lock or making another file beside it.
fn open_immutable(path: &Path) -> Result<Db, StoreError> {
    let db = connect(path, "mode=ro&immutable=1")?;
    match inspect(&db)? {
        Contents::Log => Ok(db),
        Contents::Empty => Err(StoreError::not_a_log()),
    }
}

/// The URI of `path`. Every byte is percent-encoded, so that no file name means anything special to SQLite.
pub(super) fn uri(path: &Path) -> String {
    let escaped: String =
        path.as_os_str().as_encoded_bytes().iter().map(|byte| format!("%{byte:02x}")).collect();
    format!("file:{escaped}")
}

/// Connects through a URI with the query string `options`.
fn connect(path: &Path, options: &str) -> Result<Db, StoreError> {
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE
        | OpenFlags::SQLITE_OPEN_CREATE
        | OpenFlags::SQLITE_OPEN_URI
        | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let connection = Connection::open_with_flags(format!("{}?{options}", uri(path)), flags)?;
    connection.busy_timeout(BUSY_TIMEOUT)?;
    Ok(Db::new(connection))
}

/// Fails for a log of a later format, and for a database that is no log.
fn inspect(db: &Db) -> Result<Contents, StoreError> {
    // One statement sees one state of the file, also while another process creates the log.
    let sql = "SELECT * FROM pragma_application_id, pragma_user_version, pragma_schema_version";
    match db.query_first(sql, [], |row| <(i32, i32, i32)>::try_from(row))? {
        Some((APPLICATION_ID, 1.., _)) => db.read_format().map(|()| Contents::Log),
        Some((0, 0, 0)) => Ok(Contents::Empty),
        _ => Err(StoreError::not_a_log()),
    }
}

/// Creates the log's tables, unless another process has just done so. Returns what the file held before.
fn create_if_empty(db: &Db) -> Result<Contents, StoreError> {
    db.write_transaction(|| {
        if inspect(db)? == Contents::Log {
            return Ok(Contents::Log);
        }
        let connection = db.connection();
        connection.pragma_update(None, "application_id", APPLICATION_ID)?;
        connection.pragma_update(None, "user_version", FORMAT)?;
        connection.execute_batch(include_str!("format.sql"))?;
        db.read_format()?;
        Head::create(db)?;
        journal::append(db, &JournalEntry::Created)?;
        Ok(Contents::Empty)
    })
}
