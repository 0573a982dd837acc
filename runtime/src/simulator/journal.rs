//! The truth that consumers are held to: every event that a supplier was given, and when.

use std::ops::Range;
use std::sync::LazyLock;
use std::time::Duration;

use super::Moment;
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
        let passes = |class: &u8| {
            let event = Event { class: *class, ..Event::default() }.structured(0);
            filters.iter().any(|filter| filter.matches(&event))
        };
        Self((0..CLASSES).filter(passes).map(|class| 1 << class).sum())
    }
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Event {
    /// The bytes of its payload, if that is more than its fields need.
    pub size: usize,
    pub class: u8,
    pub key: u8,
    /// Set by an option, and so carried in an extension.
    pub priority: Option<i16>,
    pub lifetime: Option<Duration>,
    pub delay: Option<Duration>,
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

    /// A structured event that no other `serial` gives.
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

/// An event that took a sequence.
pub struct Entry {
    pub event: Event,
    pub payload: Vec<u8>,
    /// When its send was called, and when there was room for it.
    pub called: Moment,
    pub accepted: Moment,
    /// Whether its node had settled by then.
    pub settled: bool,
    /// The sequences of its atomic sequence, or only its own.
    pub unit: Range<u64>,
    /// Its place in [`Journal::kept`].
    pub kept: Option<usize>,
}

/// An event that a supplier with history was given to keep, and when.
pub struct Kept {
    pub event: Event,
    pub payload: Vec<u8>,
    /// `None` if it was withheld.
    pub sequence: Option<u64>,
    pub at: Moment,
}

#[derive(Default)]
pub struct Journal {
    entries: Vec<Entry>,
    /// The class of each event that no consumer seemed to want, and when.
    pub withheld: Vec<(u8, Moment)>,
    /// The same of each request that found no responder.
    pub unanswerable: Vec<(u8, Moment)>,
    pub kept: Vec<Kept>,
    /// The most events, and the most bytes of records, in one send.
    pub largest: (u64, u64),
    /// The same for all events with a start time together.
    pub delayed: (u64, u64),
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
        self.largest = (self.largest.0.max(count), self.largest.1.max(bytes));
        if unit.iter().any(|entry| entry.event.delay.is_some()) {
            self.delayed = (self.delayed.0 + count, self.delayed.1 + bytes);
        }
        self.entries.extend(unit);
    }
}
