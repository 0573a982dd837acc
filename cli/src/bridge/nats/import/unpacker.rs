//! Turns messages into events of the domain, and accounts for those that are missing, repeated or unreadable.

use std::collections::HashSet;
use std::fmt::Display;
use std::time::{Duration, Instant, SystemTime};

use async_nats::Message;
use fanfare::{Origin, Pattern, RawEvent, StructuredEvent};

use super::decode::{self, Decoded, StoredAt};
use super::gaps::GapDetector;
use super::suppliers::{Interrupted, Suppliers};
use crate::bridge::nats::batch::Records;
use crate::bridge::nats::context::{Context, too_many_hops};
use crate::bridge::nats::headers::{Format, Headers, Place};
use crate::bridge::nats::heartbeat::Exporters;
use crate::bridge::nats::parts::{Reassembler, Reassembly};
use crate::exit::Failure;

/// The most other runs with this site's name that are looked for in the domain.
const MAX_CHECKED_RUNS: usize = 1024;

/// What the source of a message knows about it.
pub struct Arrival<'a> {
    /// How long the message has spent in the stream, or in the bridge's queue.
    pub waited: Duration,
    /// How long the bridge had been subscribed to core NATS when the message came. It is zero for a stream.
    pub subscribed_for: Duration,
    pub stored_at: StoredAt<'a>,
    /// How many messages have left the stream unread during this run.
    pub removed_messages: u64,
    /// Whether the message was published during this run, and is not part of a stream's backlog.
    pub is_new: bool,
}

/// Tells one split event from all others.
#[derive(PartialEq)]
struct SplitEventKey {
    subject: String,
    /// The place that each of its parts has, with the age set to zero.
    place: Place,
}

/// The part of an import that is the same for core NATS and for a stream.
pub struct Unpacker<'a> {
    bridge: &'a Context<'a>,
    suppliers: Suppliers<'a>,
    exporters: Exporters,
    gaps: GapDetector,
    reassembler: Reassembler<SplitEventKey>,
    /// The other runs with this site's name that have been looked for in the domain.
    checked_runs: HashSet<u64>,
}

impl<'a> Unpacker<'a> {
    pub fn new(bridge: &'a Context<'a>, exporters: Exporters) -> Self {
        Self {
            bridge,
            exporters,
            suppliers: Suppliers::new(bridge),
            gaps: GapDetector::default(),
            reassembler: Reassembler::new(),
            checked_runs: HashSet::new(),
        }
    }

    /// Whether only some parts of an event have come.
    pub fn has_partial_event(&self) -> bool {
        !self.reassembler.is_empty()
    }

    /// Waits briefly until every consumer's node holds all that was sent, and returns whether they do.
    pub fn wait_until_held(&mut self) -> bool {
        self.suppliers.wait_until_held()
    }

    /// Whether `message` has events for the domain, in which no consumer takes any imported subject.
    pub fn lacks_consumers_for(&mut self, message: &Message) -> Result<bool, Interrupted> {
        if self.suppliers.has_consumers()? {
            return Ok(false);
        }
        let Context { subjects, args, site_id, .. } = self.bridge;
        let is_imported = |subject: String| args.import.iter().any(|pattern| pattern.matches(&subject));
        let place = Headers::decode(message.headers.as_ref()).ok().and_then(|headers| headers.place);
        let is_echo = place.is_some_and(|place| place.site_id == *site_id);
        Ok(!is_echo && subjects.to_fanfare(&message.subject).is_some_and(is_imported))
    }

    /// Tells the user and the consumers of each exporter that has been found dead.
    pub fn report_dead_exporters(&mut self) -> Result<(), Interrupted> {
        let Context { args, reporter, site_id, nats_id, .. } = self.bridge;
        for exporter in self.exporters.take_dead().into_iter().filter(|exporter| exporter.site != *site_id) {
            let unknown = Origin::new(exporter.run.into(), 1, SystemTime::now());
            let unknown =
                [exporter.site, *nats_id].into_iter().try_fold(unknown, Origin::leaving).unwrap_or(unknown);
            let is_imported =
                |pattern: &Pattern| args.import.iter().any(|own| own.overlaps(pattern.as_str()));
            for pattern in exporter.patterns.iter().flat_map(|text| Pattern::parse(text)).filter(is_imported)
            {
                reporter.warn_of_possible_loss(format_args!(
                    "the exporter of {pattern} has vanished, so events may be missing"
                ));
                self.suppliers.report_loss(pattern.as_str(), unknown, 0)?;
            }
        }
        Ok(())
    }

