//! Chooses records by a subject pattern and a filter.

use fanfare::raw::{Matcher, Parts};
use fanfare::{Filter, IntoFilter, Pattern};

use crate::error::Error;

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

    #[inline]
    pub fn matches_subject(&mut self, subject: &str) -> bool {
        let Some(pattern) = &self.pattern else { return true };
        if self.last_subject != subject {
            subject.clone_into(&mut self.last_subject);
            self.last_subject_matches = pattern.matches(subject);
        }
        self.last_subject_matches
    }

    /// Whether the record matches both the pattern and the filter.
    #[inline]
    pub fn matches(&mut self, parts: &Parts<'_>) -> bool {
        self.matches_subject(parts.subject)
            && self.matcher.as_mut().is_none_or(|matcher| matcher.matches(parts))
    }
}
