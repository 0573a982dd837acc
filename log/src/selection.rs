//! Chooses records by a subject pattern and a filter.

use fanfare::raw::{Matcher, Parts};
use fanfare::{Filter, IntoFilter, Pattern};

use crate::error::Error;
use crate::record::{ANY_SUBJECT, RecordKind, pattern_of_note};
use crate::subjects::first_wanted;

/// Combines a builder's filter so far with a further one, so that an event must match both.
///
/// A builder's methods cannot fail, so the builder keeps the first error in place of its filter until it is
/// used.
pub(crate) fn narrow_filter(
    so_far: Result<Filter, Error>,
    further: impl IntoFilter,
) -> Result<Filter, Error> {
    let so_far = so_far?;
    let further = further.into_filter().map_err(Error::invalid)?;
    so_far.and(further).into_filter().map_err(Error::invalid)
}

/// The matcher for `filter`, or `None` if the filter passes everything and so need not be evaluated.
pub(crate) fn matcher_for(filter: Filter) -> Option<Matcher> {
    if filter == Filter::all() { None } else { Some(Matcher::new(filter)) }
}

/// The records that a query or a subscription wants.
#[derive(Debug)]
pub(crate) struct Selection {
    pattern: Option<Pattern>,
    matcher: Option<Matcher>,
    /// Neighbouring records mostly share a subject, so the pattern's answer for the last subject is kept.
    last_subject: String,
    last_subject_matches: bool,
}

impl Selection {
    pub fn new(pattern: Option<Pattern>, filter: Filter) -> Self {
        Self {
            pattern,
            matcher: matcher_for(filter),
            last_subject: String::new(),
            last_subject_matches: false,
        }
    }

    /// Whether every record is selected, so that none has to be looked at.
    pub fn is_all(&self) -> bool {
        self.pattern.is_none() && self.matcher.is_none()
    }

    /// The record as its reader gets it, if it matches both the pattern and the filter. Of several subjects,
    /// the first that the pattern matches is its own, for the filter too.
    #[inline]
    pub fn select<'a>(&mut self, kind: RecordKind, parts: &Parts<'a>) -> Option<Parts<'a>> {
        let mut selected = *parts;
        match first_wanted(parts, |subject| self.matches_subject(subject)) {
            Some(subject) => selected.subject = subject,
            None if kind == RecordKind::Gap && self.overlaps_pattern_of(parts) => {}
            None => return None,
        }
        let passes_filter = self.matcher.as_mut().is_none_or(|matcher| matcher.passes(&selected));
        passes_filter.then_some(selected)
    }

    /// Whether a deletion takes the record. It takes what a query finds, except for a note of loss that also
    /// concerns subjects outside the pattern, whose readers must still learn of the loss. And it takes a
    /// removal only if that matches the filter itself.
    pub fn deletes(&mut self, kind: RecordKind, parts: &Parts<'_>) -> bool {
        let Some(selected) = self.select(kind, parts) else { return false };
        if selected.is_removal && self.matcher.as_mut().is_some_and(|matcher| !matcher.matches(&selected)) {
            return false;
        }
        if kind == RecordKind::Event || self.matches_subject(parts.subject) {
            return true;
        }
        let Some(pattern) = &self.pattern else { return true };
        pattern_of_note(parts).is_some_and(|lost| pattern.covers(&lost))
    }

    /// Whether the events that `note` stands for may have been on the pattern's subjects. Nobody knows
    /// whether they would have matched the filter.
    pub fn may_have_lost(&mut self, note: &Parts<'_>) -> bool {
        let concerns_any_subject = note.subject == ANY_SUBJECT && pattern_of_note(note).is_none();
        concerns_any_subject || self.matches_subject(note.subject) || self.overlaps_pattern_of(note)
    }

    fn overlaps_pattern_of(&self, note: &Parts<'_>) -> bool {
        let Some(pattern) = &self.pattern else { return true };
        pattern_of_note(note).is_some_and(|lost| pattern.overlaps(&lost))
    }

    #[inline]
    fn matches_subject(&mut self, subject: &str) -> bool {
        let Some(pattern) = &self.pattern else { return true };
        if self.last_subject != subject {
            subject.clone_into(&mut self.last_subject);
            self.last_subject_matches = pattern.matches(subject);
        }
        self.last_subject_matches
    }
}
