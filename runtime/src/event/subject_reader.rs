//! Reads and checks the subjects that the records of a supplier on a pattern name.
//!
//! The subjects come from a peer, so each is checked whenever it is read. Nothing is remembered between
//! events, and so memory does not grow with the number of subjects.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use arrayvec::ArrayString;

use super::ascii_levels::AsciiLevels;
use super::subject_matcher::SubjectMatcher;
use super::subjects::split_extension;
use crate::base::error::Error;
use crate::base::limits;
use crate::base::subject::{Pattern, check_subject};

/// An event's only subject needs no allocation if it has at most this many bytes.
const INLINE_BYTES: usize = 40;

/// Stands between the subjects of a list. No subject contains it.
const SEPARATOR: char = ' ';

/// The subjects of one event.
#[derive(Debug, Clone, Default)]
pub(crate) enum EventSubjects {
    /// The event has the one subject that its supplier was opened on.
    #[default]
    OfSupplier,
    Inline(ArrayString<INLINE_BYTES>),
    /// Several subjects, or one that is long or not ASCII.
    Listed(Arc<JoinedSubjects>),
}

#[derive(Debug, Clone, Default)]
pub(crate) struct JoinedSubjects {
    /// The subjects in order, joined by [`SEPARATOR`].
    text: String,
    /// Where in `text` the subject is that the consumer gets the event by.
    own: Range<usize>,
}

impl EventSubjects {
    /// Checks and copies the subjects in `text`, as [`joined`](Self::joined) gives them. Unless `own` is one
    /// of them, the event has only its supplier's subject.
    pub fn from_joined(text: &str, own: &str) -> Result<Self, Error> {
        if text.is_empty() {
            return Ok(Self::OfSupplier);
        }
        let mut own_range = None;
        let mut start = 0;
        for (index, subject) in text.split(SEPARATOR).enumerate() {
            if index == limits::EVENT_SUBJECTS {
                return Err(Error::invalid(format!("it has more than the limit of {index} subjects")));
            }
            check_subject(subject)?;
            if subject == own {
                own_range = Some(start..start + subject.len());
            }
            start += subject.len() + SEPARATOR.len_utf8();
        }
        match own_range {
            Some(own) => Ok(Self::Listed(Arc::new(JoinedSubjects { text: text.into(), own }))),
            None => Ok(Self::OfSupplier),
        }
    }

    /// All subjects joined by [`SEPARATOR`] if there are several, and otherwise the empty text.
    #[inline]
    pub fn joined(&self) -> &str {
        match self {
            Self::Listed(list) if list.own.len() < list.text.len() => &list.text,
            _ => "",
        }
    }

    /// The subject that the consumer gets the event by. `of_supplier` is its supplier's subject or pattern.
    #[inline]
    pub fn own<'a>(&'a self, of_supplier: &'a str) -> &'a str {
        match self {
            Self::OfSupplier => of_supplier,
            Self::Inline(subject) => subject,
            Self::Listed(list) => &list.text[list.own.clone()],
        }
    }

    /// All subjects, in the supplier's order.
    pub fn all<'a>(&'a self, of_supplier: &'a str) -> impl Iterator<Item = &'a str> + Clone {
        let text = match self {
            Self::Listed(list) => &list.text,
            Self::OfSupplier | Self::Inline(_) => self.own(of_supplier),
        };
        text.split(SEPARATOR)
    }

    /// The first subject that `is_wanted`, with its position.
    #[inline]
    pub fn find<'a>(
        &'a self,
        of_supplier: &'a str,
        is_wanted: impl Fn(&str) -> bool,
    ) -> Option<(u8, &'a str)> {
        if let Self::Listed(list) = self {
            return (0..=u8::MAX).zip(list.text.split(SEPARATOR)).find(|(_, subject)| is_wanted(subject));
        }
        let subject = self.own(of_supplier);
        is_wanted(subject).then_some((0, subject))
    }
}