    /// Closes the suppliers, and fails if a consumer may lack events.
    pub fn close(&mut self) -> Result<(), Failure> {
        self.suppliers.close()
    }

    /// Sends the events of `message` into the domain, if its subject is imported. This blocks while the
    /// domain's consumers are full.
    pub fn handle(&mut self, message: &Message, arrival: &Arrival<'_>) -> Result<(), Interrupted> {
        if let Some(subject) = self.bridge.subjects.to_fanfare(&message.subject)
            && self.bridge.args.import.iter().any(|pattern| pattern.matches(&subject))
        {
            self.handle_imported(&subject, message, arrival)?;
        } else if let Some(lost) = self.bridge.subjects.lost_pattern(&message.subject)
            && self.bridge.args.import.iter().any(|pattern| pattern.overlaps(lost.as_str()))
        {
            self.handle_pattern_marker(lost.as_str(), message, arrival)?;
        }
        for given_up in self.reassembler.finish_message() {
            self.report_given_up(&given_up)?;
        }
        Ok(())
    }

    fn handle_imported(
        &mut self,
        subject: &str,
        message: &Message,
        arrival: &Arrival<'_>,
    ) -> Result<(), Interrupted> {
        // Not even a loss can be reported on a subject that the domain cannot have.
        if let Err(error) = RawEvent::new(subject, &StructuredEvent::default()) {
            self.reject(subject, error);
            return Ok(());
        }
        match Headers::decode(message.headers.as_ref()) {
            Ok(headers) => match headers.place {
                Some(place) => self.handle_numbered(subject, &headers, place, &message.payload, arrival)?,
                // Other programs do not number their messages, so no gap can be seen.
                None => {
                    self.send_payload(subject, &headers, &message.payload, arrival)?;
                }
            },
            Err(error) => self.reject(subject, error),
        }
        Ok(())
    }

    /// Handles a marker in a series that counts only lost events: those of suppliers on `pattern`, or those of a subject
    /// that is exported as JSON.
    fn handle_pattern_marker(
        &mut self,
        pattern: &str,
        message: &Message,
        arrival: &Arrival<'_>,
    ) -> Result<(), Interrupted> {
        match Headers::decode(message.headers.as_ref()) {
            Ok(headers @ Headers { format: Format::Whole, place: Some(place), part: None, .. })
                if message.payload.is_empty() =>
            {
                self.handle_numbered(pattern, &headers, place, &[], arrival)?;
            }
            Ok(_) => self.reject(pattern, "it is on a subject for reports of loss, and is no such report"),
            Err(error) => self.reject(pattern, error),
        }
        Ok(())
    }

