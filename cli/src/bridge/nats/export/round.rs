//! Packs the events that were queued together into messages, in order for each subject.
//!
//! The events of suppliers on patterns also keep their order across subjects, so they share a message only
//! with their neighbours.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use bytes::Bytes;
use fanfare::{Fields, Origin, RawEvent, has_wildcard};

use crate::bridge::nats::batch::{Batch, Record};
use crate::bridge::nats::context::Context;
use crate::bridge::nats::headers::{Format, Headers, Place};
use crate::bridge::nats::parts::{self, Payload};
use crate::bridge::nats::subjects::Subjects;
use crate::envelope;

/// A round takes no more events once it has this many bytes, or this many lanes.
const MAX_ROUND_BYTES: usize = 4 << 20;
const MAX_ROUND_LANES: usize = 256;

/// The most bytes in a batch, whatever the server allows. Larger messages hold up its other clients.
const MAX_BATCH_BYTES: usize = 1 << 20;

/// About what an event adds to a round beside its payload.
const EVENT_OVERHEAD_BYTES: usize = 64;

/// An event, as it is exported on one of its subjects.
pub struct Outgoing<'a> {
    pub event: &'a RawEvent,
    pub subject: &'a str,
    /// All exported subjects of an event that has several, joined by spaces. Otherwise it is empty.
    pub all_subjects: &'a str,
    pub origin: Origin,
}

/// One message for NATS.
#[derive(Debug)]
pub struct Message {
    pub headers: Headers,
    pub payload: Bytes,
}

impl Message {
    /// How many events have crossed once this message has. A marker has none, and a split event counts with
    /// its last part.
    pub fn events(&self) -> u64 {
        let is_last_part =
            self.headers.part.is_none_or(|part| part.offset + self.payload.len() as u64 == part.total);
        match self.headers.place {
            Some(place) if is_last_part && !self.payload.is_empty() => place.events,
            _ => 0,
        }
    }

    /// Whether this is a later part of the event in the message before it.
    pub fn continues_event(&self) -> bool {
        self.headers.part.is_some_and(|part| part.offset > 0)
    }
}

/// Messages of one subject that are published one after another.
#[derive(Debug, Default)]
pub struct Lane {
    /// The subject, or for the markers of a pattern's losses that pattern.
    pub subject: String,
    /// Whether the lane has events of a supplier on a pattern. Such lanes are published in their order.
    pub is_ordered: bool,
    pub finished: Vec<Message>,
    /// The batch that is being filled. It follows the finished messages.
    open_batch: Option<OpenBatch>,
}

#[derive(Debug)]
struct OpenBatch {
    /// The place of the batch's first event.
    first: Place,
    batch: Batch,
}

impl Lane {
    fn add_record(&mut self, record: &Record<'_>, place: Place, max_bytes: usize) {
        if let Some(open) = &mut self.open_batch
            && open.batch.add(record, max_bytes)
        {
            return;
        }
        self.close_batch(max_bytes);
        let mut batch = Batch::default();
        let is_added = batch.add(record, max_bytes);
        debug_assert!(is_added, "an empty batch takes any record");
        self.open_batch = Some(OpenBatch { first: place, batch });
    }

    /// Turns the open batch into one message, or into several parts if it is a single large event.
    fn close_batch(&mut self, max_bytes: usize) {
        let Some(OpenBatch { first, batch }) = self.open_batch.take() else { return };
        let place = Some(Place { events: batch.events(), ..first });
        for Payload { part, bytes } in parts::split(batch.into_bytes().into(), max_bytes) {
            let headers = Headers { format: Format::Whole, place, part, ..Headers::default() };
            self.finished.push(Message { headers, payload: bytes });
        }
    }
}

/// The messages that are published together, before the export takes further events.
pub struct Round<'a> {
    bridge: &'a Context<'a>,
    max_payload_bytes: usize,
    lanes: Vec<Lane>,
    /// The index of each subject's latest lane.
    latest_lanes: HashMap<String, usize>,
    /// The index of the last lane that is ordered, or 0.
    last_ordered_lane: usize,
    /// About how much memory the messages take.
    bytes: usize,
}

impl<'a> Round<'a> {
    /// `max_payload_bytes` is what NATS has room for in one message.
    pub fn new(bridge: &'a Context<'a>, max_payload_bytes: usize) -> Self {
        // An envelope cannot be split, so it may use all the room.
        let max_payload_bytes =
            if bridge.args.json { max_payload_bytes } else { max_payload_bytes.min(MAX_BATCH_BYTES) };
        Self {
            bridge,
            max_payload_bytes,
            lanes: Vec::new(),
            latest_lanes: HashMap::new(),
            last_ordered_lane: 0,
            bytes: 0,
        }
    }

    pub fn is_full(&self) -> bool {
        self.bytes >= MAX_ROUND_BYTES || self.lanes.len() >= MAX_ROUND_LANES
    }

    /// The lane for the next message of `subject`. One that `is_ordered` lies before no other ordered lane.
    fn lane_for(&mut self, subject: &str, is_ordered: bool) -> &mut Lane {
        let index = match self.latest_lanes.get(subject) {
            Some(&latest) if !is_ordered || latest >= self.last_ordered_lane => latest,
            _ => {
                self.latest_lanes.insert(subject.to_owned(), self.lanes.len());
                self.lanes.push(Lane { subject: subject.to_owned(), ..Lane::default() });
                self.lanes.len() - 1
            }
        };
        if is_ordered {
            self.lanes[index].is_ordered = true;
            self.last_ordered_lane = index;
        }
        &mut self.lanes[index]
    }

    fn lane_of_event(&mut self, outgoing: &Outgoing<'_>) -> &mut Lane {
        self.lane_for(outgoing.subject, has_wildcard(outgoing.event.meta().supplier_subject()))
    }

