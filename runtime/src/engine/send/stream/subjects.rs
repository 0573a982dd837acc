//! The subjects of a sent stream's events, and which of them a subscriber takes.

use std::sync::Arc;

use fanfare_multicast::record::{self, Header};

use crate::base::pattern_set::PatternSet;
use crate::base::subject::{Pattern, has_wildcard};
use crate::base::subject_list::SubjectList;
use crate::event::subjects::{prefix_of, split_extension};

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
    pub fn of(patterns: &[Pattern], stream: &str) -> Self {
        if patterns.iter().any(|pattern| pattern.covers(stream)) {
            return Self::Whole;
        }
        Self::Part(Arc::new(patterns.iter().filter(|pattern| pattern.overlaps(stream)).collect()))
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

/// Reads the subjects of the records that a supplier of this node has written.
#[derive(Debug, Clone)]
pub(crate) struct SubjectReader {
    /// What all subjects begin with, or `None` on a stream of one subject.
    prefix: Option<Box<str>>,
    /// The subjects of the record that was read last. On a stream of one subject it never changes.
    subjects: SubjectList,
}

impl SubjectReader {
    /// `stream` is the stream's subject or pattern.
    pub fn new(stream: &str) -> Self {
        let prefix = if has_wildcard(stream) { Some(prefix_of(stream).into()) } else { None };
        Self { prefix, subjects: SubjectList::of(stream) }
    }

    pub fn is_on_pattern(&self) -> bool {
        self.prefix.is_some()
    }

    /// The subjects of the event in `record`.
    #[inline]
    pub fn read(&mut self, record: &[u8]) -> &SubjectList {
        let Some(prefix) = &self.prefix else { return &self.subjects };
        self.subjects.clear();
        for SubjectExtension { suffix, .. } in subject_extensions(record) {
            if suffix.is_empty() {
                self.subjects.push(prefix.trim_end_matches('.'));
            } else {
                self.subjects
                    .push_joined(prefix, str::from_utf8(suffix).expect("the supplier wrote a `str`"));
            }
        }
        &self.subjects
    }
}

/// One subject of a record.
#[derive(Debug, Clone, Copy)]
pub(super) struct SubjectExtension<'a> {
    /// The whole extension.
    pub bytes: &'a [u8],
    pub suffix: &'a [u8],
}

/// The subject extensions of `record`, which directly follow its header.
pub(super) fn subject_extensions(record: &[u8]) -> impl Iterator<Item = SubjectExtension<'_>> {
    let mut extensions = record::split(record).map_or(&[][..], |(record, _)| record.extensions);
    std::iter::from_fn(move || {
        let (suffix, rest) = split_extension(extensions)?;
        let bytes = &extensions[..extensions.len() - rest.len()];
        extensions = rest;
        Some(SubjectExtension { bytes, suffix })
    })
}

/// A copy of `record` with only those subjects whose position `is_kept`.
pub(super) fn with_subjects(record: &[u8], is_kept: impl Fn(usize) -> bool) -> Vec<u8> {
    let mut header = Header::read(record).expect("the supplier wrote a whole record");
    let mut copy = vec![0; record::HEADER];
    for (position, subject) in subject_extensions(record).enumerate() {
        if is_kept(position) {
            copy.extend_from_slice(subject.bytes);
        } else {
            header.extension_words -= (subject.bytes.len() / record::ALIGN) as u16;
        }
    }
    copy[..record::HEADER].copy_from_slice(&header.to_bytes());
    copy.extend_from_slice(&record[record::HEADER + subjects_len(record)..]);
    copy
}

/// The size of all subject extensions of `record`.
pub(super) fn subjects_len(record: &[u8]) -> usize {
    subject_extensions(record).map(|extension| extension.bytes.len()).sum()
}