/// Why the subjects of an event are refused.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum BadSubjects {
    /// There is none, there are too many, or one is no subject of the supplier's pattern.
    Invalid,
    /// This node protects one of them with another key than the stream's.
    OtherKey,
    /// This node limits the suppliers of one of them by a rule that the stream was not admitted under.
    OtherLimit,
}

/// Refuses a subject for which this node has other settings than for the stream that it came in.
pub(crate) type SettingsCheck = Box<dyn Fn(&str) -> Result<(), BadSubjects> + Send + Sync>;

/// Reads the subjects of one stream's records.
pub(crate) struct SubjectReader {
    matcher: SubjectMatcher,
    /// `None` if all subjects of the pattern have the stream's settings.
    settings_check: Option<SettingsCheck>,
}

impl SubjectReader {
    pub fn new(pattern: Pattern, settings_check: Option<SettingsCheck>) -> Self {
        Self { matcher: SubjectMatcher::new(pattern), settings_check }
    }

    pub fn checks_settings(&self) -> bool {
        self.settings_check.is_some()
    }

    /// Reads the subjects with which a record's `extensions` begin into `out`, and returns the other
    /// extensions. `own` is the position of the subject that the consumer gets the event by.
    ///
    /// `out` must be new, or last have been filled by this reader, which reuses what it holds.
    #[inline]
    pub fn read<'a>(
        &self,
        extensions: &'a [u8],
        own: u8,
        out: &mut EventSubjects,
    ) -> Result<&'a [u8], BadSubjects> {
        let (suffix, rest) = split_extension(extensions).ok_or(BadSubjects::Invalid)?;
        if split_extension(rest).is_none()
            && self.matcher.prefix().len() + suffix.len() <= INLINE_BYTES
            && let Some(levels) = AsciiLevels::parse(suffix)
        {
            self.read_inline(levels, out)?;
            return Ok(rest);
        }
        self.read_list(extensions, own, out)
    }

    #[inline]
    fn read_inline(&self, suffix: AsciiLevels<'_>, out: &mut EventSubjects) -> Result<(), BadSubjects> {
        if !matches!(out, EventSubjects::Inline(_)) {
            *out = EventSubjects::Inline(
                ArrayString::from(self.matcher.prefix()).map_err(|_| BadSubjects::Invalid)?,
            );
        }
        let EventSubjects::Inline(subject) = out else { return Err(BadSubjects::Invalid) };
        subject.truncate(self.matcher.prefix().len());
        subject.push_str(suffix.text);
        self.check_place(subject, Some(suffix))
    }

    #[inline(never)]
    fn read_list<'a>(
        &self,
        mut extensions: &'a [u8],
        own: u8,
        out: &mut EventSubjects,
    ) -> Result<&'a [u8], BadSubjects> {
        // The last event's list is reused, unless the application has kept that event.
        let mut shared = match std::mem::take(out) {
            EventSubjects::Listed(list) if Arc::strong_count(&list) == 1 => list,
            _ => Arc::default(),
        };
        let list = Arc::make_mut(&mut shared);
        list.text.clear();
        let mut count = 0;
        while let Some((suffix, rest)) = split_extension(extensions) {
            if count == limits::EVENT_SUBJECTS {
                return Err(BadSubjects::Invalid);
            }
            if count > 0 {
                list.text.push(SEPARATOR);
            }
            let start = list.text.len();
            self.append(suffix, &mut list.text)?;
            if count <= usize::from(own) {
                list.own = start..list.text.len();
            }
            count += 1;
            extensions = rest;
        }
        *out = EventSubjects::Listed(shared);
        Ok(extensions)
    }

    /// Appends the subject with this `suffix` to `text`, and checks it.
    fn append(&self, suffix: &[u8], text: &mut String) -> Result<(), BadSubjects> {
        let start = text.len();
        if suffix.is_empty() {
            text.push_str(self.matcher.prefix().trim_end_matches('.'));
        } else {
            text.push_str(self.matcher.prefix());
            text.push_str(std::str::from_utf8(suffix).map_err(|_| BadSubjects::Invalid)?);
        }
        let subject = &text[start..];
        let levels = AsciiLevels::parse(suffix);
        let is_surely_valid = levels.is_some() && subject.len() <= limits::SUBJECT_CHARS;
        if !is_surely_valid && check_subject(subject).is_err() {
            return Err(BadSubjects::Invalid);
        }
        self.check_place(subject, levels)
    }

    /// Checks that a valid `subject` belongs in the stream.
    #[inline]
    fn check_place(&self, subject: &str, suffix: Option<AsciiLevels<'_>>) -> Result<(), BadSubjects> {
        let is_in_pattern = match suffix {
            Some(suffix) => self.matcher.matches_valid(subject, suffix.count),
            None => self.matcher.pattern().matches(subject),
        };
        if !is_in_pattern {
            return Err(BadSubjects::Invalid);
        }
        self.settings_check.as_ref().map_or(Ok(()), |check| check(subject))
    }
}

