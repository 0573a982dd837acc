//! Turns messages into events of the domain, and accounts for those that are missing, repeated or unreadable.

use std::collections::HashSet;
use std::fmt::Display;
use std::time::{Duration, Instant, SystemTime};

use async_nats::Message;
use fanfare::raw::Parts;
use fanfare::{EventOptions, Fields, Origin, RawEvent, StructuredEvent};

use super::gaps::Gaps;
use super::suppliers::{Stuck, Suppliers};
use crate::bridge::nats::batch::{Record, Records};
use crate::bridge::nats::label::{Format, Label, Place};
use crate::bridge::nats::parts::{Joined, Joiner};
use crate::bridge::nats::{Bridge, run_of, too_far};
use crate::envelope::{self, Envelope};
use crate::input::Objects;

/// The most other runs under this site's name that are looked into.
const NAMESAKES: usize = 1024;

/// How a message came.
pub struct Arrival<'a> {
    /// How long it has spent in the stream, or in the bridge's queue.
    pub waited: Duration,
    /// Over core NATS, how long the bridge had been subscribed.
    pub listened: Duration,
    /// What tells its stream from all others, and its sequence there.
    pub sequence: Option<(&'a str, u64)>,
    /// How many messages have left the stream unread during this run.
    pub removed: u64,
    /// Whether it was published during this run.
    pub is_new: bool,
}

pub struct Intake<'a> {
    bridge: &'a Bridge<'a>,
    pub suppliers: Suppliers<'a>,
    gaps: Gaps,
    /// By subject and place, without the age.
    joiner: Joiner<(String, Place)>,
    namesakes: HashSet<u64>,
}

impl<'a> Intake<'a> {
    pub fn new(bridge: &'a Bridge<'a>) -> Self {
        let (suppliers, joiner) = (Suppliers::new(bridge), Joiner::new());
        Self { bridge, suppliers, gaps: Gaps::default(), joiner, namesakes: HashSet::new() }
    }

    /// Whether no event is half joined.
    pub fn is_between_events(&self) -> bool {
        self.joiner.is_empty()
    }

    pub fn take(&mut self, message: &Message, arrival: &Arrival<'_>) -> Result<(), Stuck> {
        let is_wanted =
            |subject: &String| self.bridge.args.import.iter().any(|pattern| pattern.matches(subject));
        if let Some(subject) = self.bridge.subjects.inside(&message.subject).filter(is_wanted) {
            // Nothing can be reported on a subject that the domain cannot have.
            let usable = RawEvent::new(&subject, &StructuredEvent::default());
            match (usable, Label::from_headers(message.headers.as_ref())) {
                (Ok(_), Ok(label)) => self.take_wanted(&subject, &label, &message.payload, arrival)?,
                (Err(error), _) => self.reject(&subject, error),
                (_, Err(error)) => self.reject(&subject, error),
            }
        }
        for (subject, place) in self.joiner.trim() {
            self.give_up(&subject, &place)?;
        }
        Ok(())
    }

    fn take_wanted(
        &mut self,
        subject: &str,
        label: &Label,
        payload: &[u8],
        arrival: &Arrival<'_>,
    ) -> Result<(), Stuck> {
        let Some(place) = label.place else { return self.unpack(subject, label, payload, arrival).map(drop) };
        let tally = &self.bridge.tally;
        let events = if label.part.is_none_or(|part| part.offset == 0) { place.events } else { 0 };
        if place.site == self.bridge.site {
            tally.count(|counters| counters.echoes = counters.echoes.saturating_add(events));
            self.check_namesake(place.run, arrival);
            return Ok(());
        }
        let owed = if place.age < arrival.listened { u64::MAX } else { arrival.removed };
        let Some(missing) = self.gaps.reach(&place, owed) else {
            tally.count(|counters| counters.repeats = counters.repeats.saturating_add(events));
            return Ok(());
        };
        if missing > 0 {
            self.joiner.forget(|(_, half)| (half.run, half.series) == (place.run, place.series));
            self.lose(subject, &Place { first: place.first - missing, events: missing, ..place })?;
        }
        let key = |subject: &str| (subject.to_owned(), Place { age: Duration::ZERO, ..place });
        let passed = match label.part.map(|part| self.joiner.add(key(subject), part, payload)) {
            None => match label.origin.as_ref().filter(|_| label.format == Format::Whole) {
                Some(first) => self.pass_loss_on(subject, first, place.events)?,
                None => self.unpack(subject, label, payload, arrival)?,
            },
            Some(Joined::Whole(whole)) => self.unpack(subject, label, &whole, arrival)?,
            Some(Joined::NotYet) => return Ok(()),
            Some(Joined::Broken) => 0,
        };
        self.gaps.pass(&place);
        let passed = passed.min(place.events);
        self.lose(subject, &Place { first: place.first + passed, events: place.events - passed, ..place })
    }

