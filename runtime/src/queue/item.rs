//! What a consumer's queue holds.

use std::sync::Arc;

use fanfare_multicast::receiver::Chunk;
use fanfare_multicast::wire::Put;
use fanfare_multicast::{StreamId, Time, WallTime, record};

use crate::event::extensions::EventFlags;
use crate::event::{Arrival, Extra, StreamBinding};
use crate::filter::FieldPath;
use crate::queue::sorter::Load;
use crate::{Loss, Origin};

/// Consecutive events of one supplier.
#[derive(Debug, Clone)]
pub(crate) struct Run {
    pub binding: Arc<StreamBinding>,
    pub chunk: Chunk,
    pub received: WallTime,
    /// A priority that replaces the events' own.
    pub priority: Option<i16>,
    pub deadline: Time,
    pub flags: EventFlags,
    pub arrival: Arrival,
    pub extra: Option<Arc<Extra>>,
}

impl Run {
    #[inline]
    pub fn plain(binding: &Arc<StreamBinding>, chunk: Chunk, received: WallTime) -> Self {
        Self {
            binding: Arc::clone(binding),
            chunk,
            received,
            priority: None,
            deadline: Time::NEVER,
            flags: EventFlags::default(),
            arrival: Arrival::Live,
            extra: None,
        }
    }

    #[inline]
    pub fn load(&self) -> Load {
        Load { events: self.chunk.count, bytes: self.chunk.footprint as u64 }
    }

    /// A relayed event is a run of its own.
    #[inline]
    pub fn origin(&self) -> Option<&Origin> {
        self.extra.as_ref()?.origin.as_ref()
    }

    /// Appends the subject, the type and the key of its first event. Returns false if that has no key.
    pub fn write_key(&self, field: Option<&FieldPath>, key: &mut Vec<u8>) -> bool {
        let Some((record, _)) = record::split(&self.chunk.bytes) else { return false };
        let slot = self.binding.slots.get(usize::from(record.header.tag));
        slot.is_some_and(|slot| {
            slot.key_reader(field).write(record.payload, key.blob(self.binding.subject.as_bytes()))
        })
    }

    /// Splits off the first `count` events, which must not be all of them.
    pub fn split_front(&mut self, count: u64) -> Self {
        Self {
            binding: Arc::clone(&self.binding),
            chunk: self.chunk.split_front(count),
            extra: None,
            ..*self
        }
    }
}

#[derive(Debug)]
pub(crate) enum Item {
    Run(Run),
    /// An atomic sequence, or what passed the filter of it. It is not empty, and is never split.
    Sequence(Vec<Run>),
    Loss(Arc<StreamBinding>, Loss),
    /// Events that were dropped and are already counted, for the dead-letter callback.
    Dead(Run, Cause),
    /// One event of history, or a refresh. It takes no room in the queue, and counts apart.
    Apart(Run),
    /// The end of a supplier's history, and whether that was whole.
    CaughtUp(Arc<StreamBinding>, bool),
}

impl Item {
    /// The events that it stands for in the queue.
    #[inline]
    pub fn runs(&self) -> &[Run] {
        match self {
            Self::Run(run) => std::slice::from_ref(run),
            Self::Sequence(runs) => runs,
            Self::Loss(..) | Self::Dead(..) | Self::Apart(_) | Self::CaughtUp(..) => &[],
        }
    }

    pub fn into_runs(self) -> impl Iterator<Item = Run> {
        let (one, many) = match self {
            Self::Run(run) => (Some(run), Vec::new()),
            Self::Sequence(runs) => (None, runs),
            Self::Loss(..) | Self::Dead(..) | Self::Apart(_) | Self::CaughtUp(..) => (None, Vec::new()),
        };
        one.into_iter().chain(many)
    }

    #[inline]
    pub fn load(&self) -> Load {
        self.runs().iter().fold(Load::default(), |load, run| load + run.load())
    }

    #[inline]
    pub fn stream(&self) -> Option<StreamId> {
        self.runs().first().map(|run| run.binding.stream)
    }

    /// A sequence expires with the first of its events that does.
    #[inline]
    pub fn deadline(&self) -> Time {
        self.runs().iter().map(|run| run.deadline).fold(Time::NEVER, Ord::min)
    }
}

/// Why an event is a dead letter.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Cause {
    /// The queue's policy dropped it, or the consumer was suspended and dropping.
    Discarded,
    /// Its lifetime ended before it could be handled.
    Expired,
    /// A fallible handler failed on every attempt. This is its last error.
    GivenUp(Arc<str>),
}

impl std::fmt::Display for Cause {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Discarded => f.write_str("discarded"),
            Self::Expired => f.write_str("expired"),
            Self::GivenUp(error) => write!(f, "given up: {error}"),
        }
    }
}