    /// Handles a message from a bridge. Every event up to the end of `place` is passed on or reported as
    /// lost.
    fn handle_numbered(
        &mut self,
        subject: &str,
        headers: &Headers,
        place: Place,
        payload: &[u8],
        arrival: &Arrival<'_>,
    ) -> Result<(), Interrupted> {
        let reporter = &self.bridge.reporter;
        // A split event that is left out counts once, with its first part.
        let is_first_part = headers.part.is_none_or(|part| part.offset == 0);
        let events = if is_first_part { place.events } else { 0 };
        if place.site_id == self.bridge.site_id {
            reporter.count(|counters| counters.echoes = counters.echoes.saturating_add(events));
            self.check_site_name(place.run_id, arrival);
            return Ok(());
        }

        // A series that began while the bridge was subscribed should have been heard from its start.
        let max_missed = if place.age < arrival.subscribed_for { u64::MAX } else { arrival.removed_messages };
        if max_missed > 0 && self.gaps.cannot_vouch_for(&place) {
            reporter.warn_of_possible_loss(format_args!(
                "events of {subject} may be missing: there are too many subjects to follow the numbers of each"
            ));
        }
        let Some(missing) = self.gaps.begin_message(&place, max_missed) else {
            reporter.count(|counters| counters.repeats = counters.repeats.saturating_add(events));
            return Ok(());
        };
        if missing > 0 {
            // A half-joined event of this series lies in the gap.
            self.reassembler.forget(|key| key.place.series_id() == place.series_id());
            self.report_gap(subject, &Place { first: place.first - missing, events: missing, ..place })?;
        }

        let accounted_for = match (headers.part, headers.format, &headers.origin) {
            (Some(part), ..) => {
                let key = SplitEventKey {
                    subject: subject.to_owned(),
                    place: Place { age: Duration::ZERO, ..place },
                };
                match self.reassembler.add(key, part, payload) {
                    Reassembly::Whole(whole) => self.send_payload(subject, headers, &whole, arrival)?,
                    Reassembly::Incomplete => return Ok(()),
                    Reassembly::Broken => 0,
                }
            }
            (None, Format::Whole, Some(first_lost)) => {
                self.report_remote_loss(subject, decode::origin(first_lost, headers.copy_mark), place.events)?
            }
            (None, ..) => self.send_payload(subject, headers, payload, arrival)?,
        };
        self.gaps.end_message(&place);

        // Whatever the headers promised and the payload did not yield is lost.
        let accounted_for = accounted_for.min(place.events);
        let rest =
            Place { first: place.first + accounted_for, events: place.events - accounted_for, ..place };
        self.report_gap(subject, &rest)
    }

    /// Reports a split event whose other parts never came, unless its series has moved past it.
    fn report_given_up(
        &mut self,
        SplitEventKey { subject, place }: &SplitEventKey,
    ) -> Result<(), Interrupted> {
        if self.gaps.begin_message(place, 0).is_none() {
            return Ok(());
        }
        self.gaps.end_message(place);
        self.report_gap(subject, place)
    }

    /// Reports the events at `gap` as lost in NATS. Their suppliers are not known, so their series stands in.
    fn report_gap(&mut self, subject: &str, gap: &Place) -> Result<(), Interrupted> {
        if gap.events == 0 {
            return Ok(());
        }
        let source = gap.run_id.wrapping_add(gap.series);
        let first = Origin::new(source.into(), gap.first, SystemTime::now());
        let first = first.leaving(gap.site_id).unwrap_or(first);
        self.report_loss(subject, first, gap.events, "on their way through NATS")
    }

    /// Reports a loss that the exporter has told of, and returns how many events that accounts for.
    fn report_remote_loss(
        &mut self,
        subject: &str,
        first_lost: Result<Origin, String>,
        events: u64,
    ) -> Result<u64, Interrupted> {
        match first_lost {
            // The events came from this site, which therefore does not miss them.
            Ok(first) if first.has_crossed(self.bridge.site_id) => {}
            Ok(first) => self.report_loss(subject, first, events, "before they reached NATS")?,
            Err(cause) => {
                self.reject(subject, cause);
                return Ok(0);
            }
        }
        Ok(events)
    }

    /// Tells the user and the subject's consumers of a loss. No `events` means that a supplier vanished.
    fn report_loss(
        &mut self,
        subject: &str,
        first: Origin,
        events: u64,
        where_lost: &str,
    ) -> Result<(), Interrupted> {
        let Context { reporter, nats_id, .. } = self.bridge;
        reporter.count_lost(events);
        if events == 0 {
            let supplier = first.source();
            reporter.warn_of_possible_loss(format_args!(
                "supplier {supplier} of {subject} vanished at another site"
            ));
        } else {
            reporter.warn(format_args!("lost {events} events of {subject} {where_lost}"));
        }
        self.suppliers.report_loss(subject, first.leaving(*nats_id).unwrap_or(first), events)
    }

