//! Matches a subject against many patterns at once.

use std::collections::HashSet;
use std::hash::{BuildHasher, Hasher, RandomState};

use super::subject::{Pattern, has_wildcard};

/// The subjects that any of some patterns match.
///
/// A consumer of a feed usually names hundreds of single subjects and few wildcards. The single subjects are
/// found by their hash, so their number does not bear on the cost of an event.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct PatternSet {
    literals: HashSet<Box<str>, HashKeys>,
    /// In the order of their texts.
    wildcards: Vec<Pattern>,
}

impl PatternSet {
    pub fn insert(&mut self, pattern: &Pattern) {
        if pattern.is_literal() {
            self.literals.insert(pattern.as_str().into());
        } else if let Err(position) = self.wildcards.binary_search_by_key(&pattern.as_str(), Pattern::as_str)
        {
            self.wildcards.insert(position, pattern.clone());
        }
    }

    /// Adds the patterns of `other`.
    pub fn merge(&mut self, other: &Self) {
        self.literals.extend(other.literals.iter().cloned());
        for pattern in &other.wildcards {
            self.insert(pattern);
        }
    }

    #[inline]
    pub fn matches(&self, subject: &str) -> bool {
        self.literals.contains(subject) || self.wildcards.iter().any(|pattern| pattern.matches(subject))
    }

    /// Whether one of the patterns [covers](Pattern::covers) `other`, which is a pattern or a subject.
    pub fn covers(&self, other: &str) -> bool {
        if has_wildcard(other) {
            self.wildcards.iter().any(|pattern| pattern.covers(other))
        } else {
            self.matches(other)
        }
    }

    /// The text of each pattern, in no particular order.
    pub fn texts(&self) -> impl Iterator<Item = &str> {
        let literals = self.literals.iter().map(|literal| &**literal);
        literals.chain(self.wildcards.iter().map(Pattern::as_str))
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

/// The keys of one set's hash. They are random, because peers choose the subjects and must not be able to
/// make them collide.
#[derive(Debug, Clone, Copy)]
struct HashKeys {
    initial: u64,
    mask: u64,
}

impl Default for HashKeys {
    fn default() -> Self {
        let random = RandomState::new();
        Self { initial: random.hash_one(0), mask: random.hash_one(1) }
    }
}

impl BuildHasher for HashKeys {
    type Hasher = SubjectHasher;

    #[inline]
    fn build_hasher(&self) -> SubjectHasher {
        SubjectHasher { state: self.initial, mask: self.mask }
    }
}

/// Hashes 16 bytes with one multiplication. The standard hash would cost more than all the rest of a send.
#[derive(Debug)]
struct SubjectHasher {
    state: u64,
    mask: u64,
}

impl SubjectHasher {
    #[inline]
    fn absorb(&mut self, one: u64, other: u64) {
        let product = u128::from(one ^ self.state) * u128::from(other ^ self.mask);
        self.state = product as u64 ^ (product >> u64::BITS) as u64;
    }
}

impl Hasher for SubjectHasher {
    #[inline]
    fn write(&mut self, bytes: &[u8]) {
        self.state = self.state.rotate_left(bytes.len() as u32);
        for block in bytes.chunks(16) {
            // The two words of a short block overlap, which saves copying it into a padded buffer.
            if let (Some(head), Some(tail)) = (block.first_chunk(), block.last_chunk()) {
                self.absorb(u64::from_le_bytes(*head), u64::from_le_bytes(*tail));
            } else {
                let word = block.iter().fold(0, |word, byte| word << u8::BITS | u64::from(*byte));
                self.absorb(word, block.len() as u64);
            }
        }
    }

    #[inline]
    fn finish(&self) -> u64 {
        self.state
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn set_of(texts: impl IntoIterator<Item = String>) -> PatternSet {
        let patterns: Vec<_> = texts.into_iter().map(|text| Pattern::parse(&text).unwrap()).collect();
        patterns.iter().collect()
    }

    #[test]
    fn a_set_matches_exactly_its_subjects_of_any_length_and_those_of_its_wildcards() {
        let subject = |n: usize| format!("{}.{n}", "x".repeat(1 + n % 40));
        let mut set = set_of((0..1000).step_by(2).map(subject));
        set.merge(&set_of(["b.*".to_owned(), "a.#".to_owned(), "b.*".to_owned()]));
        for n in 0..1000 {
            assert_eq!(set.matches(&subject(n)), n % 2 == 0, "{n}");
        }
        assert!(set.matches("a") && set.matches("b.c") && !set.matches("b.c.d"));
        assert!(set.covers("a.*") && !set.covers("b.#"));
        assert_eq!(set.texts().count(), 502);
    }
}
