//! What a log does as time passes: it removes expired records, follows its schedule, publishes its own events
//! and syncs to disk.

use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, SystemTime};

use fanfare::__support::Worker;

use crate::error::Error;
use crate::events::Publisher;
use crate::settings::Durability;
use crate::status::State;
use crate::store::{Commit, Head, Store, blocks, journal};
use crate::threads::{lock, spawn};

/// The longest time between two rounds of maintenance. A change that comes from the clock or from another
/// process is noticed this soon.
const MAX_INTERVAL: Duration = Duration::from_millis(100);
/// The shortest time between two rounds, so that a tiny sync interval does not make the thread spin.
const MIN_INTERVAL: Duration = Duration::from_millis(1);

/// A store and the publisher of its events, which a log's handles share with its [`MaintenanceThread`].
#[derive(Debug)]
pub(crate) struct SharedStore {
    /// Whoever needs both locks takes this one first.
    store: Mutex<Store>,
    /// `None` until the log is given a node. Until then its events wait in the file's journal.
    publisher: Mutex<Option<Publisher>>,
}

impl SharedStore {
    pub fn new(store: Store) -> Self {
        Self { store: Mutex::new(store), publisher: Mutex::new(None) }
    }

    pub fn lock(&self) -> MutexGuard<'_, Store> {
        lock(&self.store)
    }

    pub fn set_publisher(&self, publisher: Publisher) {
        *lock(&self.publisher) = Some(publisher);
    }

    pub fn take_publisher(&self) -> Option<Publisher> {
        lock(&self.publisher).take()
    }

    /// Does one round of maintenance, and returns the time until the next round is due.
    pub fn maintain(&self) -> Duration {
        let mut store = lock(&self.store);
        let mut publisher = lock(&self.publisher);
        // The error can be dropped here, because the store remembers why a write failed.
        let round = run_round(&mut store, publisher.as_mut())
            .unwrap_or(Round { next_delay: MAX_INTERVAL, state: State::Failed });
        if let Some(publisher) = publisher.as_mut() {
            publisher.publish_failure_change(store.failure(), round.state);
        }
        round.next_delay
    }
}

/// The result of one round of maintenance.
struct Round {
    next_delay: Duration,
    state: State,
}

/// Looks with a read transaction first, so that an idle log takes no write lock.
fn run_round(store: &mut Store, publisher: Option<&mut Publisher>) -> Result<Round, Error> {
    let (head, oldest_time, is_journal_empty) =
        store.read(|db| Ok((Head::load(db)?, blocks::oldest_time(db)?, journal::is_empty(db)?)))?;
    let now = SystemTime::now();
    let state = head.state(now);

    let has_expired_records = oldest_time.is_some_and(|oldest| oldest < head.expiry_time(now));
    let is_out_of_date = state != head.announced_state || has_expired_records;
    if is_out_of_date {
        // Every write transaction ends by removing expired records and journalling a change of state.
        store.write(Commit::PerDurability, |_| Ok(()))?;
    }

    if let Some(publisher) = publisher
        && (is_out_of_date || !is_journal_empty)
    {
        let entries = store.write(Commit::PerDurability, |txn| journal::take_all(txn.db()))?;
        for entry in entries {
            publisher.publish(entry);
        }
    }

    let next_delay = match head.settings.durability {
        Durability::Interval(interval) => sync_if_due(store, interval)?.clamp(MIN_INTERVAL, MAX_INTERVAL),
        Durability::OnRequest | Durability::Sync => MAX_INTERVAL,
    };
    Ok(Round { next_delay, state })
}

/// Syncs if the oldest unsynced write is `interval` old. Returns the time until a sync can next be due.
fn sync_if_due(store: &mut Store, interval: Duration) -> Result<Duration, Error> {
    let Some(unsynced_since) = store.unsynced_since() else {
        return Ok(interval);
    };
    let remaining = interval.saturating_sub(unsynced_since.elapsed());
    if !remaining.is_zero() {
        return Ok(remaining);
    }
    store.flush()?;
    Ok(interval)
}

/// The thread that calls [`SharedStore::maintain`]. Dropping this stops the thread, and waits for it.
#[derive(Debug)]
pub(crate) struct MaintenanceThread {
    /// Nothing is ever sent. The thread sleeps on the channel, so closing the channel wakes it and ends it.
    stop: Option<Sender<()>>,
    thread: Option<Worker<()>>,
}

impl MaintenanceThread {
    pub fn start(store: Arc<SharedStore>) -> Result<Self, Error> {
        let (stop, stopped) = mpsc::channel();
        let thread = spawn("fanfare-log", move || {
            loop {
                let next_delay = store.maintain();
                if stopped.recv_timeout(next_delay) != Err(RecvTimeoutError::Timeout) {
                    break;
                }
            }
        })?;
        Ok(Self { stop: Some(stop), thread: Some(thread) })
    }
}

impl Drop for MaintenanceThread {
    fn drop(&mut self) {
        drop(self.stop.take());
        if let Some(thread) = self.thread.take() {
            // If the thread panicked, the panic has been printed already.
            let _ = thread.join();
        }
    }
}