    fn give_up(&mut self, subject: &str, place: &Place) -> Result<(), Stuck> {
        if self.gaps.reach(place, 0).is_none() {
            return Ok(());
        }
        self.gaps.pass(place);
        self.lose(subject, place)
    }

    /// Reports the events at `gap`. Their suppliers are not known, so their series stands in.
    fn lose(&mut self, subject: &str, gap: &Place) -> Result<(), Stuck> {
        if gap.events == 0 {
            return Ok(());
        }
        let first = Origin::new(gap.run.wrapping_add(gap.series).into(), gap.first, SystemTime::now());
        self.report(
            subject,
            first.leaving(gap.site).unwrap_or(first),
            gap.events,
            "on their way through NATS",
        )
    }

    /// Reports what the other bridge has lost, and returns how many events that accounts for.
    fn pass_loss_on(&mut self, subject: &str, first: &[u8], events: u64) -> Result<u64, Stuck> {
        match origin(first) {
            Ok(first) if first.has_crossed(self.bridge.site) => {}
            Ok(first) => self.report(subject, first, events, "before they reached NATS")?,
            Err(cause) => {
                self.reject(subject, cause);
                return Ok(0);
            }
        }
        Ok(events)
    }

    fn report(&mut self, subject: &str, first: Origin, events: u64, place: &str) -> Result<(), Stuck> {
        let Bridge { tally, nats, .. } = self.bridge;
        tally.lose(events);
        if events == 0 {
            let cause = format!("supplier {} of {subject} vanished at another site", first.source());
            tally.warn(&cause);
            tally.doubt(cause);
        } else {
            tally.warn(format_args!("lost {events} events of {subject} {place}"));
        }
        self.suppliers.report_loss(subject, first.leaving(*nats).unwrap_or(first), events)
    }

    /// Sends the events of a whole payload, and returns how many were not lost.
    fn unpack(
        &mut self,
        subject: &str,
        label: &Label,
        payload: &[u8],
        arrival: &Arrival<'_>,
    ) -> Result<u64, Stuck> {
        let (waited, mut passed) = (label.waited.saturating_add(arrival.waited), 0);
        let (mut whole, mut json) = (None, None);
        match label.format {
            Format::Whole => whole = Some(Records::new(payload).map(|record| from_record(subject, &record?))),
            _ => json = Some(from_json(subject, label, payload, arrival)),
        }
        let began = Instant::now();
        for incoming in whole.into_iter().flatten().chain(json) {
            match incoming {
                Ok(incoming) => {
                    passed += u64::from(self.send(incoming, waited.saturating_add(began.elapsed()))?)
                }
                Err(cause) => self.reject(subject, cause),
            }
        }
        Ok(passed)
    }

