//! A log's file while this process has it open: the connection, and the thread that maintains it.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};

use fanfare::__support::Process;
use fanfare::Node;

use crate::error::Error;
use crate::events::Publisher;
use crate::maintenance::{MaintenanceThread, SharedStore};
use crate::store::{Commit, Head, OpenMode, Store, StoreError, WriteTxn};
use crate::threads::lock;

/// An open log, which a `Log`, its clones, its queries and its recorder share through an `Arc`.
///
/// When the last of them is dropped, maintenance stops, and what was written is synced.
#[derive(Debug)]
pub(crate) struct OpenLog {
    /// A copy of the store's path, which can be read without the store's lock.
    path: PathBuf,
    /// The thread starts when records are first added or events published, so a log that is only read has
    /// none.
    maintenance: Mutex<Option<MaintenanceThread>>,
    store: Arc<SharedStore>,
    process: Process,
}

impl OpenLog {
    pub fn open(path: &Path, mode: OpenMode) -> Result<Self, Error> {
        let store = Store::open(path, mode)?;
        Ok(Self {
            path: store.path().to_owned(),
            maintenance: Mutex::new(None),
            process: Process::current(),
            store: Arc::new(SharedStore::new(store)),
        })
    }

    /// The absolute path of the file.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The file's name without its extension.
    pub fn name(&self) -> String {
        self.path.file_stem().unwrap_or_default().to_string_lossy().into_owned()
    }

    /// Locks the store, for a transaction or for a look at its last failure.
    pub fn store(&self) -> Result<MutexGuard<'_, Store>, Error> {
        self.check_process()?;
        Ok(self.store.lock())
    }

    /// SQLite forbids the child of a fork to use its parent's connection.
    fn check_process(&self) -> Result<(), Error> {
        if self.process.is_ancestor() { Err(Error::forked()) } else { Ok(()) }
    }

    /// Like [`store`](Self::store), for a recorder's threads, which exist only in the process that opened the log.
    pub fn store_for_own_thread(&self) -> MutexGuard<'_, Store> {
        self.store.lock()
    }

    /// Makes an administrative change. The change is synced, and the events that it causes are published,
    /// before this returns.
    pub fn administer<T>(
        &self,
        change: impl FnOnce(&mut WriteTxn<'_>) -> Result<T, StoreError>,
    ) -> Result<T, Error> {
        let result = self.store()?.write(Commit::Synced, change)?;
        self.store.maintain();
        Ok(result)
    }

    /// Publishes the events that wait in the journal through `node`, and from then on each new one.
    pub fn publish_events(&self, node: &Node) -> Result<(), Error> {
        self.check_process()?;
        self.store.set_publisher(Publisher::new(node, self.name())?);
        self.store.maintain();
        self.start_maintenance()
    }

    /// Starts the maintenance thread, unless it is running.
    pub fn start_maintenance(&self) -> Result<(), Error> {
        self.check_process()?;
        let mut maintenance = lock(&self.maintenance);
        if maintenance.is_none() {
            *maintenance = Some(MaintenanceThread::start(Arc::clone(&self.store))?);
        }
        Ok(())
    }

    /// Closes the file, and returns the publisher, so that the caller can still announce the file's deletion.
    pub fn close(self) -> Option<Publisher> {
        self.store.take_publisher()
    }
}

impl Drop for OpenLog {
    fn drop(&mut self) {
        if self.process.is_ancestor() {
            // The connection is not closed, and the channel to the thread is not touched.
            return std::mem::forget((Arc::clone(&self.store), std::mem::take(&mut self.maintenance)));
        }
        let Some(thread) = lock(&self.maintenance).take() else {
            return;
        };
        drop(thread);
        self.store.maintain();
        let mut store = self.store.lock();
        let has_reserved_ids = store.read(Head::load).is_ok_and(|head| head.reservation.until > 0);
        if store.unsynced_since().is_some() || has_reserved_ids {
            // A caller who needs to know whether the sync succeeds calls `Log::flush`.
            let _ = store.write(Commit::Synced, |txn| {
                txn.release_reserved_ids();
                Ok(())
            });
        }
    }
}
