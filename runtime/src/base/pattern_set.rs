//! Matches a subject against many patterns at once.

use std::collections::HashSet;

use super::subject::Pattern;

/// The subjects that any of some patterns match.
///
/// A consumer of a feed usually names hundreds of single subjects and few wildcards. The single subjects are
/// found by their hash, so their number does not bear on the cost of an event.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct PatternSet {
    literals: HashSet<Box<str>>,
    wildcards: Vec<Pattern>,
}

impl PatternSet {
    pub fn insert(&mut self, pattern: &Pattern) {
        if pattern.is_literal() {
            self.literals.insert(pattern.as_str().into());
        } else if !self.wildcards.contains(pattern) {
            self.wildcards.push(pattern.clone());
        }
    }

    #[inline]
    pub fn matches(&self, subject: &str) -> bool {
        self.literals.contains(subject) || self.wildcards.iter().any(|pattern| pattern.matches(subject))
    }
}

impl<'a> FromIterator<&'a Pattern> for PatternSet {
    fn from_iter<I: IntoIterator<Item = &'a Pattern>>(patterns: I) -> Self {
        let mut set = Self::default();
        for pattern in patterns {
            set.insert(pattern);
        }
        set
    }
}
