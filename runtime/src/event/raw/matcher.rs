//! A filter for events that no consumer has received.

use std::time::SystemTime;

use super::{Cache, Parts};
use crate::filter::{Filter, FilterContext, Program, Verdict};

/// A filter that is compiled once for each layout that it meets.
#[derive(Debug)]
pub struct Matcher {
    filter: Filter,
    /// Whether the filter may look at a time.
    is_timed: bool,
    programs: Cache<Program>,
}

impl Matcher {
    /// A matcher of what `filter` matches.
    pub fn new(filter: Filter) -> Self {
        Self { is_timed: filter.at_source() != filter, filter, programs: Cache(Vec::new()) }
    }

    /// Whether the event matches. One that cannot be read does, so that reading it gives the error.
    #[inline]
    pub fn matches(&mut self, event: &Parts<'_>) -> bool {
        let Parts { subject, sequence, priority, .. } = *event;
        let mut facts =
            FilterContext { subject, source: event.source.0, sequence, priority, ..FilterContext::default() };
        if self.is_timed {
            (facts.sent, facts.now) = (event.sent.into(), SystemTime::now().into());
            facts.record = event.record.map(|(id, time)| (id, time.into()));
        }
        let program = self.programs.get(event.layout, || self.filter.compile(&event.layout.0));
        program.eval(event.payload, &facts) == Verdict::Match
    }
}
