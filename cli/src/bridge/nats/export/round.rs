//! Packs the events that were queued together into messages, in one line for each subject.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use bytes::Bytes;
use fanfare::{Fields, Origin, RawEvent};

use crate::bridge::nats::batch::{Batch, Record};
use crate::bridge::nats::label::{Format, Label, Place};
use crate::bridge::nats::{Bridge, parts};
use crate::envelope;

/// A round takes no more events once it has this many bytes, or this many subjects.
const ROUND_BYTES: usize = 4 << 20;
const ROUND_SUBJECTS: usize = 256;

/// Larger messages hold up a server's other clients, whatever it allows.
const BATCH_BYTES: usize = 1 << 20;

/// About what a small event adds to a round beside its payload.
const EVENT_OVERHEAD: usize = 64;

#[derive(Debug)]
pub struct Message {
    pub label: Label,
    pub payload: Bytes,
}

/// One subject's messages, in order.
#[derive(Debug, Default)]
pub struct Line {
    pub messages: Vec<Message>,
    /// The batch that is being filled, and the place of its first event.
    open: Option<(Place, Batch)>,
}

pub struct Round<'a> {
    bridge: &'a Bridge<'a>,
    /// The most bytes in a payload.
    most: usize,
    lines: HashMap<String, Line>,
    bytes: usize,
}

impl Message {
    /// How many events have crossed once it has. A split event counts with its last part.
    pub fn events(&self) -> u64 {
        let is_last =
            self.label.part.is_none_or(|part| part.offset + self.payload.len() as u64 == part.total);
        self.label.place.filter(|_| is_last && !self.payload.is_empty()).map_or(0, |place| place.events)
    }
}

impl Line {
    fn close_batch(&mut self, most: usize) {
        let Some((place, batch)) = self.open.take() else { return };
        let place = Some(Place { events: batch.events, ..place });
        self.messages.extend(parts::split(batch.bytes.into(), most).map(|(part, payload)| Message {
            label: Label { format: Format::Whole, place, part, ..Label::default() },
            payload,
        }));
    }
}

impl<'a> Round<'a> {
    pub fn new(bridge: &'a Bridge<'a>, most: usize) -> Self {
        let most = if bridge.args.json { most } else { most.min(BATCH_BYTES) };
        Self { bridge, most, lines: HashMap::new(), bytes: 0 }
    }

    pub fn is_full(&self) -> bool {
        self.bytes >= ROUND_BYTES || self.lines.len() >= ROUND_SUBJECTS
    }

    fn line(&mut self, subject: &str) -> &mut Line {
        if !self.lines.contains_key(subject) {
            self.lines.insert(subject.to_owned(), Line::default());
        }
        self.lines.get_mut(subject).expect("the subject has a line by now")
    }

    pub fn add(&mut self, event: &RawEvent, origin: &Origin, place: Place) {
        let (meta, origin, most) = (event.meta(), origin.to_bytes(), self.most);
        let ttl = meta.expires().map(|end| end.saturating_duration_since(Instant::now()));
        if self.bridge.args.json {
            return self.add_envelope(event, origin, ttl, place);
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
        let line = self.line(meta.subject());
        if !line.open.as_mut().is_some_and(|(_, batch)| batch.add(&record, most)) {
            line.close_batch(most);
            line.open.insert((place, Batch::default())).1.add(&record, most);
        }
        self.bytes += record.payload.len() + EVENT_OVERHEAD;
    }

    fn add_envelope(&mut self, event: &RawEvent, origin: Vec<u8>, ttl: Option<Duration>, place: Place) {
        let subject = event.meta().subject();
        match envelope_of(event, ttl, self.most) {
            Ok(json) => {
                let label = Label {
                    format: Format::Envelope,
                    place: Some(place),
                    origin: Some(origin),
                    ..Label::default()
                };
                self.bytes += json.len() + EVENT_OVERHEAD;
                self.line(subject).messages.push(Message { label, payload: json.into() });
            }
            Err(cause) => self.refuse(subject, place, cause),
        }
    }

    /// Leaves out the event at `place`, which the far side then counts as lost.
    pub fn refuse(&mut self, subject: &str, place: Place, cause: String) {
        self.bridge.tally.count(|counters| counters.refused += 1);
        self.bridge.tally.warn(format_args!("an event of {subject} is not exported: {cause}"));
        self.mark(subject, place.after(), None);
    }

    /// Adds a message with no payload, which says what number comes next, or that the events at `place`
    /// were lost from the origin `lost` on. Readers of JSON are spared such messages.
    pub fn mark(&mut self, subject: &str, place: Place, lost: Option<&Origin>) {
        self.bytes += EVENT_OVERHEAD;
        if !self.bridge.args.json {
            let (most, origin) = (self.most, lost.map(Origin::to_bytes));
            let line = self.line(subject);
            line.close_batch(most);
            let label = Label { format: Format::Whole, place: Some(place), origin, ..Label::default() };
            line.messages.push(Message { label, payload: Bytes::new() });
        }
    }

    pub fn into_lines(mut self) -> HashMap<String, Line> {
        self.lines.values_mut().for_each(|line| line.close_batch(self.most));
        self.lines
    }
}

fn envelope_of(event: &RawEvent, ttl: Option<Duration>, most: usize) -> Result<Vec<u8>, String> {
    let (structured, mut json) = (event.to_structured().map_err(|error| error.to_string())?, Vec::new());
    // An envelope's ttl is never zero.
    let ttl = ttl.map(|ttl| ("ttl", format!("{}us", ttl.as_micros().max(1))));
    let extra: Fields =
        ttl.into_iter().chain(event.meta().id().map(|id| ("id", format!("{id:032x}")))).collect();
    envelope::print_event(&mut json, event.meta(), &structured, extra).map_err(|error| error.to_string())?;
    json.pop();
    match json.len() {
        len if len > most => Err(format!(
            "its JSON takes {len} bytes, and NATS has room for {most}; raise max_payload, or leave out --json"
        )),
        _ => Ok(json),
    }
}
