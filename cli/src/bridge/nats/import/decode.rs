//! Makes a valid event of a batch's record, or of a JSON payload. Each error is the end of a warning.

use std::time::{Duration, SystemTime};

use fanfare::raw::Parts;
use fanfare::{EventOptions, Fields, Origin, RawEvent};

use crate::bridge::nats::batch::Record;
use crate::bridge::nats::headers::{Format, Headers};
use crate::envelope::{self, Envelope};
use crate::input::Objects;

/// A valid event, and how to send it.
pub struct Decoded {
    pub event: RawEvent,
    pub origin: Origin,
    pub options: EventOptions,
    /// What remained of the event's lifetime when the exporter packed it.
    pub ttl: Option<Duration>,
}

/// Where a stream keeps a message. Over core NATS every message has the default.
#[derive(Clone, Copy, Default)]
pub struct StoredAt<'a> {
    /// Text that tells the stream from all others, and from earlier streams of its name.
    pub stream_identity: &'a str,
    pub stream_sequence: u64,
}

pub fn origin(bytes: &[u8]) -> Result<Origin, String> {
    Origin::from_bytes(bytes).map_err(|error| error.to_string())
}

pub fn record(subject: &str, record: &Record<'_>) -> Result<Decoded, String> {
    let mut parts = Parts::new(subject, &record.layout, record.payload);
    parts.priority = record.priority;
    parts.is_removal = record.is_removal;
    let event = parts.to_event().map_err(|error| error.to_string())?;
    let mut options = EventOptions::new();
    if let Some(id) = record.id {
        // An envelope spells an id the same way, so equal ids stay equal whichever way they cross.
        options = options.with_id(format!("{id:032x}"));
    }
    Ok(Decoded { event, origin: origin(record.origin)?, options, ttl: record.ttl })
}

/// Decodes an envelope or an object of fields, as `headers` say.
pub fn json(
    subject: &str,
    headers: &Headers,
    payload: &[u8],
    stored_at: StoredAt<'_>,
) -> Result<Decoded, String> {
    let object = single_object(payload, headers.format)?;
    let mut envelope = match headers.format {
        Format::Envelope => envelope::parse(object).map_err(|error| error.to_string())?,
        _ => Envelope::of(object),
    };
    let event = RawEvent::new(subject, &envelope.event).map_err(|error| error.to_string())?;
    let origin = match &headers.origin {
        Some(bytes) => origin(bytes)?,
        // Another program's message is known by where it is stored, so consumers can drop it if it comes
        // again.
        None => {
            let source = fanfare::relay::network_id(stored_at.stream_identity);
            Origin::new(source.into(), stored_at.stream_sequence, SystemTime::now())
        }
    };
    // The lifetime stays out of the options, because the time on the way has yet to be taken off.
    let ttl = envelope.ttl.take();
    Ok(Decoded { event, origin, options: envelope.options(), ttl })
}

fn single_object(payload: &[u8], format: Format) -> Result<Fields, String> {
    let mut objects = Objects::new(payload).envelopes(format == Format::Envelope);
    let first = objects.next().transpose().map_err(|error| error.to_string())?;
    let second = objects.next().transpose().map_err(|error| error.to_string())?;
    match (first, second) {
        (Some(object), None) => Ok(object.fields),
        _ => Err("it must hold exactly one JSON object".to_owned()),
    }
}