    /// Sends the events of a whole payload, and returns how many of them were not lost.
    fn send_payload(
        &mut self,
        subject: &str,
        headers: &Headers,
        payload: &[u8],
        arrival: &Arrival<'_>,
    ) -> Result<u64, Interrupted> {
        let waited = headers.waited.saturating_add(arrival.waited);
        if headers.format == Format::Whole {
            let events = Records::new(payload).map(|record| decode::record(subject, &record?));
            self.send_events(subject, events, waited)
        } else {
            let event = decode::json(subject, headers, payload, arrival.stored_at);
            self.send_events(subject, std::iter::once(event), waited)
        }
    }

    fn send_events(
        &mut self,
        subject: &str,
        events: impl Iterator<Item = Result<Decoded, String>>,
        waited: Duration,
    ) -> Result<u64, Interrupted> {
        let began_at = Instant::now();
        let mut accounted_for = 0;
        for event in events {
            match event {
                Ok(event) => {
                    // Sending can block, which uses up the lifetimes of the later events too.
                    if self.send_event(event, waited.saturating_add(began_at.elapsed()))? {
                        accounted_for += 1;
                    }
                }
                Err(cause) => self.reject(subject, cause),
            }
        }
        Ok(accounted_for)
    }

    /// Sends one event, unless it is an echo. Returns false if the event is refused, and so lost.
    fn send_event(&mut self, decoded: Decoded, waited: Duration) -> Result<bool, Interrupted> {
        let Decoded { event, mut subjects, mut origin, options, ttl } = decoded;
        let Context { site_id, nats_id, reporter, .. } = self.bridge;
        let exported = subjects.len();
        // An event comes in a message for each of its subjects. The first of each imported pattern stands for
        // the others of that pattern. Those of another pattern may come in another order, or not at all.
        let pattern = self.suppliers.pattern_of(event.meta().subject());
        subjects.retain(|subject| self.suppliers.pattern_of(subject) == pattern);
        if subjects.first().is_some_and(|first| first != event.meta().subject()) {
            return Ok(true);
        }
        if subjects.len() < exported {
            origin = origin.for_some_subjects();
        }
        if origin.has_crossed(*site_id) {
            reporter.count(|counters| counters.echoes += 1);
            return Ok(true);
        }
        let ttl = ttl.map(|ttl| ttl.saturating_sub(waited));
        let cause = match origin.leaving(*nats_id) {
            Some(origin) => match self.suppliers.send(&event, &subjects, origin, options, ttl)? {
                Ok(()) => {
                    reporter.count(|counters| counters.imported += 1);
                    return Ok(true);
                }
                Err(error) => error.to_string(),
            },
            None => too_many_hops(),
        };
        reporter.count(|counters| counters.refused += 1);
        reporter.warn(format_args!("an event of {} is not imported: {cause}", event.meta().subject()));
        Ok(false)
    }

    /// Counts a message or a record that cannot be read, and warns of it.
    fn reject(&self, subject: &str, cause: impl Display) {
        self.bridge.reporter.count(|counters| counters.invalid += 1);
        self.bridge.reporter.warn(format_args!("a message on {subject:.300} is not imported: {cause}"));
    }

    /// Warns if the run `run_id`, which uses this site's name, is not a bridge in this domain. Another site
    /// with the same name would have all its events taken for echoes.
    fn check_site_name(&mut self, run_id: u64, arrival: &Arrival<'_>) {
        let Context { node, args, reporter, .. } = self.bridge;
        // A message in a stream's backlog may be from an earlier run at this site.
        if run_id == self.bridge.run_id || !arrival.is_new || self.checked_runs.len() == MAX_CHECKED_RUNS {
            return;
        }
        let is_unchecked = self.checked_runs.insert(run_id);
        if !is_unchecked {
            return;
        }
        // Only the nodes matter, so the pattern is one that nobody supplies.
        let Ok(directory) = node.directory("_fanfare.bridge") else { return };
        if directory.nodes().iter().all(|node| u64::from(node.id) != run_id) {
            reporter.warn_of_possible_loss(format_args!(
                "a bridge outside this domain also calls its site {}, and its events are taken for echoes; \
                 give each site its own --site",
                args.site
            ));
        }
    }
}
