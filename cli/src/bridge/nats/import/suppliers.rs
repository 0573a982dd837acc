//! The domain's side of an import: one supplier for each subject.

use std::collections::HashMap;
use std::time::{Duration, Instant, SystemTime};

use fanfare::{CloseError, EventOptions, Origin, RawEvent, SendError, StructuredSupplier};

use crate::bridge::nats::{Bridge, CLOSING};
use crate::exit::Failure;
use crate::signals::GLANCE;

/// The most that are open. At the limit the one that has been idle longest closes.
const SUPPLIERS: usize = 16_384;

/// The longest that the import pauses for consumers' nodes to acknowledge, and how often it looks.
const HOLD_TIME: Duration = Duration::from_millis(250);
const HOLD_GLANCE: Duration = Duration::from_micros(500);

/// Why the import cannot go on.
pub enum Stuck {
    /// The bridge is stopping, and consumers take nothing.
    Stopped,
    Failed(Failure),
}

pub struct Suppliers<'a> {
    bridge: &'a Bridge<'a>,
    open: HashMap<String, Open>,
    /// The subjects with events that some consumer's node may not hold yet.
    unheld: Vec<String>,
    uses: u64,
    /// The first close that left a consumer without events.
    unfinished: Option<CloseError>,
}

struct Open {
    supplier: StructuredSupplier,
    used: u64,
    is_held: bool,
}

impl<'a> Suppliers<'a> {
    pub fn new(bridge: &'a Bridge<'a>) -> Self {
        Self { bridge, open: HashMap::new(), unheld: Vec::new(), uses: 0, unfinished: None }
    }

    fn get(&mut self, subject: &str) -> Result<&mut StructuredSupplier, Stuck> {
        if !self.open.contains_key(subject) {
            if self.open.len() == SUPPLIERS
                && let Some((idle, _)) = self.open.iter().min_by_key(|(_, open)| open.used)
            {
                self.close_one(&idle.clone());
            }
            let supplier =
                self.bridge.node.supplier(subject).open().map_err(|error| Stuck::Failed(error.into()))?;
            self.open.insert(subject.to_owned(), Open { supplier, used: 0, is_held: true });
        }
        let open = self.open.get_mut(subject).expect("the subject has a supplier by now");
        self.uses += 1;
        open.used = self.uses;
        if std::mem::take(&mut open.is_held) {
            self.unheld.push(subject.to_owned());
        }
        Ok(&mut open.supplier)
    }

    fn close_one(&mut self, subject: &str) {
        self.unheld.retain(|unheld| unheld != subject);
        if let Some(Err(error)) = self.open.remove(subject).map(|open| open.supplier.close()) {
            self.unfinished.get_or_insert(error);
        }
    }

    /// Sends `event`, which has `ttl` left to live. The inner error is an event that the domain cannot carry.
    pub fn send(
        &mut self,
        event: &RawEvent,
        options: EventOptions,
        ttl: Option<Duration>,
    ) -> Result<Result<(), SendError>, Stuck> {
        let subject = event.meta().subject();
        // One that has expired is sent all the same, so that its consumers count it.
        let end = ttl.and_then(|ttl| SystemTime::now().checked_add(ttl));
        let options = end.map_or(options, |end| options.with_stop_time(end));
        match self.patiently(subject, |supplier| supplier.timeout(GLANCE).with(options).send_raw(event))? {
            // The supplier may have as many schemas as it can hold.
            Err(SendError::TooLarge { .. }) => self.close_one(subject),
            sent => return Ok(sent),
        }
        self.patiently(subject, |supplier| supplier.timeout(GLANCE).with(options).send_raw(event))
    }

    /// Tells the subject's consumers that so many events are missing, from `first` on.
    pub fn report_loss(&mut self, subject: &str, first: Origin, events: u64) -> Result<(), Stuck> {
        self.patiently(subject, |supplier| supplier.timeout(GLANCE).report_loss(first, events)).map(drop)
    }

    /// Waits for room for as long as it takes, except after a stop.
    fn patiently(
        &mut self,
        subject: &str,
        send: impl Fn(&mut StructuredSupplier) -> Result<(), SendError>,
    ) -> Result<Result<(), SendError>, Stuck> {
        let (bridge, supplier, mut waited) = (self.bridge, self.get(subject)?, Duration::ZERO);
        while waited < CLOSING {
            match send(supplier) {
                Err(SendError::TimedOut) if bridge.is_stopping() => waited += GLANCE,
                Err(SendError::TimedOut) => {}
                Err(error @ SendError::Closed) => return Err(Stuck::Failed(Failure::failed(error))),
                sent => return Ok(sent),
            }
        }
        Err(Stuck::Stopped)
    }

    /// Waits briefly until every consumer's node holds all that was sent, and returns whether they do.
    pub fn hold(&mut self) -> bool {
        let deadline = Instant::now() + HOLD_TIME;
        loop {
            self.unheld.retain(|subject| {
                self.open.get_mut(subject).is_some_and(|open| {
                    // A supplier keeps an event for repair until every node has acknowledged it.
                    open.is_held = open.supplier.flush().is_ok() && open.supplier.stats().retained_bytes == 0;
                    !open.is_held
                })
            });
            if self.unheld.is_empty() || Instant::now() >= deadline {
                return self.unheld.is_empty();
            }
            std::thread::sleep(HOLD_GLANCE);
        }
    }

    /// Closes them all, and fails if a consumer may lack events.
    pub fn close(&mut self) -> Result<(), Failure> {
        // Each close can take its whole timeout, so after one has failed the rest close side by side.
        for (_, open) in self.open.drain() {
            if self.unfinished.is_none() {
                self.unfinished = open.supplier.close().err();
            }
        }
        self.unfinished.take().map_or(Ok(()), |error| Err(Failure::incomplete(error)))
    }
}
