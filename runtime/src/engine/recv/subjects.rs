//! The subjects of one received stream, and how they are read.

use std::sync::Arc;

use fanfare_multicast::receiver::Chunk;
use fanfare_multicast::record;

use crate::base::pattern_set::PatternSet;
use crate::base::subject::{Pattern, has_wildcard};
use crate::config::Settings;
use crate::event::{BadSubjects, EventSubjects, SettingsCheck, SubjectReader};

/// What the offer of a stream says of its subjects.
#[derive(Debug, Clone)]
pub(super) struct StreamSubjects {
    offered: Arc<str>,
    /// `None` for a stream on one subject.
    reader: Option<Arc<SubjectReader>>,
}

impl StreamSubjects {
    pub fn new(offered: &Arc<str>, settings: &Arc<Settings>) -> Self {
        let pattern = if has_wildcard(offered) { Pattern::parse_exact(offered).ok() } else { None };
        let reader =
            pattern.map(|pattern| Arc::new(SubjectReader::new(pattern, settings_check(offered, settings))));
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

    /// Whether this node may have another key or limit than the stream's for some of its subjects.
    pub fn may_have_other_settings(&self) -> bool {
        self.reader.as_ref().is_some_and(|reader| reader.checks_settings())
    }

    /// Why this node's settings refuse an event in `chunks`, if they do.
    #[cold]
    pub fn first_refusal(&self, chunks: &[Chunk]) -> Option<BadSubjects> {
        let mut subjects = EventSubjects::default();
        for chunk in chunks {
            let mut rest = &chunk.bytes[..];
            while let Some((record, after)) = record::split(rest) {
                match self.read(record.extensions, &mut subjects) {
                    Ok(_) | Err(BadSubjects::Invalid) => rest = after,
                    Err(refusal) => return Some(refusal),
                }
            }
        }
        None
    }
}

/// Without this check, a peer that lacks a subject's key, or that its `max_suppliers` keeps out, could send on
/// that subject through a wider pattern.
fn settings_check(pattern: &str, settings: &Arc<Settings>) -> Option<SettingsCheck> {
    let key_scope = settings.keyring.scope_of(pattern);
    let limit_rule = settings.limit_rules_of(pattern).suppliers;
    let has_subject_keys = settings.keyring.has_subject_keys(pattern);
    let mut exceptions: Option<PatternSet> = None;
    for exception in settings.exceptions_within(pattern) {
        if has_subject_keys || settings.limit_rules_of(exception.as_str()).suppliers != limit_rule {
            exceptions.get_or_insert_default().insert(exception);
        }
    }
    let exceptions = exceptions?;
    let settings = Arc::clone(settings);
    Some(Box::new(move |subject| {
        if !exceptions.matches(subject) {
            Ok(())
        } else if settings.keyring.scope_of(subject) != key_scope {
            Err(BadSubjects::OtherKey)
        } else if settings.limit_rules_of(subject).suppliers != limit_rule {
            Err(BadSubjects::OtherLimit)
        } else {
            Ok(())
        }
    }))
}
