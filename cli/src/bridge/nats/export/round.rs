//! Packs the events that were queued together into messages, in order for each subject.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use bytes::Bytes;
use fanfare::{Fields, Origin, RawEvent};

use crate::bridge::nats::batch::{Batch, Record};
use crate::bridge::nats::context::Context;
use crate::bridge::nats::headers::{Format, Headers, Place};
use crate::bridge::nats::parts::{self, Payload};
use crate::envelope;

/// A round takes no more events once it has this many bytes, or this many subjects.
const MAX_ROUND_BYTES: usize = 4 << 20;
const MAX_ROUND_SUBJECTS: usize = 256;

/// The most bytes in a batch, whatever the server allows. Larger messages hold up its other clients.
const MAX_BATCH_BYTES: usize = 1 << 20;

/// About what an event adds to a round beside its payload.
const EVENT_OVERHEAD_BYTES: usize = 64;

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

/// One subject's messages in a round.
#[derive(Debug, Default)]
struct SubjectMessages {
    finished: Vec<Message>,
    /// The batch that is being filled. It follows the finished messages.
    open_batch: Option<OpenBatch>,
}

#[derive(Debug)]
struct OpenBatch {
    /// The place of the batch's first event.
    first: Place,
    batch: Batch,
}

impl SubjectMessages {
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
    subjects: HashMap<String, SubjectMessages>,
    /// About how much memory the messages take.
    bytes: usize,
}

impl<'a> Round<'a> {
    /// `max_payload_bytes` is what NATS has room for in one message.
    pub fn new(bridge: &'a Context<'a>, max_payload_bytes: usize) -> Self {
        // An envelope cannot be split, so it may use all the room.
        let max_payload_bytes =
            if bridge.args.json { max_payload_bytes } else { max_payload_bytes.min(MAX_BATCH_BYTES) };
        Self { bridge, max_payload_bytes, subjects: HashMap::new(), bytes: 0 }
    }

    pub fn is_full(&self) -> bool {
        self.bytes >= MAX_ROUND_BYTES || self.subjects.len() >= MAX_ROUND_SUBJECTS
    }

    fn messages_of(&mut self, subject: &str) -> &mut SubjectMessages {
        // `entry` would copy the subject for every event.
        if !self.subjects.contains_key(subject) {
            self.subjects.insert(subject.to_owned(), SubjectMessages::default());
        }
        self.subjects.get_mut(subject).expect("the subject was just inserted")
    }

    pub fn add_event(&mut self, event: &RawEvent, origin: &Origin, place: Place) {
        let meta = event.meta();
        let origin = origin.to_bytes();
        let ttl = meta.expires().map(|expiry| expiry.saturating_duration_since(Instant::now()));
        if self.bridge.args.json {
            self.add_envelope(event, origin, ttl, place);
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
        };
        let max_bytes = self.max_payload_bytes;
        self.messages_of(meta.subject()).add_record(&record, place, max_bytes);
        self.bytes += record.payload.len() + EVENT_OVERHEAD_BYTES;
    }

    fn add_envelope(&mut self, event: &RawEvent, origin: Vec<u8>, ttl: Option<Duration>, place: Place) {
        let subject = event.meta().subject();
        match to_envelope(event, ttl, self.max_payload_bytes) {
            Ok(json) => {
                let headers = Headers {
                    format: Format::Envelope,
                    place: Some(place),
                    origin: Some(origin),
                    ..Headers::default()
                };
                self.bytes += json.len() + EVENT_OVERHEAD_BYTES;
                self.messages_of(subject).finished.push(Message { headers, payload: json.into() });
            }
            Err(cause) => self.refuse_event(subject, place, cause),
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
        // Programs that read JSON expect an event in every message.
        if self.bridge.args.json {
            return;
        }
        let origin = first_lost.map(Origin::to_bytes);
        let headers = Headers { format: Format::Whole, place: Some(place), origin, ..Headers::default() };
        let max_bytes = self.max_payload_bytes;
        let messages = self.messages_of(subject);
        messages.close_batch(max_bytes);
        messages.finished.push(Message { headers, payload: Bytes::new() });
    }

    /// Each subject with its messages, which must be published in order.
    pub fn into_messages(self) -> impl Iterator<Item = (String, Vec<Message>)> {
        let max_bytes = self.max_payload_bytes;
        self.subjects.into_iter().map(move |(subject, mut messages)| {
            messages.close_batch(max_bytes);
            (subject, messages.finished)
        })
    }
}

/// The JSON that `fanfare sub` prints for `event`, with its `ttl` and its id. The error is for a warning.
fn to_envelope(event: &RawEvent, ttl: Option<Duration>, max_bytes: usize) -> Result<Vec<u8>, String> {
    let structured = event.to_structured().map_err(|error| error.to_string())?;
    let mut extra = Fields::new();
    if let Some(ttl) = ttl {
        // An envelope's ttl is never zero.
        extra.insert("ttl", format!("{}us", ttl.as_micros().max(1)));
    }
    if let Some(id) = event.meta().id() {
        extra.insert("id", format!("{id:032x}"));
    }
    let mut json = Vec::new();
    envelope::print_event(&mut json, event.meta(), &structured, extra).map_err(|error| error.to_string())?;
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
