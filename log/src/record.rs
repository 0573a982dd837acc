//! What a log holds: events, and notes of events that it lacks.

use std::fmt;
use std::time::SystemTime;

use fanfare::{RawEvent, StructuredEvent, SupplierId, Value};

/// The subject of a note of loss that may concern any subject.
pub(crate) const ANY_SUBJECT: &str = "_fanfare.log";

/// One entry of a log.
#[derive(Debug, Clone)]
pub struct Record {
    pub(crate) id: u64,
    pub(crate) time: SystemTime,
    pub(crate) event: RawEvent,
    pub(crate) is_gap: bool,
}

impl Record {
    /// Its number in the log, from 1. Ids rise, and are never used again.
    pub fn id(&self) -> u64 {
        self.id
    }

    /// When it was logged. No later record has an earlier time.
    pub fn time(&self) -> SystemTime {
        self.time
    }

    /// The event, with its schema and origin. For a [gap](Self::gap) it is a structured event of the family
    /// `FanfareLog` and the type `loss`.
    pub fn event(&self) -> &RawEvent {
        &self.event
    }

    /// What was lost on the way in, if the record is a note of that.
    pub fn gap(&self) -> Option<Gap> {
        let event = self.is_gap.then(|| self.event.to_structured().unwrap_or_default())?;
        let (count, text) =
            (event.field("count").and_then(Value::as_u64), event.field("text").and_then(Value::as_str));
        Some(Gap {
            count: count.unwrap_or(0),
            text: text.unwrap_or("events were lost").replace(char::is_control, " "),
        })
    }
}

/// Events that never reached a log, or records that left it before a durable consumer had read them.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Gap {
    pub(crate) count: u64,
    pub(crate) text: String,
}

impl Gap {
    /// How many they are, of which not all need have matched a filter. It is 0 if a supplier vanished, and
    /// nobody knows whether it sent more.
    pub fn count(&self) -> u64 {
        self.count
    }
}

impl fmt::Display for Gap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

/// Events of one supplier that a recorder did not store.
#[derive(Debug, Clone)]
pub(crate) struct Missing {
    pub subject: String,
    pub source: SupplierId,
    /// Their sequences lie in here. It is empty if the supplier vanished.
    pub range: std::ops::Range<u64>,
    pub count: u64,
    /// `None` if the log was off duty, which is no loss.
    pub cause: Option<String>,
    /// Whether a relay reported it, so that the supplier is not one of the recorder's own.
    pub is_relayed: bool,
}

impl Missing {
    /// The event that stands for `count` events whose own notes were never stored.
    pub fn summary(count: u64) -> Option<RawEvent> {
        let text = format!(
            "at least {count} events were not recorded; the log had no room to say which, or its recorder ended before it could"
        );
        let event =
            StructuredEvent::new("FanfareLog", "loss").with_field("count", count).with_field("text", text);
        RawEvent::new(ANY_SUBJECT, &event).ok()
    }

    /// The event that stands for them.
    pub fn note(&self) -> Option<RawEvent> {
        let Self { subject, source, range, count, cause, .. } = self;
        let (first, last, cause) = (range.start, range.end.saturating_sub(1), cause.as_ref()?);
        let event = StructuredEvent::new("FanfareLog", "loss")
            .with_field("source", source.to_string())
            .with_field("count", *count);
        let event = if range.is_empty() {
            let text = format!("supplier {source} of {subject} vanished; unknown after {last}");
            event.with_field("unknown_after", last).with_field("text", text)
        } else {
            let text = format!(
                "{count} events ({first} to {last}) of supplier {source} of {subject} were not recorded, because {cause}"
            );
            event.with_field("first", first).with_field("last", last).with_field("text", text)
        };
        RawEvent::new(subject, &event).ok()
    }
}
