//! How a record holds the subjects of its event.
//!
//! An event with several subjects is one record. In place of a subject it has all of them, joined as in
//! [`Parts::subjects`]. Each reader gets the event by the first subject that its own patterns match.

use fanfare::__support::all_subjects;
use fanfare::Meta;
use fanfare::raw::Parts;

/// Stands between the subjects of one record. No subject contains it.
pub(crate) const SEPARATOR: char = ' ';

/// What a block holds for the subjects of `parts`.
#[inline]
pub(crate) fn stored_text<'a>(parts: &Parts<'a>) -> &'a str {
    if parts.subjects.is_empty() { parts.subject } else { parts.subjects }
}

/// The most bytes that a block holds for the subjects of `meta`.
#[inline]
pub(crate) fn stored_bytes(meta: &Meta) -> usize {
    all_subjects(meta).len().max(meta.subject().len())
}

/// Joins the subjects of one record.
pub(crate) fn join(subjects: &[&str]) -> String {
    subjects.join(SEPARATOR.encode_utf8(&mut [0]) as &str)
}

/// The first subject of `parts` that `is_wanted`.
#[inline]
pub(crate) fn first_wanted<'a>(
    parts: &Parts<'a>,
    mut is_wanted: impl FnMut(&str) -> bool,
) -> Option<&'a str> {
    if parts.subjects.is_empty() {
        return is_wanted(parts.subject).then_some(parts.subject);
    }
    parts.subjects.split(SEPARATOR).find(|subject| is_wanted(subject))
}
