//! Sends recorded events again, at the recorded pace or another.

use std::time::{Duration, Instant, SystemTime};

use fanfare::{Pattern, SendError, StructuredSupplier, has_wildcard};

use crate::error::Error;
use crate::query::Records;
use crate::record::{Gap, Record};

/// While a replay waits for an event's time or for room to send, it asks this often whether to go on.
const PROGRESS_INTERVAL: Duration = Duration::from_millis(100);

/// How fast events are replayed.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub enum Speed {
    /// This many times as fast as the recorder received them. `Times(1.0)` is the recorded pace.
    Times(f64),
    /// As fast as the consumers take them.
    Full,
}

/// Works out when each event of a replay is due.
struct Pacer {
    /// How many times as fast as recorded the replay runs. It is infinite at full speed.
    factor: f64,
    first_event: Option<FirstEvent>,
}

/// The replay's first event, against which all others are timed.
struct FirstEvent {
    replayed: Instant,
    received: SystemTime,
}

impl Pacer {
    fn new(speed: Speed) -> Result<Self, Error> {
        let factor = match speed {
            Speed::Times(factor) => factor,
            Speed::Full => f64::INFINITY,
        };
        if factor.is_nan() || factor <= 0.0 {
            return Err(Error::invalid(format_args!("the speed is {factor}, and must be above 0")));
        }
        Ok(Self { factor, first_event: None })
    }

    /// How long to wait before sending the event that the recorder received at `received`, or `None` if it is
    /// due.
    fn remaining_delay(&mut self, received: SystemTime) -> Option<Duration> {
        let first = self.first_event.get_or_insert_with(|| FirstEvent { replayed: Instant::now(), received });
        // A replay that runs backwards has events that were received before its first.
        let recorded_offset =
            received.duration_since(first.received).unwrap_or_else(|earlier| earlier.duration());
        let offset =
            Duration::try_from_secs_f64(recorded_offset.as_secs_f64() / self.factor).unwrap_or(Duration::MAX);
        // This saves reading the clock at full speed.
        if offset.is_zero() {
            return None;
        }
        offset.checked_sub(first.replayed.elapsed())
    }
}

impl Records {
    /// Sends the events through `supplier`, typed ones as typed, and returns how many. Notes of loss are not
    /// sent.
    ///
    /// A supplier of one subject sends all events on that subject. A supplier on a pattern sends each event
    /// once, on those of its own subjects that the pattern matches, and in the log's order across subjects.
    /// An event that has no such subject ends the replay with an error, so give the query the same
    /// [`subjects`](crate::Query::subjects).
    pub fn replay(self, supplier: &mut StructuredSupplier, speed: Speed) -> Result<u64, Error> {
        self.replay_with(supplier, speed, |_| (), |_| true)
    }

    /// Like [`replay`](Self::replay). It gives notes of loss to `on_gap`. For each event and during waits it
    /// gives the [`progress`](Self::progress) to `go_on`, and stops if `go_on` returns false.
    pub fn replay_with(
        mut self,
        supplier: &mut StructuredSupplier,
        speed: Speed,
        mut on_gap: impl FnMut(&Gap),
        mut go_on: impl FnMut(f64) -> bool,
    ) -> Result<u64, Error> {
        let mut pacer = Pacer::new(speed)?;
        let pattern =
            has_wildcard(supplier.subject()).then(|| Pattern::parse(supplier.subject())).transpose()?;
        let mut sent = 0;
        while let Some(record) = self.next_with(&mut go_on).transpose()? {
            if let Some(gap) = record.gap() {
                on_gap(&gap);
                continue;
            }
            if let Some(pattern) = &pattern {
                check_within(pattern, &record)?;
            }
            loop {
                if !go_on(self.progress()) {
                    return Ok(sent);
                }
                if let Some(delay) = pacer.remaining_delay(record.event().meta().received()) {
                    std::thread::sleep(delay.min(PROGRESS_INTERVAL));
                    continue;
                }
                match send(supplier, pattern.as_ref(), &record) {
                    Ok(()) => break,
                    Err(SendError::TimedOut) => {}
                    Err(SendError::Closed) => return Err(Error::closed()),
                    Err(error) => {
                        let id = record.id();
                        return Err(Error::invalid(format_args!("cannot send record {id}: {error}")));
                    }
                }
            }
            sent += 1;
        }
        Ok(sent)
    }
}

/// Refuses a record that a supplier on `pattern` cannot send on any of its subjects.
fn check_within(pattern: &Pattern, record: &Record) -> Result<(), Error> {
    let meta = record.event().meta();
    if meta.subjects().any(|subject| pattern.matches(subject)) {
        return Ok(());
    }
    Err(Error::invalid(format_args!(
        "cannot send record {}: its subject {} is outside the supplier's pattern {pattern}; \
         query only the subjects of that pattern",
        record.id(),
        meta.subject()
    )))
}

/// Tries for a while to send the event of `record`. `pattern` is the supplier's, if it was opened on one.
fn send(
    supplier: &mut StructuredSupplier,
    pattern: Option<&Pattern>,
    record: &Record,
) -> Result<(), SendError> {
    let event = record.event();
    let mut supplier = supplier.timeout(PROGRESS_INTERVAL);
    let Some(pattern) = pattern else { return supplier.send_raw(event) };
    let subjects = event.meta().subjects().filter(|subject| pattern.matches(subject));
    supplier.to_each(subjects).send_raw(event)
}
