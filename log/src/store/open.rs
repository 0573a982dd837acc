//! Opens a log's file, or creates it. A file that is anything else is left exactly as it is.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::{Connection, OpenFlags};

use super::db::Db;
use super::error::StoreError;
use super::head::Head;
use super::journal::{self, JournalEntry};
use crate::error::{Error, ErrorKind};

/// What SQLite adds to a file's name for its write-ahead log.
pub(crate) const WAL_SUFFIX: &str = "-wal";
/// What SQLite adds to a file's name for the index of its write-ahead log.
pub(crate) const SHM_SUFFIX: &str = "-shm";
/// What SQLite adds to a file's name for its rollback journal, which a log has only while it is being
/// created.
const ROLLBACK_JOURNAL_SUFFIX: &str = "-journal";

/// SQLite's `application_id` of a log, which reads `FfLg`.
const APPLICATION_ID: i32 = 0x4666_4c67;
/// The log format that this version writes, which is stored as SQLite's `user_version`.
const FORMAT: i32 = 1;
/// How long a write waits for the write of another process.
const BUSY_TIMEOUT: Duration = Duration::from_secs(30);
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
}

/// What a file that is not refused holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Contents {
    /// Nothing, so a log can be created in it.
    Empty,
    /// A log of a format that this version reads.
    Log,
}

/// The file whose name is the name of `path` followed by `suffix`.
pub(crate) fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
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
    let opened = if has_data { open_file_with_data(path, mode) } else { open_writable(path, mode) };
    opened.map_err(|error| error.at(path))
}

fn open_file_with_data(path: &Path, mode: OpenMode) -> Result<Opened, StoreError> {
    // An ordinary connection could change a foreign file, so an immutable one looks first. That connection
    // takes no lock, and another process may be writing. So only the errors that a write cannot cause are
    // believed.
    let is_being_created = with_suffix(path, ROLLBACK_JOURNAL_SUFFIX).exists();
    if !is_being_created
        && let Err(error) = open_immutable(path)
        && matches!(error.kind(), ErrorKind::NewerFormat | ErrorKind::NotALog)
    {
        return Err(error);
    }

    let error = match open_writable(path, mode) {
        Ok(opened) => return Ok(opened),
        Err(error) => error,
    };
    // Even to read a write-ahead log, SQLite must create an index file beside it. If that is impossible but
    // the write-ahead log is empty, the main file has everything, and an immutable connection can read it.
    let cannot_write = matches!(error.kind(), ErrorKind::ReadOnly | ErrorKind::DiskFull | ErrorKind::Io);
    let has_wal = with_suffix(path, WAL_SUFFIX).metadata().is_ok_and(|wal| wal.len() > 0);
    if !cannot_write || has_wal {
        return Err(error);
    }
    let db = open_immutable(path)?;
    let cause = if error.kind() == ErrorKind::Io { StoreError::read_only() } else { error };
    Ok(Opened { db, read_only_cause: Some(cause) })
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
    if connection.is_readonly("main")? {
        return Ok(Opened { db, read_only_cause: Some(StoreError::read_only()) });
    }
    connection.pragma_update_and_check(None, "journal_mode", "WAL", |_| Ok(()))?;
    connection.pragma_update_and_check(None, "journal_size_limit", MAX_IDLE_WAL_BYTES, |_| Ok(()))?;
    // A first read shows whether SQLite can create the files that its write-ahead log needs.
    Head::load(&db)?;
    Ok(Opened { db, read_only_cause: None })
}

/// Opens a log for reading, without taking a lock or making another file beside it.
fn open_immutable(path: &Path) -> Result<Db, StoreError> {
    let db = connect(path, "mode=ro&immutable=1")?;
    match inspect(&db)? {
        Contents::Log => Ok(db),
        Contents::Empty => Err(StoreError::not_a_log()),
    }
}

/// Connects through a URI with the query string `options`.
fn connect(path: &Path, options: &str) -> Result<Db, StoreError> {
    // Every byte is percent-encoded, so that no file name means anything special to SQLite.
    let path_bytes = path.as_os_str().as_encoded_bytes();
    let escaped_path: String = path_bytes.iter().map(|byte| format!("%{byte:02x}")).collect();
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE
        | OpenFlags::SQLITE_OPEN_CREATE
        | OpenFlags::SQLITE_OPEN_URI
        | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let connection = Connection::open_with_flags(format!("file:{escaped_path}?{options}"), flags)?;
    connection.busy_timeout(BUSY_TIMEOUT)?;
    Ok(Db::new(connection))
}

/// Fails for a log of a later format, and for a database that is no log.
fn inspect(db: &Db) -> Result<Contents, StoreError> {
    let pragma = |name| db.connection().pragma_query_value(None, name, |row| row.get::<_, i32>(0));
    match (pragma("application_id")?, pragma("user_version")?) {
        (APPLICATION_ID, FORMAT) => Ok(Contents::Log),
        (APPLICATION_ID, version) if version > FORMAT => Err(StoreError::new(
            ErrorKind::NewerFormat,
            format_args!(
                "the log has format {version}, and this version of Fanfare reads up to {FORMAT}; upgrade Fanfare"
            ),
        )),
        (0, 0) if pragma("schema_version")? == 0 => Ok(Contents::Empty),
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
        Head::create(db)?;
        journal::append(db, &JournalEntry::Created)?;
        Ok(Contents::Empty)
    })
}
