//! The subjects of a sent stream's events.

use fanfare_multicast::record::{self, Header};

use crate::base::subject::has_wildcard;
use crate::base::subject_list::SubjectList;
use crate::event::subjects::{prefix_of, split_extension};

/// Reads the subjects of the records that a supplier of this node has written.
#[derive(Debug, Clone)]
pub(crate) struct SentSubjects {
    /// What all subjects begin with, or `None` on a stream of one subject.
    prefix: Option<Box<str>>,
    /// The subjects of the record that was read last. On a stream of one subject it never changes.
    subjects: SubjectList,
}

impl SentSubjects {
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
