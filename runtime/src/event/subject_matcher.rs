//! Checks in one pass that a subject is valid and within its supplier's pattern.

use super::ascii_levels::AsciiLevels;
use super::subjects::prefix_of;
use crate::base::limits::SUBJECT_CHARS;
use crate::base::subject::{Pattern, is_reserved, subject_fault};

/// A supplier's pattern, taken apart for checking the subject of each event.
#[derive(Debug)]
pub(crate) struct SubjectMatcher {
    pattern: Pattern,
    /// The levels before the first wildcard, each with its dot.
    prefix: Box<str>,
    /// The fewest and the most levels that may follow the prefix.
    min_levels: usize,
    max_levels: usize,
    /// Whether only wildcards follow the prefix, so that the number of levels alone decides.
    has_only_wildcards_left: bool,
}

impl SubjectMatcher {
    pub fn new(pattern: Pattern) -> Self {
        let prefix = prefix_of(pattern.as_str());
        let rest = &pattern.as_str()[prefix.len()..];
        let min_levels = rest.split('.').filter(|level| *level != "#").count();
        Self {
            prefix: prefix.into(),
            min_levels,
            max_levels: if rest.contains('#') { usize::MAX } else { min_levels },
            has_only_wildcards_left: rest.split('.').all(|level| matches!(level, "*" | "#")),
            pattern,
        }
    }

    pub fn pattern(&self) -> &Pattern {
        &self.pattern
    }

    #[inline]
    pub(super) fn prefix(&self) -> &str {
        &self.prefix
    }

    /// What a record carries of `subject`, or `None` if the subject is not valid or is outside the pattern.
    #[inline]
    pub fn suffix_of<'a>(&self, subject: &'a str) -> Option<&'a [u8]> {
        if subject.len() <= SUBJECT_CHARS
            && let Some(suffix) = subject.as_bytes().strip_prefix(self.prefix.as_bytes())
            && let Some(levels) = AsciiLevels::parse(suffix)
        {
            return if self.matches_valid(subject, levels.count) { Some(suffix) } else { None };
        }
        self.suffix_of_unusual(subject)
    }

    /// Whether the pattern matches a valid `subject` that has the prefix, and then so many `levels`.
    #[inline]
    pub(super) fn matches_valid(&self, subject: &str, levels: usize) -> bool {
        if !self.has_only_wildcards_left {
            return self.pattern.matches(subject);
        }
        let is_reserved_level_wild = self.prefix.is_empty() && is_reserved(subject);
        (self.min_levels..=self.max_levels).contains(&levels) && !is_reserved_level_wild
    }

    /// Decides on a subject that is not plain ASCII, has no suffix, or is about to be refused.
    #[inline(never)]
    fn suffix_of_unusual<'a>(&self, subject: &'a str) -> Option<&'a [u8]> {
        if subject_fault(subject).is_some() || !self.pattern.matches(subject) {
            return None;
        }
        Some(subject.as_bytes().get(self.prefix.len()..).unwrap_or_default())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::subject::check_subject;

    #[test]
    fn a_subject_has_a_suffix_exactly_if_it_is_valid_and_the_pattern_matches_it() {
        let (longest, too_long) = ("x".repeat(SUBJECT_CHARS - 2), "x".repeat(SUBJECT_CHARS - 1));
        let wide = "é".repeat(SUBJECT_CHARS - 2);
        let levels = [
            "a", "b", "ab", "", "é", "*", "#", "a b", "\u{7f}", "\u{a0}", "_fanfare", &longest, &too_long,
            &wide,
        ];
        let mut subjects: Vec<String> = levels.map(String::from).into();
        for first in levels {
            for second in levels {
                subjects.push(format!("{first}.{second}"));
                subjects.extend(levels.map(|third| format!("{first}.{second}.{third}")));
            }
        }
        for text in
            ["#", "*", "*.*", "#.*", "a.#", "a.*", "a.*.#", "a.*.b", "#.b", "*.b.#", "é.*", "_fanfare.#"]
        {
            let pattern = Pattern::parse(text).unwrap();
            let matcher = SubjectMatcher::new(pattern.clone());
            for subject in &subjects {
                let is_allowed = check_subject(subject).is_ok() && pattern.matches(subject);
                let suffix = subject.strip_prefix(prefix_of(text)).unwrap_or_default().as_bytes();
                assert_eq!(matcher.suffix_of(subject), is_allowed.then_some(suffix), "{text} {subject:?}");
            }
        }
    }
}
