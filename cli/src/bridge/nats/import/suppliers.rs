//! The domain's side of an import: one supplier for each imported pattern, which keeps one order across its
//! subjects. A subject with an encryption key or an admission limit of its own gets a supplier of its own.

use std::collections::{BTreeSet, HashMap};
use std::time::{Duration, Instant, SystemTime};

use fanfare::supplier::SubjectErrorKind;
use fanfare::{
    CloseError, EventOptions, Origin, Pattern, RawEvent, SendError, StructuredSupplier, has_wildcard,
};

use crate::bridge::nats::context::{CLOSE_TIMEOUT, Context};
use crate::exit::Failure;
use crate::signals::STOP_CHECK_INTERVAL;

/// The most suppliers that are open. At the limit the one that has been idle longest closes.
const MAX_SUPPLIERS: usize = 16_384;

/// The longest that the import pauses for consumers' nodes to acknowledge events, and how often it looks.
const HELD_TIMEOUT: Duration = Duration::from_millis(250);
const HELD_POLL_INTERVAL: Duration = Duration::from_micros(500);

/// Why the import cannot go on.
pub enum Interrupted {
    /// The bridge is stopping, and consumers have taken nothing for [`CLOSE_TIMEOUT`].
    Stopped,
    Failed(Failure),
}

/// The suppliers of an import, by their patterns or subjects. Each is opened at its first event.
///
/// An event is *held* once the node of every consumer has acknowledged it. From then on it survives a crash
/// of the bridge, so its message can be acknowledged to JetStream.
pub struct Suppliers<'a> {
    bridge: &'a Context<'a>,
    open: HashMap<String, OpenSupplier>,
    /// The subjects whose suppliers have `is_held` false, so that a wait need not look at all the others.
    unheld_subjects: Vec<String>,
    /// How often any supplier has been used. It is the clock that shows which has been idle longest.
    uses: u64,
    /// The error of the first close that left a consumer without events.
    close_error: Option<CloseError>,
}

struct OpenSupplier {
    supplier: StructuredSupplier,
    /// What [`Suppliers::uses`] was at this supplier's latest use.
    last_use: u64,
    /// Whether all that this supplier has sent is known to be held.
    is_held: bool,
}

fn needs_own_supplier(sent: &Result<(), SendError>) -> bool {
    let Err(SendError::Subject(error)) = sent else { return false };
    matches!(error.kind(), SubjectErrorKind::OtherKey | SubjectErrorKind::OtherLimit)
}

impl<'a> Suppliers<'a> {
    pub fn new(bridge: &'a Context<'a>) -> Self {
        Self { bridge, open: HashMap::new(), unheld_subjects: Vec::new(), uses: 0, close_error: None }
    }

    /// Sends `event`, which has `ttl` left to live, on its own subject or else on all of `subjects`, which
    /// must have one [pattern](Self::pattern_of). The inner error is an event that the domain cannot carry.
    pub fn send(
        &mut self,
        event: &RawEvent,
        subjects: &[String],
        origin: Origin,
        mut options: EventOptions,
        ttl: Option<Duration>,
    ) -> Result<Result<(), SendError>, Interrupted> {
        // An event that has expired is sent all the same, so that its consumers count it.
        if let Some(stop_time) = ttl.and_then(|ttl| SystemTime::now().checked_add(ttl)) {
            options = options.with_stop_time(stop_time);
        }
        if subjects.len() <= 1 {
            return self.send_on_one(event, event.meta().subject(), options.with_origin(origin));
        }

        let whole = options.with_origin(origin);
        let sent = self.send_through(self.pattern_of(&subjects[0]), |supplier| {
            supplier.timeout(STOP_CHECK_INTERVAL).with(whole).to_each(subjects).send_raw(event)
        })?;
        if !needs_own_supplier(&sent) {
            return Ok(sent);
        }
        // No one supplier has all the subjects. Consumers know the copies for one event by their origin.
        let options = options.with_origin(origin.for_some_subjects());
        for subject in subjects {
            if let Err(error) = self.send_on_one(event, subject, options)? {
                return Ok(Err(error));
            }
        }
        Ok(Ok(()))
    }

    fn send_on_one(
        &mut self,
        event: &RawEvent,
        subject: &str,
        options: EventOptions,
    ) -> Result<Result<(), SendError>, Interrupted> {
        self.send_for_subject(subject, |supplier| {
            supplier.timeout(STOP_CHECK_INTERVAL).with(options).to(subject).send_raw(event)
        })
    }

    /// Tells consumers that `events` events are missing, from `first` on. `subject` may be a pattern.
    ///
    /// If the domain refuses the report, the bridge's own warning and counter still show the loss.
    pub fn report_loss(&mut self, subject: &str, first: Origin, events: u64) -> Result<(), Interrupted> {
        if !has_wildcard(subject) {
            let _ = self.send_for_subject(subject, |supplier| {
                supplier.timeout(STOP_CHECK_INTERVAL).to(subject).report_loss(first, events)
            })?;
            return Ok(());
        }
        let lost = Pattern::parse(subject).ok();
        let imported = self.bridge.args.import.iter().map(Pattern::as_str);
        let with_own_supplier = self.open.keys().map(String::as_str);
        let affected: BTreeSet<String> = (imported.chain(with_own_supplier))
            .filter(|stream| lost.as_ref().is_some_and(|lost| lost.overlaps(stream)))
            .map(String::from)
            .collect();
        for stream in affected {
            let _ = self.send_when_room(&stream, |supplier| {
                supplier.timeout(STOP_CHECK_INTERVAL).report_loss(first, events)
            })?;
        }
        Ok(())
    }

