//! Collects an atomic sequence until its last event has arrived.

use fanfare_multicast::receiver::Chunk;
use fanfare_multicast::{Sequence, Time};

use super::accounting::Skipped;
use super::item::Run;
use crate::base::limits;

/// The memory that the partial sequences of all of a consumer's streams keep alive.
#[derive(Debug, Default)]
pub(super) struct PartialMemory {
    bytes: usize,
}

impl PartialMemory {
    pub fn is_exceeded(&self) -> bool {
        self.bytes > limits::GATHERING_BYTES
    }
}

/// The events of an atomic sequence that have arrived so far. None is counted until the last has come.
#[derive(Debug)]
pub(super) struct PartialSequence {
    contents: AtomicSequence,
    /// Its part of the [`PartialMemory`].
    bytes: usize,
    /// The least that this node's clock seemed ahead of the supplier's at any of the events, in nanoseconds.
    least_lead: i128,
}

/// What arrived of an atomic sequence.
#[derive(Debug)]
pub(super) struct AtomicSequence {
    /// The sequence of its first event, even if that event was skipped.
    pub first: Sequence,
    /// The events that are for this consumer.
    pub runs: Vec<Run>,
    pub skipped: Skipped,
    /// The latest start time of any of the `runs`.
    pub start: Time,
}

impl PartialSequence {
    pub fn new(first: Sequence) -> Self {
        let contents =
            AtomicSequence { first, runs: Vec::new(), skipped: Skipped::default(), start: Time::ZERO };
        Self { contents, bytes: 0, least_lead: u64::MAX.into() }
    }

    pub fn first(&self) -> Sequence {
        self.contents.first
    }

    /// Adds events that may not be delivered before `start`.
    pub fn add(&mut self, run: Run, start: Time, memory: &mut PartialMemory) {
        let bytes = run.chunk.footprint + size_of::<Run>();
        self.bytes += bytes;
        memory.bytes += bytes;
        self.delay_until(start, &run.chunk);
        self.contents.runs.push(run);
    }

    pub fn skip(&mut self, skipped: Skipped) {
        self.contents.skipped.filtered += skipped.filtered;
        self.contents.skipped.other_member += skipped.other_member;
    }

    /// Stops collecting, whether or not the last event has come, and gives the memory back.
    pub fn finish(self, memory: &mut PartialMemory) -> AtomicSequence {
        memory.bytes -= self.bytes;
        self.contents
    }

    /// Takes in `start`, the start time of the event in `chunk`.
    ///
    /// Each event's times are late by the travel time of its own datagram, so all start times are corrected
    /// to the quickest datagram. Otherwise one event's start could pass another event's deadline.
    fn delay_until(&mut self, start: Time, chunk: &Chunk) {
        let sent = chunk.cut + chunk.age;
        let lead = i128::from(chunk.arrived.as_nanos()) - i128::from(sent.as_nanos());
        let least_lead = lead.min(self.least_lead);
        let correct = |start: Time, lead: i128| {
            let lateness = u64::try_from(lead - least_lead).unwrap_or(u64::MAX);
            Time::from_nanos(start.as_nanos().saturating_sub(lateness))
        };
        self.contents.start = correct(self.contents.start, self.least_lead).max(correct(start, lead));
        self.least_lead = least_lead;
    }
}
