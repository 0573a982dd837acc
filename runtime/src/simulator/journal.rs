//! The record that consumers are checked against: every event that a supplier was given, and when.

use std::ops::Range;
use std::sync::LazyLock;
use std::time::Duration;

use super::SimTime;
use super::subjects::Subjects;
use crate::{Filter, StructuredEvent, Value};

/// Filters choose among this many classes of event.
pub const CLASSES: u8 = 4;

/// Bodies are cut from this. Its length is prime, so no two packets of one body are alike.
static NOISE: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let mut noise = vec![0; 65_521];
    fastrand::Rng::with_seed(0).fill(&mut noise);
    noise
});

/// A filter that the checks can evaluate without the filter engine: one bit for each class.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Classes(pub u8);

impl Classes {
    pub const ALL: Self = Self((1 << CLASSES) - 1);

    pub fn contains(self, class: u8) -> bool {
        self.0 >> class & 1 == 1
    }

    /// Whether a consumer with this filter gets `event`. Only a consumer that gets nothing misses a removal.
    pub fn passes(self, event: &Event) -> bool {
        self.contains(event.class) || (event.removal && self.0 != 0)
    }

    /// The real filter that passes exactly these classes.
    pub fn filter(self) -> Filter {
        let terms =
            (0..CLASSES).filter(|class| self.contains(*class)).map(|class| format!("class = {class}"));
        match self {
            Self::ALL => Filter::all(),
            _ => Filter::sql(&terms.collect::<Vec<_>>().join(" OR ")).expect("it names a class"),
        }
    }

    /// The classes that match any of `filters`.
    pub fn matching(filters: &[Filter]) -> Self {
        let mut bits = 0;
        for class in 0..CLASSES {
            let event = Event { class, ..Event::default() }.structured(0);
            if filters.iter().any(|filter| filter.matches(&event)) {
                bits |= 1 << class;
            }
        }
        Self(bits)
    }
}

/// The description of an event to send, from which its payload and its options are made.
#[derive(Debug, Clone, Copy, Default)]
pub struct Event {
    /// The bytes of its payload, if that is more than its fields need.
    pub size: usize,
    /// If it has none, it is sent on the first subject of its supplier.
    pub subjects: Subjects,
    /// The type of an extension that no node knows, which its record has after all others.
    pub unknown_extension: Option<u8>,
    /// The field that filters test.
    pub class: u8,
    /// The field by which events are conflated, kept as history and shared among a group's members.
    pub key: u8,
    /// Set by an option, and so carried in an extension.
    pub priority: Option<i16>,
    pub lifetime: Option<Duration>,
    /// How long after its send the event's start time is.
    pub delay: Option<Duration>,
    /// Whether the event removes its key from the supplier's history.
    pub removal: bool,
    /// If it is a request, how long its caller waits.
    pub request: Option<Duration>,
}

impl Event {
    pub fn sized(size: usize) -> Self {
        Self { size, ..Self::default() }
    }

    fn structured(&self, serial: u32) -> StructuredEvent {
        let event = StructuredEvent::new("", "").with_field("class", self.class);
        event.with_field("key", self.key).with_field("n", serial)
    }

    /// The encoded structured event, padded to `size`. Each `serial` gives different bytes.
    pub fn payload(&self, serial: u32) -> Vec<u8> {
        let encode = |event: &StructuredEvent| event.to_bytes().expect("it does not nest");
        let mut event = self.structured(serial);
        let bare = encode(&event);
        // The body's tag takes the place of the mark for none, and its length comes on top.
        let Some(room) = self.size.checked_sub(bare.len()).filter(|room| *room > 1) else { return bare };
        let len = room - (room.ilog2() as usize / 7 + 1);
        let mut body =
            NOISE[serial as usize % NOISE.len()..].iter().take(len.min(8)).copied().collect::<Vec<_>>();
        while body.len() < len {
            let rest = &NOISE[(serial as usize + body.len()) % NOISE.len()..];
            body.extend_from_slice(&rest[..rest.len().min(len - body.len())]);
        }
        *event.body_mut() = Some(Value::Bytes(body));
        encode(&event)
    }
}

/// An event that was sent, and so took a sequence.
pub struct Entry {
    pub event: Event,
    pub payload: Vec<u8>,
    /// When its send was called.
    pub called: SimTime,
    /// When the stream had room for it.
    pub accepted: SimTime,
    /// Whether its node had settled by then.
    pub settled: bool,
    /// The sequences of its atomic sequence, or only its own.
    pub unit: Range<u64>,
    /// Its index in [`Journal::kept`], if the supplier keeps history.
    pub kept: Option<usize>,
}

/// An event that a supplier with history was given to keep, and when.
pub struct Kept {
    pub event: Event,
    pub payload: Vec<u8>,
    /// `None` if it was withheld.
    pub sequence: Option<u64>,
    pub at: SimTime,
}

/// An event or request that a supplier was given and did not send.
#[derive(Clone, Copy)]
pub struct Unsent {
    pub event: Event,
    pub time: SimTime,
}

/// A number of events, and the bytes of their records.
#[derive(Clone, Copy, Default)]
pub struct SendSize {
    pub events: u64,
    pub bytes: u64,
}

/// Everything that one supplier was given.
#[derive(Default)]
pub struct Journal {
    /// The events that were sent. The first has sequence 1.
    entries: Vec<Entry>,
    /// The events that were not sent, because no consumer seemed to want them.
    pub withheld: Vec<Unsent>,
    /// The requests that were not sent, because they found no responder.
    pub unanswerable: Vec<Unsent>,
    /// Every event that was given to the supplier's history, also those that have since been replaced.
    pub kept: Vec<Kept>,
    /// The most events, and the most bytes of records, in one send.
    pub largest: SendSize,
    /// The total size of all sends that have a start time.
    pub delayed: SendSize,
}

impl Journal {
    /// The sequence after the last.
    pub fn end(&self) -> u64 {
        self.entries.len() as u64 + 1
    }

    pub fn get(&self, sequence: u64) -> &Entry {
        assert!((1..self.end()).contains(&sequence), "event {sequence} was never sent");
        &self.entries[sequence as usize - 1]
    }

    /// Adds the events of one send, whose records take `bytes`.
    pub fn add(&mut self, unit: Vec<Entry>, bytes: u64) {
        let count = unit.len() as u64;
        self.largest.events = self.largest.events.max(count);
        self.largest.bytes = self.largest.bytes.max(bytes);
        if unit.iter().any(|entry| entry.event.delay.is_some()) {
            self.delayed.events += count;
            self.delayed.bytes += bytes;
        }
        self.entries.extend(unit);
    }
}