    fn send(
        &mut self,
        Incoming { event, origin, options, ttl }: Incoming,
        waited: Duration,
    ) -> Result<bool, Stuck> {
        let Bridge { site, nats, tally, .. } = self.bridge;
        if origin.has_crossed(*site) {
            tally.count(|counters| counters.echoes += 1);
            return Ok(true);
        }
        let ttl = ttl.map(|ttl| ttl.saturating_sub(waited));
        let sent = match origin.leaving(*nats) {
            Some(origin) => self
                .suppliers
                .send(&event, options.with_origin(origin), ttl)?
                .map_err(|error| error.to_string()),
            None => Err(too_far()),
        };
        tally.count(|counters| {
            *if sent.is_ok() { &mut counters.imported } else { &mut counters.refused } += 1
        });
        if let Err(error) = &sent {
            tally.warn(format_args!("an event of {} is not imported: {error}", event.meta().subject()));
        }
        Ok(sent.is_ok())
    }

    fn reject(&self, subject: &str, cause: impl Display) {
        self.bridge.tally.count(|counters| counters.invalid += 1);
        self.bridge.tally.warn(format_args!("a message on {subject:.300} is not imported: {cause}"));
    }

    /// Another site with this one's name would have all its events taken for echoes.
    fn check_namesake(&mut self, run: u64, arrival: &Arrival<'_>) {
        let Bridge { node, args, tally, .. } = self.bridge;
        if run == self.bridge.run
            || !arrival.is_new
            || self.namesakes.len() == NAMESAKES
            || !self.namesakes.insert(run)
        {
            return;
        }
        // Only the nodes matter, so the pattern is one that nobody supplies.
        let nodes = node.directory("_fanfare.bridge").map(|directory| directory.nodes());
        if nodes.is_ok_and(|nodes| nodes.iter().all(|node| run_of(node.id) != run)) {
            let cause = format!(
                "a bridge outside this domain also calls its site {}, and its events are taken for echoes; \
                 give each site its own --site",
                args.site
            );
            tally.warn(&cause);
            tally.doubt(cause);
        }
    }
}

/// A valid event, and how to send it.
struct Incoming {
    event: RawEvent,
    origin: Origin,
    options: EventOptions,
    ttl: Option<Duration>,
}

fn origin(bytes: &[u8]) -> Result<Origin, String> {
    Origin::from_bytes(bytes).map_err(|error| error.to_string())
}

fn from_record(subject: &str, record: &Record<'_>) -> Result<Incoming, String> {
    let mut parts = Parts::new(subject, &record.layout, record.payload);
    (parts.priority, parts.is_removal) = (record.priority, record.is_removal);
    // Equal ids stay equal, in JSON too.
    let options =
        record.id.map_or(EventOptions::new(), |id| EventOptions::new().with_id(format!("{id:032x}")));
    let event = parts.to_event().map_err(|error| error.to_string())?;
    Ok(Incoming { event, origin: origin(record.origin)?, options, ttl: record.ttl })
}

fn from_json(
    subject: &str,
    label: &Label,
    payload: &[u8],
    arrival: &Arrival<'_>,
) -> Result<Incoming, String> {
    let is_envelope = label.format == Format::Envelope;
    let object = object(payload, is_envelope)?;
    let mut envelope = match is_envelope {
        true => envelope::parse(object).map_err(|error| error.to_string())?,
        false => Envelope::of(object),
    };
    let event = RawEvent::new(subject, &envelope.event).map_err(|error| error.to_string())?;
    // Another program's message is known by its place in the stream, in case it comes again.
    let (stream, sequence) = arrival.sequence.unwrap_or_default();
    let own = || Ok(Origin::new(fanfare::relay::network_id(stream).into(), sequence, SystemTime::now()));
    let origin = label.origin.as_deref().map_or_else(own, origin)?;
    let ttl = envelope.ttl.take();
    Ok(Incoming { event, origin, options: envelope.options(), ttl })
}

fn object(payload: &[u8], is_envelope: bool) -> Result<Fields, String> {
    let mut objects = Objects::new(payload).envelopes(is_envelope);
    match (objects.next(), objects.next()) {
        (Some(Ok(object)), None) => Ok(object.fields),
        (Some(Err(error)), _) | (_, Some(Err(error))) => Err(error.to_string()),
        _ => Err("it must hold exactly one JSON object".to_owned()),
    }
}
