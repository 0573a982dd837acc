//! The few subjects of a run, as sets that the checks can compare without the library's sets of patterns.

use fanfare_multicast::record::ALIGN;

use crate::base::subject::{Pattern, has_wildcard};
use crate::base::subject_list::SubjectList;
use crate::event::subjects::{extension_words, prefix_of, split_extension, write_extension};

/// On `a.#`, the last two have an empty suffix and one of several words.
const NAMES: [&str; 5] = ["a.x", "a.y", "b.x", "a", "a.several.words.long"];

/// Some of the subjects: one bit for each.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Subjects(u8);

impl Subjects {
    pub const NONE: Self = Self(0);
    pub const ALL: Self = Self((1 << NAMES.len()) - 1);

    /// The subjects for whose name `is_wanted` holds.
    pub fn such_that(mut is_wanted: impl FnMut(&str) -> bool) -> Self {
        Self((0..NAMES.len()).filter(|at| is_wanted(NAMES[*at])).map(|at| 1 << at).sum())
    }

    pub fn matching(pattern: &str) -> Self {
        let pattern = Pattern::parse(pattern).expect("the pattern is valid");
        Self::such_that(|name| pattern.matches(name))
    }

    pub fn and(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }

    pub fn or(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    /// Whether the two have a subject in common.
    pub fn meets(self, other: Self) -> bool {
        self.and(other) != Self::NONE
    }

    /// Each subject on its own.
    pub fn each(self) -> impl Iterator<Item = Self> {
        (0..NAMES.len()).map(|at| Self(1 << at)).filter(move |one| self.meets(*one))
    }

    fn names(self) -> impl Iterator<Item = &'static str> {
        self.each().map(|one| NAMES[one.0.trailing_zeros() as usize])
    }

    pub fn list(self) -> SubjectList {
        let mut list = SubjectList::default();
        for name in self.names() {
            list.push(name);
        }
        list
    }

    /// The extensions that name these subjects in a record of the stream on the subject or pattern `stream`.
    pub fn extensions(self, stream: &str) -> Vec<u8> {
        let mut extensions = Vec::new();
        if has_wildcard(stream) {
            for name in self.names() {
                let suffix = suffix_of(name, stream).expect("the pattern matches the subject");
                let start = extensions.len();
                extensions.resize(start + extension_words(suffix.len()) * ALIGN, 0);
                write_extension(suffix, &mut extensions[start..]);
            }
        }
        extensions
    }

    /// The subjects of a record with these `extensions`, in the stream on the subject or pattern `stream`.
    pub fn read(mut extensions: &[u8], stream: &str) -> Self {
        if !has_wildcard(stream) {
            return Self::such_that(|name| name == stream);
        }
        let mut subjects = Self::NONE;
        while let Some((suffix, rest)) = split_extension(extensions) {
            subjects = subjects.or(Self::such_that(|name| suffix_of(name, stream) == Some(suffix)));
            extensions = rest;
        }
        subjects
    }
}

/// What a record carries of the subject `name`, if that begins as `pattern` does.
fn suffix_of<'a>(name: &'a str, pattern: &str) -> Option<&'a [u8]> {
    let prefix = prefix_of(pattern);
    if prefix.strip_suffix('.') == Some(name) {
        return Some(&[]);
    }
    name.strip_prefix(prefix).map(str::as_bytes)
}
