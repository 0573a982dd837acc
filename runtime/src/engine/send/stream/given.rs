//! The events that a group's member was given and has not handled, kept in case it never does.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use fanfare_multicast::{Sequence, Time, WallTime, record};

use crate::base::limits;
use crate::event::Extensions;
use crate::event::extensions::REPORT;

/// One event that was given to a member.
#[derive(Debug, Clone)]
pub(super) struct GivenEvent {
    pub sequence: Sequence,
    /// The epoch that its record names.
    pub epoch: u64,
    pub sent: WallTime,
    /// It may not be handled before this time, by the supplier's clock.
    pub start: Time,
    /// Its record, without owners. A request has none, because its caller learns that the member has gone.
    pub record: Option<Arc<[u8]>>,
}

impl GivenEvent {
    /// The event whose record is `bytes`, in the first epoch. A relay's report of loss is no event.
    pub fn read(bytes: &[u8], sequence: Sequence, sent: WallTime) -> Option<Self> {
        let (record, _) = record::split(bytes).filter(|(record, _)| record.header.flags & REPORT == 0)?;
        let Extensions { flags, written, delay, .. } = Extensions::read(record.extensions);
        let start = written.zip(delay).map_or(Time::ZERO, |(written, delay)| written + delay);
        Some(Self { sequence, epoch: 0, sent, start, record: (!flags.request).then(|| bytes.into()) })
    }

    pub fn size(&self) -> usize {
        size_of::<Self>() + self.record.as_ref().map_or(0, |record| record.len())
    }
}

/// Events in the order of their sequences, within a limit on memory.
#[derive(Debug, Default)]
pub(super) struct GivenEvents {
    events: VecDeque<GivenEvent>,
    size: usize,
    /// The limit has pushed out events in this range, which precedes `events`.
    forgotten: Option<Range<Sequence>>,
}

impl GivenEvents {
    pub fn len(&self) -> usize {
        self.events.len()
    }

    pub fn is_empty(&self) -> bool {
        self.events.is_empty() && self.forgotten.is_none()
    }

    pub fn push(&mut self, event: GivenEvent) {
        self.size += event.size();
        self.events.push_back(event);
        while self.size > limits::UNHANDLED_BYTES
            && let Some(oldest) = self.events.pop_front()
        {
            self.size -= oldest.size();
            self.forgotten.get_or_insert(oldest.sequence..oldest.sequence).end = oldest.sequence + 1;
        }
    }

    /// Drops the events before `end`, which have been handled.
    pub fn drop_before(&mut self, end: Sequence) {
        self.forgotten = self
            .forgotten
            .take()
            .map(|range| range.start.max(end)..range.end)
            .filter(|range| !range.is_empty());
        while let Some(event) = self.events.front()
            && event.sequence < end
        {
            self.size -= event.size();
            self.events.pop_front();
        }
        if self.events.is_empty() {
            self.events.shrink_to(64);
        }
    }

    /// The events, and the range of those that are no longer known.
    pub fn take(&mut self) -> (VecDeque<GivenEvent>, Option<Range<Sequence>>) {
        let Self { events, forgotten, .. } = std::mem::take(self);
        (events, forgotten)
    }
}
