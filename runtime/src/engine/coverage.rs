//! Which of a stream's subjects a consumer takes. The supplier's node and the consumer's must agree on it.

use std::sync::Arc;

use crate::base::pattern_set::PatternSet;
use crate::base::subject::Pattern;
use crate::base::subject_list::SubjectList;

/// Which of a stream's subjects a consumer's patterns match.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Coverage {
    /// All of them, so no event needs matching. It is always so on a stream of one subject.
    Whole,
    /// Those that match these patterns, each of which overlaps the stream's.
    Part(Arc<PatternSet>),
}

impl Coverage {
    /// What `patterns` match of the stream whose subject or pattern is `stream`.
    pub fn of<'a>(patterns: impl IntoIterator<Item = &'a Pattern>, stream: &str) -> Self {
        let mut part = PatternSet::default();
        for pattern in patterns.into_iter().filter(|pattern| pattern.overlaps(stream)) {
            if pattern.covers(stream) {
                return Self::Whole;
            }
            part.insert(pattern);
        }
        Self::Part(Arc::new(part))
    }

    pub fn is_whole(&self) -> bool {
        matches!(self, Self::Whole)
    }

    /// Whether the consumer takes the events on `subject`, which is one of the stream's.
    #[inline]
    pub fn matches(&self, subject: &str) -> bool {
        match self {
            Self::Whole => true,
            Self::Part(patterns) => patterns.matches(subject),
        }
    }

    /// The subject under which the consumer sees an event that has these `subjects`, if it takes the event.
    #[inline]
    pub fn first_match<'a>(&self, subjects: &'a SubjectList) -> Option<&'a str> {
        subjects.iter().find(|subject| self.matches(subject))
    }

    /// Whether the consumer takes an event that has these `subjects`.
    #[inline]
    pub fn takes(&self, subjects: &SubjectList) -> bool {
        self.is_whole() || self.first_match(subjects).is_some()
    }

    /// Whether each subject of this coverage is certain to be in one of `others`.
    pub fn is_within<'a>(&self, mut others: impl Iterator<Item = &'a Self> + Clone) -> bool {
        let Self::Part(own) = self else { return others.any(Self::is_whole) };
        own.texts().all(|text| {
            others.clone().any(|other| match other {
                Self::Whole => true,
                Self::Part(patterns) => patterns.covers(text),
            })
        })
    }
}
