//! What a log does as time passes: it syncs, lets records expire, follows its schedule and publishes.

use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::{Duration, SystemTime};

use crate::events::Publisher;
use crate::store::{Commit, Store, nothing};
use crate::{Durability, Error, State, lock};

/// Changes by the clock, and by other processes, are noticed this soon.
pub(crate) const TICK: Duration = Duration::from_millis(100);

/// What a log's handles and its thread share.
#[derive(Debug)]
pub(crate) struct Shared {
    /// It is locked before the publisher.
    pub store: Mutex<Store>,
    pub publisher: Mutex<Option<Publisher>>,
}

impl Shared {
    /// Does what is due, and returns when to call again.
    pub fn tend(&self) -> Duration {
        let (store, publisher) = (&mut *lock(&self.store), &mut *lock(&self.publisher));
        // The store remembers a failure.
        let (pause, state) = tend(store, publisher.as_mut()).unwrap_or((TICK, State::Failed));
        publisher.iter_mut().for_each(|publisher| publisher.review(store.failure.as_ref(), state));
        pause
    }
}

fn tend(store: &mut Store, publisher: Option<&mut Publisher>) -> Result<(Duration, State), Error> {
    let (head, oldest, has_news) = store.read(|db| Ok((db.head()?, db.oldest_time()?, db.has_news()?)))?;
    let now = SystemTime::now();
    let has_changed =
        head.state(now) != head.announced || oldest.is_some_and(|oldest| oldest < head.expiry(now));
    if has_changed {
        store.write(Commit::Usual, nothing)?;
    }
    if let Some(publisher) = publisher.filter(|_| has_news || has_changed) {
        store
            .write(Commit::Usual, |writing| writing.db.take_news())?
            .into_iter()
            .for_each(|news| publisher.publish(news));
    }
    let Durability::Interval(interval) = head.settings.durability else { return Ok((TICK, head.state(now))) };
    let mut pause = store.unsynced_since.map_or(interval, |since| interval.saturating_sub(since.elapsed()));
    if pause.is_zero() && store.unsynced_since.is_some() {
        pause = store.flush().map(|()| interval)?;
    }
    Ok((pause.clamp(Duration::from_millis(1), TICK), head.state(now)))
}

/// The thread that tends a log. Dropping it ends that.
#[derive(Debug)]
pub(crate) struct Keeper(Option<(Sender<()>, JoinHandle<()>)>);

impl Keeper {
    pub fn start(shared: Arc<Shared>) -> Result<Self, Error> {
        let (switch, off) = mpsc::channel();
        let work = move || while off.recv_timeout(shared.tend()) == Err(RecvTimeoutError::Timeout) {};
        Ok(Self(Some((switch, crate::spawn("fanfare-log", work)?))))
    }
}

impl Drop for Keeper {
    fn drop(&mut self) {
        if let Some((switch, thread)) = self.0.take() {
            drop(switch);
            // If it panicked, the panic has been printed.
            let _ = thread.join();
        }
    }
}
