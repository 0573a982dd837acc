//! The handle on a log.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};

use fanfare::{Node, RawEvent, StructuredEvent};

use crate::error::Fault;
use crate::events::Publisher;
use crate::keeper::{Keeper, Shared};
use crate::lock_file::LockFile;
use crate::store::{Batch, Commit, News, Opening, Store, Writing};
use crate::{Error, ErrorKind, Query, Record, RecorderBuilder, Settings, State, Status, lock};

/// A log in one file. Clones share it, and any number of processes may have it open.
#[derive(Debug, Clone)]
pub struct Log(Arc<Owner>);

#[derive(Debug)]
struct Owner {
    path: PathBuf,
    /// It runs from the first write on.
    keeper: Mutex<Option<Keeper>>,
    shared: Arc<Shared>,
}

impl Drop for Owner {
    fn drop(&mut self) {
        if lock(&self.keeper).take().is_some() {
            self.shared.tend();
            let store = &mut lock(&self.shared.store);
            // Whoever needs to know calls `flush`.
            let _ = store.unsynced_since.map(|_| store.flush());
        }
    }
}

impl Log {
    /// Opens the log at `path`. One that cannot be written can still be read.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        Self::new(path.as_ref(), Opening::Existing)
    }

    /// Creates a log with the default [`Settings`]. There must be no file at `path`, or an empty one.
    pub fn create(path: impl AsRef<Path>) -> Result<Self, Error> {
        Self::new(path.as_ref(), Opening::New)
    }

    /// Opens the log at `path`, or else creates it.
    pub fn open_or_create(path: impl AsRef<Path>) -> Result<Self, Error> {
        Self::new(path.as_ref(), Opening::Either)
    }

    fn new(path: &Path, opening: Opening) -> Result<Self, Error> {
        let store = Store::open(path, opening)?;
        let (path, shared) =
            (store.path.clone(), Shared { store: store.into(), publisher: Mutex::default() });
        Ok(Self(Arc::new(Owner { path, keeper: Mutex::default(), shared: shared.into() })))
    }

    /// The logs in `folder`, by name.
    pub fn list(folder: impl AsRef<Path>) -> Result<Vec<PathBuf>, Error> {
        let folder = folder.as_ref();
        let files = folder
            .read_dir()
            .and_then(|files| files.map(|file| Ok(file?.path())).collect::<Result<Vec<_>, _>>());
        let mut logs = files.map_err(|error| Error::io(folder, &error))?;
        // Closing one of SQLite's own files would drop this process's locks on it.
        logs.retain(|path| {
            !["-shm", "-wal"].iter().any(|end| path.to_string_lossy().ends_with(end))
                && Store::recognises(path)
        });
        logs.sort();
        Ok(logs)
    }

    /// Its file.
    pub fn path(&self) -> &Path {
        &self.0.path
    }

    /// Its file's name without the extension, by which its events and durable consumers know it.
    pub fn name(&self) -> String {
        self.path().file_stem().unwrap_or_default().to_string_lossy().into_owned()
    }

    /// Its size, state, counters and settings.
    pub fn status(&self) -> Result<Status, Error> {
        let ((has_recorder, reported), store) = (LockFile::look(self.path()), self.store());
        let (status, failure) =
            (store.read(|db| db.status())?, store.failure.as_ref().map(Error::to_string).or(reported));
        Ok(Status {
            state: if failure.is_some() { State::Failed } else { status.state },
            has_recorder,
            failure,
            ..status
        })
    }

    /// Changes its settings, for a recorder in another process too. A log that wraps shrinks to its new size.
    pub fn configure(&self, change: impl FnOnce(&mut Settings)) -> Result<(), Error> {
        self.manage(|writing| {
            let (before, settings) = (writing.head.settings.entries(), &mut writing.head.settings);
            change(settings);
            settings.alarms.sort_unstable();
            settings.alarms.dedup();
            settings.check()?;
            for ((name, old), (_, new)) in
                before.into_iter().zip(settings.entries()).filter(|(old, new)| old != new)
            {
                // New alarms are raised if the log is past them already.
                writing.head.level *= u64::from(name != "alarms");
                writing.db.announce(&News::Setting { name: name.into(), old, new })?;
            }
            writing.shrink()
        })
    }

    /// Makes it refuse new records until it is unlocked. It can still be read, and records still expire.
    pub fn lock(&self) -> Result<(), Error> {
        self.set_locked(true)
    }

    /// Ends a [`lock`](Self::lock).
    pub fn unlock(&self) -> Result<(), Error> {
        self.set_locked(false)
    }

    fn set_locked(&self, is_locked: bool) -> Result<(), Error> {
        self.manage(|writing| {
            writing.head.is_locked = is_locked;
            Ok(())
        })
    }

    /// Adds `event` on `subject`, and returns the record's id. Its header properties are the record's
    /// attributes, which filters can name.
    pub fn write(&self, subject: &str, event: &StructuredEvent) -> Result<u64, Error> {
        self.write_all(&[RawEvent::new(subject, event).map_err(Error::invalid)?]).map(|ids| ids.start)
    }

    /// Adds all of `events` or none, and returns their ids. It drops no repeats.
    pub fn write_all(&self, events: &[RawEvent]) -> Result<Range<u64>, Error> {
        self.keep()?;
        let added = self.store().write(Commit::Usual, |writing| {
            let (first, bytes) = (writing.head.next_id, events.iter().map(Batch::cost).sum());
            if !writing.could_hold(bytes) {
                return Err(Fault::new(
                    ErrorKind::Invalid,
                    format_args!("the events take {bytes} bytes, which is over max_size"),
                ));
            }
            // Records may have expired while no process had the log open.
            if writing.head.settings.lifetime.is_some() {
                writing.review()?;
            }
            if writing.state() != State::Ready || !writing.make_room(bytes)? {
                return Ok(Err(writing.state()));
            }
            let (mut batch, mut filled) = (Batch::default(), 0);
            for event in events {
                writing.add(&mut batch, event, false)?;
                filled += Batch::cost(event);
                if filled >= writing.head.block_bytes() {
                    filled = writing.seal(&mut batch).map(|()| 0)?;
                }
            }
            writing.seal(&mut batch).map(|()| Ok(first..writing.head.next_id))
        })?;
        added.map_err(|state| {
            Error::about(self.path(), ErrorKind::Refused, format_args!("the log is {state}"))
        })
    }

    /// Syncs to disk all that has been stored, by any process.
    pub fn flush(&self) -> Result<(), Error> {
        self.store().flush()
    }

    /// The record with this id, if it is there.
    pub fn get(&self, id: u64) -> Result<Option<Record>, Error> {
        self.query().ids(id..=id).records()?.next().transpose()
    }

    /// Chooses records to read or delete. At first it has them all.
    pub fn query(&self) -> Query {
        Query::new(self.clone())
    }

    /// Settings for a recorder of the subjects that match `pattern`. A log has one at a time.
    pub fn record(&self, node: &Node, pattern: impl Into<String>) -> RecorderBuilder {
        RecorderBuilder::new(self.clone(), node.clone(), pattern.into())
    }

    /// Publishes its [`LogEvents`](crate::LogEvents) through `node` while it is open, starting with up to 32
    /// that nobody has published yet. Starting a recorder does this too.
    pub fn publish_events(&self, node: &Node) -> Result<(), Error> {
        *lock(&self.0.shared.publisher) = Some(Publisher::new(node, self.name())?);
        self.0.shared.tend();
        self.keep()
    }

    /// Deletes its files. It fails while a recorder is running, or this handle has a clone.
    pub fn destroy(self) -> Result<(), Error> {
        let (path, held) = (self.path().to_owned(), LockFile::take(self.path())?);
        self.store().check_writable()?;
        let in_use = || Error::about(&path, ErrorKind::InUse, "the log has other handles in this process");
        let owner = Arc::into_inner(self.0).ok_or_else(in_use)?;
        let (real, publisher) = (path.canonicalize().unwrap_or(path), lock(&owner.shared.publisher).take());
        drop(owner);
        for file in ["", "-wal", "-shm", crate::lock_file::SUFFIX].map(|suffix| Store::beside(&real, suffix))
        {
            match std::fs::remove_file(&file) {
                Err(error) if error.kind() != std::io::ErrorKind::NotFound => {
                    return Err(Error::io(&file, &error));
                }
                _ => {}
            }
        }
        drop(held);
        publisher.into_iter().for_each(Publisher::deleted);
        Ok(())
    }

    pub(crate) fn store(&self) -> MutexGuard<'_, Store> {
        lock(&self.0.shared.store)
    }

    /// Makes a change that is synced and published before it returns.
    pub(crate) fn manage<T>(
        &self,
        change: impl FnOnce(&mut Writing<'_>) -> Result<T, Fault>,
    ) -> Result<T, Error> {
        let result = self.store().write(Commit::Synced, change)?;
        self.0.shared.tend();
        Ok(result)
    }

    fn keep(&self) -> Result<(), Error> {
        let keeper = &mut *lock(&self.0.keeper);
        if keeper.is_none() {
            *keeper = Some(Keeper::start(Arc::clone(&self.0.shared))?);
        }
        Ok(())
    }
}
