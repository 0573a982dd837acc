//! The subjects of one received stream, and how they are read.

use std::sync::Arc;

use fanfare_multicast::receiver::Chunk;
use fanfare_multicast::record;

use crate::base::subject::{Pattern, has_wildcard};
use crate::config::Settings;
use crate::event::{BadSubjects, EventSubjects, KeyCheck, SubjectReader};

/// What the offer of a stream says of its subjects.
#[derive(Debug, Clone)]
pub(super) struct StreamSubjects {
    offered: Arc<str>,
    /// `None` for a stream on one subject.
    reader: Option<Arc<SubjectReader>>,
}

impl StreamSubjects {
    pub fn new(offered: &Arc<str>, settings: &Arc<Settings>) -> Self {
        let pattern = if has_wildcard(offered) { Pattern::parse(offered).ok() } else { None };
        let reader =
            pattern.map(|pattern| Arc::new(SubjectReader::new(pattern, key_check(offered, settings))));
        Self { offered: Arc::clone(offered), reader }
    }

    /// The supplier's subject or pattern.
    pub fn offered(&self) -> &Arc<str> {
        &self.offered
    }

    pub fn reader(&self) -> Option<&Arc<SubjectReader>> {
        self.reader.as_ref()
    }

    /// Reads the subjects of the record with these `extensions` into `out`, as [`SubjectReader::read`] does.
    #[inline]
    pub fn read<'a>(&self, extensions: &'a [u8], out: &mut EventSubjects) -> Result<&'a [u8], BadSubjects> {
        match &self.reader {
            Some(reader) => reader.read(extensions, 0, out),
            None => Ok(extensions),
        }
    }

    /// Whether this node may have another key than the stream's for some of its subjects.
    pub fn may_have_other_keys(&self) -> bool {
        self.reader.as_ref().is_some_and(|reader| reader.checks_keys())
    }

    /// Whether an event in `chunks` has a subject for which this node has another key than the stream's.
    #[cold]
    pub fn any_has_other_key(&self, chunks: &[Chunk]) -> bool {
        let mut subjects = EventSubjects::default();
        for chunk in chunks {
            let mut rest = &chunk.bytes[..];
            while let Some((record, after)) = record::split(rest) {
                if self.read(record.extensions, &mut subjects) == Err(BadSubjects::OtherKey) {
                    return true;
                }
                rest = after;
            }
        }
        false
    }
}

/// Without this check, a peer that lacks a subject's key could send on that subject through a wider pattern.
fn key_check(pattern: &str, settings: &Arc<Settings>) -> Option<KeyCheck> {
    if !settings.keyring.has_subject_keys(pattern) || settings.exceptions_within(pattern).next().is_none() {
        return None;
    }
    let scope = settings.keyring.scope_of(pattern);
    let settings = Arc::clone(settings);
    Some(Box::new(move |subject| settings.keyring.scope_of(subject) == scope))
}