impl fmt::Debug for SubjectReader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SubjectReader").field("pattern", self.matcher.pattern()).finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use fanfare_multicast::record::ALIGN;

    use super::*;
    use crate::event::subjects::{extension_words, write_extension};

    fn reader(pattern: &str) -> SubjectReader {
        SubjectReader::new(Pattern::parse(pattern).unwrap(), None)
    }

    fn extensions(suffixes: &[&[u8]]) -> Vec<u8> {
        let mut bytes = Vec::new();
        for suffix in suffixes {
            let start = bytes.len();
            bytes.resize(start + extension_words(suffix.len()) * ALIGN, 0);
            write_extension(suffix, &mut bytes[start..]);
        }
        bytes
    }

    #[test]
    fn subjects_of_every_form_are_read_one_after_another() {
        let reader = reader("a.#");
        let long = "x".repeat(limits::SUBJECT_CHARS - 2);
        let mut subjects = EventSubjects::default();
        for suffix in ["b.c", "b", &long, "é", "d", "", &long[..38], &long[..39]] {
            reader.read(&extensions(&[suffix.as_bytes()]), 0, &mut subjects).unwrap();
            assert_eq!(subjects.own(""), format!("a.{suffix}").trim_end_matches('.'));
        }
        reader.read(&extensions(&[b"b", b"c", b"d"]), 1, &mut subjects).unwrap();
        assert_eq!(subjects.own(""), "a.c");
        assert!(subjects.all("").eq(["a.b", "a.c", "a.d"]));
    }

    #[test]
    fn a_subject_that_is_missing_invalid_or_outside_the_pattern_is_refused() {
        let long = vec![b'x'; limits::SUBJECT_CHARS];
        let too_many = vec![&b"b"[..]; limits::EVENT_SUBJECTS + 1];
        let cases: [(&str, &[&[u8]]); 17] = [
            ("a.#", &[]),
            ("a.#", &[b"\xff"]),
            ("a.#", &[b"b c"]),
            ("a.#", &[b"b\0c"]),
            ("a.#", &["b\u{a0}".as_bytes()]),
            ("a.#", &[b"*"]),
            ("a.#", &[b"b..c"]),
            ("a.#", &[b"b."]),
            ("a.#", &[&long]),
            ("a.#", &too_many),
            ("a.#", &[b"b", b"#"]),
            ("a.*", &[b""]),
            ("a.*", &[b"b.c"]),
            ("a.*.*.#", &[b"b"]),
            ("a.*.c", &[b"b.d"]),
            ("#", &[b""]),
            ("#", &[b"_fanfare.log"]),
        ];
        for (pattern, suffixes) in cases {
            let bytes = extensions(suffixes);
            let read = reader(pattern).read(&bytes, 0, &mut EventSubjects::default());
            assert_eq!(read, Err(BadSubjects::Invalid), "{pattern} {suffixes:?}");
        }
    }
}