    /// The first imported pattern that matches `subject`, or else that subject.
    pub fn pattern_of<'s>(&self, subject: &'s str) -> &'s str
    where
        'a: 's,
    {
        let imported = self.bridge.args.import.iter().find(|pattern| pattern.matches(subject));
        imported.map_or(subject, |pattern| pattern.as_str())
    }

    /// Has `send` use the supplier of `subject`: its pattern's, unless the subject has another key or limit.
    fn send_for_subject(
        &mut self,
        subject: &str,
        send: impl Fn(&mut StructuredSupplier) -> Result<(), SendError>,
    ) -> Result<Result<(), SendError>, Interrupted> {
        let sent = self.send_through(self.pattern_of(subject), &send)?;
        if needs_own_supplier(&sent) { self.send_through(subject, send) } else { Ok(sent) }
    }

    /// Has `send` use the supplier on `stream`, which is a pattern or a subject.
    fn send_through(
        &mut self,
        stream: &str,
        send: impl Fn(&mut StructuredSupplier) -> Result<(), SendError>,
    ) -> Result<Result<(), SendError>, Interrupted> {
        match self.send_when_room(stream, &send)? {
            // The supplier may have as many schemas as it can hold, and a new supplier starts with none.
            Err(SendError::TooLarge { .. }) => {
                self.close_one(stream);
                self.send_when_room(stream, send)
            }
            sent => Ok(sent),
        }
    }

    /// Repeats `send`, which must time out after [`STOP_CHECK_INTERVAL`], until the consumers have room. That
    /// may take any time while the bridge runs, and [`CLOSE_TIMEOUT`] once it is stopping.
    fn send_when_room(
        &mut self,
        subject: &str,
        send: impl Fn(&mut StructuredSupplier) -> Result<(), SendError>,
    ) -> Result<Result<(), SendError>, Interrupted> {
        let bridge = self.bridge;
        let supplier = self.supplier_to_send(subject)?;
        let mut waited_since_stop = Duration::ZERO;
        while waited_since_stop < CLOSE_TIMEOUT {
            match send(supplier) {
                Err(SendError::TimedOut) if bridge.is_stopping() => waited_since_stop += STOP_CHECK_INTERVAL,
                Err(SendError::TimedOut) => {}
                Err(error @ SendError::Closed) => return Err(Interrupted::Failed(Failure::failed(error))),
                sent => return Ok(sent),
            }
        }
        Err(Interrupted::Stopped)
    }

    /// The supplier of `subject`, opened if need be. It counts as used, and as having events that are not
    /// held.
    fn supplier_to_send(&mut self, subject: &str) -> Result<&mut StructuredSupplier, Interrupted> {
        if !self.open.contains_key(subject) {
            self.open_one(subject).map_err(Interrupted::Failed)?;
        }
        let open = self.open.get_mut(subject).expect("the subject's supplier was just opened");
        self.uses += 1;
        open.last_use = self.uses;
        if open.is_held {
            open.is_held = false;
            self.unheld_subjects.push(subject.to_owned());
        }
        Ok(&mut open.supplier)
    }

    fn open_one(&mut self, subject: &str) -> Result<(), Failure> {
        if self.open.len() == MAX_SUPPLIERS
            && let Some((idlest, _)) = self.open.iter().min_by_key(|(_, open)| open.last_use)
        {
            self.close_one(&idlest.clone());
        }
        debug_assert!(self.open.len() < MAX_SUPPLIERS);
        let mut builder = self.bridge.node.supplier(subject);
        if self.bridge.stream.is_some() {
            // Events can wait in the stream for a consumer that pauses.
            builder = builder.stall_timeout(Duration::MAX);
        }
        let supplier = builder.open()?;
        self.open.insert(subject.to_owned(), OpenSupplier { supplier, last_use: 0, is_held: true });
        Ok(())
    }

    fn close_one(&mut self, subject: &str) {
        self.unheld_subjects.retain(|unheld| unheld != subject);
        if let Some(open) = self.open.remove(subject)
            && let Err(error) = open.supplier.close()
        {
            self.close_error.get_or_insert(error);
        }
    }

    /// Whether any consumer in the domain takes some imported subject.
    pub fn has_consumers(&mut self) -> Result<bool, Interrupted> {
        for pattern in self.bridge.args.import.iter().map(Pattern::as_str) {
            if !self.open.contains_key(pattern) {
                self.open_one(pattern).map_err(Interrupted::Failed)?;
            }
            if self.open[pattern].supplier.has_consumers() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Waits briefly until all that was sent is held, and returns whether it is.
    pub fn wait_until_held(&mut self) -> bool {
        let deadline = Instant::now() + HELD_TIMEOUT;
        loop {
            self.unheld_subjects.retain(|subject| {
                let Some(open) = self.open.get_mut(subject) else { return false };
                // A supplier retains an event for repair until every node has acknowledged it.
                open.is_held = open.supplier.flush().is_ok() && open.supplier.stats().retained_bytes == 0;
                !open.is_held
            });
            if self.unheld_subjects.is_empty() {
                return true;
            }
            if Instant::now() >= deadline {
                return false;
            }
            std::thread::sleep(HELD_POLL_INTERVAL);
        }
    }

    /// Closes every supplier, and fails if a consumer may lack events.
    pub fn close(&mut self) -> Result<(), Failure> {
        // Each close can take its whole timeout. So after one has failed the other suppliers are only
        // dropped, which lets them close side by side.
        for (_, open) in self.open.drain() {
            if self.close_error.is_none() {
                self.close_error = open.supplier.close().err();
            }
        }
        match self.close_error.take() {
            Some(error) => Err(Failure::incomplete(error)),
            None => Ok(()),
        }
    }
}
