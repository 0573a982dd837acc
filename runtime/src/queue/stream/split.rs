//! Finds where to split a chunk whose events cannot all be treated alike.
//!
//! That is needed for a consumer that filters or ranks, and for a stream that has options or atomic
//! sequences.

use fanfare_multicast::Sequence;
use fanfare_multicast::receiver::Chunk;
use fanfare_multicast::record::{self, Record};

use crate::event::subjects::skip_extensions;
use crate::event::{Compatibility, StreamBinding};
use crate::filter::Verdict;

/// What a consumer's patterns and filter make of one event.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Selection {
    pub verdict: Verdict,
    /// The position of the first of the event's subjects that the patterns match, if they match any.
    pub subject: Option<u8>,
}

impl Selection {
    /// The consumer gets the event, by its first subject.
    pub const WANTED: Self = Self { verdict: Verdict::Match, subject: Some(0) };
    /// The event is none of the consumer's business.
    pub const UNWANTED: Self = Self { verdict: Verdict::NoMatch, subject: None };
}

/// The results of a consumer's patterns and filter, which the engine has evaluated, by the event's sequence.
pub(crate) type Verdicts<'a> = &'a dyn Fn(Sequence) -> Selection;

/// Consecutive events that share their flags, their selection and their rank.
#[derive(Debug, Clone, Copy)]
pub(super) struct Piece {
    /// At least 1.
    pub events: u64,
    /// The flags of the records' headers.
    pub flags: u8,
    pub selection: Selection,
}

pub(super) struct Splitter<'a> {
    pub binding: &'a StreamBinding,
    pub verdicts: Option<Verdicts<'a>>,
    /// Whether the consumer ranks each event.
    pub ranks: bool,
}

/// Whether `record` has nothing of its own but subjects, so that it can share a piece with its neighbours.
#[inline]
fn is_plain(record: Record<'_>) -> bool {
    record.header.flags == 0 && skip_extensions(record.extensions).is_empty()
}

impl Splitter<'_> {
    /// The longest piece at the front of `chunk`.
    #[inline]
    pub fn first_piece(&self, chunk: &Chunk) -> Piece {
        let Some((first, _)) = record::split(&chunk.bytes) else {
            // The record is malformed. It is queued all the same, and the consumer counts it as invalid.
            return Piece { events: 1, flags: 0, selection: Selection::WANTED };
        };
        let selection = self.select(first, chunk.sequence);
        let events = if is_plain(first) { self.count_alike(chunk, first, selection).max(1) } else { 1 };
        Piece { events, flags: first.header.flags, selection }
    }

    /// How many plain events at the front of `chunk` have the selection and the rank of `first`, its first
    /// one.
    #[inline]
    fn count_alike(&self, chunk: &Chunk, first: Record<'_>, selection: Selection) -> u64 {
        let is_ranked = self.ranks && selection.verdict == Verdict::Match;
        let priority = if is_ranked { self.uniform_priority(first) } else { None };
        if is_ranked && priority.is_none() {
            return 1;
        }
        let mut count = 0;
        let mut rest = &chunk.bytes[..];
        if self.verdicts.is_none()
            && first.extensions.is_empty()
            && self.binding.has_fixed_priority(first.header.tag)
        {
            // Records of the same type cannot differ then, so only their headers need a look.
            let (alike, length) = record::alike(rest, chunk.count);
            count = alike;
            rest = &rest[length..];
        }
        while count < chunk.count
            && let Some((record, after)) = record::split(rest)
            && is_plain(record)
            && (!is_ranked || self.uniform_priority(record) == priority)
            && (count == 0 || self.select(record, chunk.sequence + count) == selection)
        {
            count += 1;
            rest = after;
        }
        count
    }

    #[inline]
    fn select(&self, record: Record<'_>, sequence: Sequence) -> Selection {
        let selection = self.verdicts.map_or(Selection::WANTED, |verdicts| verdicts(sequence));
        let layout = self.binding.layouts.get(usize::from(record.header.tag));
        match layout.map(|layout| &layout.compatibility) {
            Some(Compatibility::Read(_)) => selection,
            Some(Compatibility::Unknown) => Selection::UNWANTED,
            _ if selection == Selection::UNWANTED => selection,
            // The event cannot be read. It is queued all the same, and the consumer counts it as invalid.
            _ => Selection { verdict: Verdict::Match, ..selection },
        }
    }

    /// The priority of a plain record, if its rank depends on nothing else.
    #[inline]
    fn uniform_priority(&self, record: Record<'_>) -> Option<i16> {
        let layout = self.binding.layouts.get(usize::from(record.header.tag))?;
        if layout.rules.as_ref()?.is_uniform() { Some(layout.priority(record.payload)) } else { None }
    }
}

/// How many events of `chunk` are meant for the consumer, and have a layout that it cannot read.
#[cold]
pub(super) fn count_unreadable(
    binding: &StreamBinding,
    chunk: &Chunk,
    verdicts: Option<Verdicts<'_>>,
) -> u64 {
    let mut count = 0;
    let mut unread: &[u8] = &chunk.bytes;
    for offset in 0..chunk.count {
        let Some((record, rest)) = record::split(unread) else { break };
        unread = rest;
        let layout = binding.layouts.get(usize::from(record.header.tag));
        let is_mismatch =
            layout.is_some_and(|layout| matches!(layout.compatibility, Compatibility::Mismatch(_)));
        let selection = verdicts.map_or(Selection::WANTED, |verdicts| verdicts(chunk.sequence + offset));
        if is_mismatch && selection.subject.is_some() && selection.verdict == Verdict::Match {
            count += 1;
        }
    }
    count
}