    pub fn add_event(&mut self, outgoing: &Outgoing<'_>, place: Place) {
        let event = outgoing.event;
        let meta = event.meta();
        let origin = outgoing.origin.to_bytes();
        let ttl = meta.expires().map(|expiry| expiry.saturating_duration_since(Instant::now()));
        if self.bridge.args.json {
            self.add_envelope(outgoing, origin, ttl, place);
            return;
        }
        let record = Record {
            layout: event.parts().layout.clone(),
            payload: event.payload(),
            origin: &origin,
            priority: meta.priority(),
            is_removal: meta.is_removal(),
            ttl,
            id: meta.id(),
            copy_mark: outgoing.origin.copy_mark(),
            subjects: outgoing.all_subjects,
            headers: meta.headers(),
        };
        let max_bytes = self.max_payload_bytes;
        self.lane_of_event(outgoing).add_record(&record, place, max_bytes);
        self.bytes += record.payload.len()
            + record.subjects.len()
            + record.headers.as_bytes().len()
            + EVENT_OVERHEAD_BYTES;
    }

    fn add_envelope(
        &mut self,
        outgoing: &Outgoing<'_>,
        origin: Vec<u8>,
        ttl: Option<Duration>,
        place: Place,
    ) {
        match to_envelope(outgoing, ttl, self.max_payload_bytes) {
            Ok(json) => {
                let headers = Headers {
                    format: Format::Envelope,
                    place: Some(place),
                    origin: Some(origin),
                    copy_mark: outgoing.origin.copy_mark(),
                    ..Headers::default()
                };
                self.bytes += json.len() + EVENT_OVERHEAD_BYTES;
                self.lane_of_event(outgoing).finished.push(Message { headers, payload: json.into() });
            }
            Err(cause) => self.refuse_event(outgoing.subject, place, cause),
        }
    }

    /// Leaves out the event at `place`, which importers then count as lost.
    pub fn refuse_event(&mut self, subject: &str, place: Place, cause: String) {
        self.bridge.reporter.count(|counters| counters.refused += 1);
        self.bridge.reporter.warn(format_args!("an event of {subject} is not exported: {cause}"));
        self.add_marker(subject, place.after(), None);
    }

    /// Adds a message with no payload, which says what number comes next. With `first_lost` it says that the
    /// events at `place` were lost, from that origin on.
    pub fn add_marker(&mut self, subject: &str, place: Place, first_lost: Option<&Origin>) {
        self.bytes += EVENT_OVERHEAD_BYTES;
        // Programs that read JSON expect an event in every message of a subject. A report of loss travels apart from those.
        if self.bridge.args.json && !Subjects::is_of_losses(subject) {
            return;
        }
        let origin = first_lost.map(Origin::to_bytes);
        let copy_mark = first_lost.map_or(0, Origin::copy_mark);
        let headers =
            Headers { format: Format::Whole, place: Some(place), origin, copy_mark, ..Headers::default() };
        let max_bytes = self.max_payload_bytes;
        let lane = self.lane_for(subject, has_wildcard(subject));
        lane.close_batch(max_bytes);
        lane.finished.push(Message { headers, payload: Bytes::new() });
    }

    /// The lanes, in *waves*. A wave's lanes may be under way together, once the wave before it is stored.
    ///
    /// A wave has no subject twice. Nor does an ordered lane follow one of several messages, whose later
    /// messages it would overtake.
    pub fn into_waves(mut self) -> Vec<Vec<Lane>> {
        let mut waves = Vec::new();
        let mut wave = Vec::new();
        let mut subjects = HashSet::new();
        let mut has_long_ordered_lane = false;
        for mut lane in self.lanes.drain(..) {
            lane.close_batch(self.max_payload_bytes);
            if subjects.contains(&lane.subject) || (lane.is_ordered && has_long_ordered_lane) {
                waves.push(std::mem::take(&mut wave));
                subjects.clear();
                has_long_ordered_lane = false;
            }
            has_long_ordered_lane |= lane.is_ordered && lane.finished.len() > 1;
            subjects.insert(lane.subject.clone());
            wave.push(lane);
        }
        waves.push(wave);
        waves
    }
}

/// The JSON that `fanfare sub` prints for an event, with its `ttl` and its id. The error is for a warning.
fn to_envelope(outgoing: &Outgoing<'_>, ttl: Option<Duration>, max_bytes: usize) -> Result<Vec<u8>, String> {
    let event = outgoing.event;
    let structured = event.to_structured().map_err(|error| error.to_string())?;
    let mut extra = Fields::new();
    if let Some(ttl) = ttl {
        // An envelope's ttl is never zero.
        extra.insert("ttl", format!("{}us", ttl.as_micros().max(1)));
    }
    if let Some(id) = event.meta().id() {
        extra.insert("id", format!("{id:032x}"));
    }
    // The event's own metadata would show the subjects that are not exported.
    let on_exported_subjects;
    let mut meta = event.meta();
    if meta.subjects().count() > 1 {
        let mut parts = event.parts();
        parts.subject = outgoing.subject;
        parts.subjects = outgoing.all_subjects;
        on_exported_subjects = parts.to_event().map_err(|error| error.to_string())?;
        meta = on_exported_subjects.meta();
    }
    let mut json = Vec::new();
    envelope::print_event(&mut json, meta, &structured, extra).map_err(|error| error.to_string())?;
    // A message needs no newline at its end.
    json.pop();
    if json.len() > max_bytes {
        return Err(format!(
            "its JSON takes {} bytes, and NATS has room for {max_bytes}; raise max_payload, or leave out --json",
            json.len()
        ));
    }
    Ok(json)
}
