//! Which events a recorder stores: its patterns and its filter.

use fanfare::__support::{SubjectKey, is_keyed};
use fanfare::raw::{Matcher, Parts};
use fanfare::{Filter, Meta, Node, Pattern};

use crate::ids::random_id;
use crate::selection::matcher_for;
use crate::subjects::first_wanted;

/// The bits of a run's id that are a digest of the run's patterns. The top bit stays clear for SQLite.
const PATTERN_BITS: u64 = 0x7fff_ffff_0000_0000;

/// What a recorder does with an event of a persistent supplier.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Decision {
    Store,
    /// No pattern matches a subject of the event. The supplier knows the patterns, and so does not count on
    /// this log for the event.
    OtherSubject,
    /// The filter rejects the event, which the supplier must be told.
    Filtered,
}

/// The patterns and the filter of one run of a recorder.
///
/// The recorder's consumer applies them to most suppliers. It hands over every event of a persistent one,
/// because a confirmation covers a range of sequences.
#[derive(Debug)]
pub(super) struct Scope {
    patterns: Vec<Pattern>,
    filter: Option<Matcher>,
    run_id: u64,
    /// Whether the recorder's node has a key for its domain.
    is_keyed: bool,
    /// The patterns that have keys of their own there, the most specific first.
    keyed_patterns: Vec<Pattern>,
}

impl Scope {
    pub fn new(node: &Node, patterns: Vec<Pattern>, filter: Filter) -> Self {
        let mut texts: Vec<_> = patterns.iter().map(Pattern::as_str).collect();
        texts.sort_unstable();
        texts.dedup();
        let digest = u64::from(crc32fast::hash(texts.join(" ").as_bytes())) << u32::BITS;
        let run_id = (digest & PATTERN_BITS) | (random_id() & !PATTERN_BITS);
        let keys = patterns.iter().flat_map(|pattern| SubjectKey::within(node, pattern.as_str()));
        let keyed_patterns = keys.map(|key| key.pattern().clone()).collect();
        Self { patterns, filter: matcher_for(filter), run_id, is_keyed: is_keyed(node), keyed_patterns }
    }

    /// The patterns, joined by spaces.
    pub fn patterns_text(&self) -> String {
        self.patterns.iter().map(Pattern::as_str).collect::<Vec<_>>().join(" ")
    }

    pub fn is_keyed(&self) -> bool {
        self.is_keyed
    }

    pub fn keyed_patterns(&self) -> &[Pattern] {
        &self.keyed_patterns
    }

    /// The id of this run of the recorder, which is stored with each supplier's position.
    #[inline]
    pub fn run_id(&self) -> u64 {
        self.run_id
    }

    /// Whether the run with the id `run_id` recorded the same patterns as this one.
    pub fn has_patterns_of(&self, run_id: u64) -> bool {
        run_id & PATTERN_BITS == self.run_id & PATTERN_BITS
    }

    #[inline]
    pub fn takes(&self, subject: &str) -> bool {
        self.patterns.iter().any(|pattern| pattern.matches(subject))
    }

    /// Whether the event of `meta` came only because its supplier is persistent.
    #[inline]
    pub fn is_on_other_subjects(&self, meta: &Meta) -> bool {
        meta.receipt().is_some() && !meta.subjects().any(|subject| self.takes(subject))
    }

    /// Whether the recorder takes every subject of a supplier that was opened on `supplier_subject`.
    pub fn covers(&self, supplier_subject: &str) -> bool {
        self.patterns.iter().any(|pattern| pattern.covers(supplier_subject))
    }

    /// Whether the consumer hands over every event of the supplier of `meta`, so that a jump in its sequence
    /// is loss.
    pub fn gets_every_event(&self, meta: &Meta) -> bool {
        if meta.receipt().is_some() {
            return true;
        }
        // The consumer leaves out other subjects, what the filter rejects, and also a relay's repeats and its
        // reports of loss.
        self.covers(meta.supplier_subject()) && self.filter.is_none() && meta.origin().is_none()
    }

    /// Applies the patterns and the filter to `event`, as the consumer does for other suppliers.
    #[inline]
    pub fn decide(&mut self, mut event: Parts<'_>) -> Decision {
        let Some(subject) = first_wanted(&event, |subject| self.takes(subject)) else {
            return Decision::OtherSubject;
        };
        event.subject = subject;
        let passes_filter = self.filter.as_mut().is_none_or(|filter| filter.passes(&event));
        if passes_filter { Decision::Store } else { Decision::Filtered }
    }
}
