//! Records subjects into a log.
//!
//! - `intake` decides what becomes of each batch, and answers persistent suppliers.
//! - `pass` is the transaction that stores one.

mod intake;
mod pass;

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use fanfare::{Filter, IntoFilter, Loss, Node, Pattern, RawConsumer, RawEvent, SupplierId};

use self::intake::Intake;
use crate::durable::{Desk, Waiters};
use crate::keeper::TICK;
use crate::lock_file::LockFile;
use crate::{Error, ErrorKind, Log, lock};

/// Transactions are at least this far apart unless a supplier waits, so that a steady flow makes large blocks.
const SPACING: Duration = Duration::from_millis(5);
/// Nothing more is gathered for one that has so many bytes, or so many events.
const GATHERED_BYTES: usize = 4 << 20;
const GATHERED_EVENTS: usize = 32_768;

/// What a recorder's consumer hands over, in order.
#[derive(Debug)]
enum Arrival {
    Event(RawEvent),
    Loss(Loss),
    /// What a persistent supplier had kept has all come.
    CaughtUp(SupplierId),
}

/// Settings for a [`Recorder`], from [`Log::record`].
#[derive(Debug)]
#[must_use]
pub struct RecorderBuilder {
    log: Log,
    node: Node,
    patterns: Vec<String>,
    filter: Result<Filter, Error>,
}

impl RecorderBuilder {
    pub(crate) fn new(log: Log, node: Node, pattern: String) -> Self {
        Self { log, node, patterns: vec![pattern], filter: Ok(Filter::all()) }
    }

    /// Also records the subjects that match `pattern`.
    pub fn pattern(mut self, pattern: impl Into<String>) -> Self {
        self.patterns.push(pattern.into());
        self
    }

    /// Records only events that match an SQL selector or any [`Filter`]. By default it records all. A persistent
    /// supplier is told of an event that is left out.
    pub fn filter(self, filter: impl IntoFilter) -> Self {
        Self { filter: crate::query::narrow(self.filter, filter), ..self }
    }

    /// Starts the recorder's threads. It records every event that is sent after this returns.
    pub fn start(self) -> Result<Recorder, Error> {
        let Self { log, node, patterns, filter } = self;
        let parsed = patterns.iter().map(|pattern| Pattern::parse(pattern)).collect::<Result<Vec<_>, _>>()?;
        let filter = filter?;
        log.store().check_writable()?;
        let (lock_file, id) = (LockFile::take(log.path())?, log.store().read(|db| db.head())?.id);
        let arrivals = Arc::<Mutex<Vec<Arrival>>>::default();
        let (losses, marks) = (Arc::clone(&arrivals), Arc::clone(&arrivals));
        let consumer = patterns[1..]
            .iter()
            .fold(node.consumer(&patterns[0]), |builder, pattern| builder.pattern(pattern))
            .recorder(id)
            .filter(&filter)
            .on_loss(move |loss| lock(&losses).push(Arrival::Loss(loss.clone())))
            .on_caught_up(move |source, _| lock(&marks).push(Arrival::CaughtUp(source)))
            .open()?;
        let (waiters, off) = (Arc::<Waiters>::default(), Arc::<AtomicBool>::default());
        let desk = Desk::open(&node, log.clone(), id, parsed, Arc::clone(&waiters))?;
        log.publish_events(&node)?;
        let intake = Intake::new(log, filter, lock_file, waiters);
        let (mut recorder, desk_off) =
            (Recorder { off: Arc::clone(&off), threads: Vec::new() }, Arc::clone(&off));
        recorder
            .threads
            .push(crate::spawn("fanfare-recorder", move || record(consumer, &arrivals, intake, &off))?);
        recorder.threads.push(crate::spawn("fanfare-durable", move || desk.serve(&desk_off))?);
        Ok(recorder)
    }
}

fn record(
    mut consumer: RawConsumer,
    arrivals: &Mutex<Vec<Arrival>>,
    mut intake: Intake,
    off: &AtomicBool,
) -> Result<(), Error> {
    let (mut due, mut is_open) = (Instant::now(), true);
    while is_open {
        if off.load(Relaxed) {
            // Suppliers were told that the queued events arrived, so those are still recorded.
            consumer.leave();
        }
        let (mut wait, mut bytes, mut is_awaited) = (TICK, 0, false);
        while is_open
            && !wait.is_zero()
            && !is_awaited
            && bytes < GATHERED_BYTES
            && lock(arrivals).len() < GATHERED_EVENTS
        {
            let mut keep = |event: &RawEvent| {
                (bytes, is_awaited) =
                    (bytes + event.payload().len(), is_awaited || event.meta().receipt().is_some());
                lock(arrivals).push(Arrival::Event(event.clone()));
            };
            is_open = consumer.dispatch(&mut keep, wait).is_ok();
            wait = due.saturating_duration_since(Instant::now());
        }
        due = Instant::now() + SPACING;
        intake.take(&mut lock(arrivals));
    }
    intake.finish()
}

/// Records subjects into a log, confirms the events of persistent suppliers, and serves durable consumers.
///
/// Dropping it stops it, and waits for that. It outlasts a failure of the disk, which [`Log::status`] shows.
#[derive(Debug)]
#[must_use = "the recorder stops when this is dropped"]
pub struct Recorder {
    off: Arc<AtomicBool>,
    threads: Vec<JoinHandle<Result<(), Error>>>,
}

impl Recorder {
    /// Stores and syncs what it has received. It fails if the log's last write did.
    pub fn stop(mut self) -> Result<(), Error> {
        self.end()
    }

    /// Whether it has ended, because its node has shut down.
    pub fn is_finished(&self) -> bool {
        self.threads.iter().any(JoinHandle::is_finished)
    }

    fn end(&mut self) -> Result<(), Error> {
        self.off.store(true, Relaxed);
        let panicked = |_| Err(Error::new(ErrorKind::Io, "the recorder panicked"));
        let ended: Vec<_> =
            self.threads.drain(..).map(|thread| thread.join().unwrap_or_else(panicked)).collect();
        ended.into_iter().collect()
    }
}

impl Drop for Recorder {
    fn drop(&mut self) {
        // Whoever needs to know calls `stop`.
        let _ = self.end();
    }
}
