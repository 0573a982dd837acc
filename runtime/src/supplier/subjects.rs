//! The subjects that a supplier may send on, and those of the event that it is sending.

use fanfare_multicast::record::ALIGN;
use fanfare_multicast::seal::KeyScope;

use super::error::{SubjectError, SubjectErrorKind};
use crate::base::error::Error;
use crate::base::limits;
use crate::base::pattern_set::PatternSet;
use crate::base::subject::{Pattern, check_subject, has_wildcard, subject_fault};
use crate::base::subject_list::SubjectList;
use crate::config::{LimitRules, Settings};
use crate::event::SubjectMatcher;
use crate::event::subjects::{extension_words, prefix_of, write_extension};

/// The subjects that a view names for its events.
#[derive(Debug, Clone, Copy)]
pub(super) enum Named<'a> {
    /// None, which suits only a supplier of one subject.
    Nothing,
    One(&'a str),
    /// No subject in particular, for a report of loss that bears on the whole stream.
    Any,
    /// Those from `start` to before `end` in the supplier's list.
    Listed {
        start: usize,
        end: usize,
    },
}

/// What a supplier on a pattern knows of its subjects.
#[derive(Debug)]
struct PatternRules {
    matcher: SubjectMatcher,
    /// The keys that protect the stream.
    key_scope: KeyScope,
    limit_rules: LimitRules,
    /// The patterns of the settings that give keys, options or limits to only a part of the supplier's
    /// subjects. It is `None` if all subjects are alike.
    exceptions: Option<PatternSet>,
}

impl PatternRules {
    #[inline]
    fn is_exception(&self, subject: &str) -> bool {
        self.exceptions.as_ref().is_some_and(|exceptions| exceptions.matches(subject))
    }

    /// What a record carries of `subject`, if an event may be sent on it.
    fn check<'a>(&self, subject: &'a str, settings: &Settings) -> Result<&'a [u8], SubjectError> {
        let Some(suffix) = self.matcher.suffix_of(subject) else { return Err(not_matched(subject)) };
        if self.is_exception(subject) {
            if settings.keyring.scope_of(subject) != self.key_scope {
                return Err(SubjectError::new(SubjectErrorKind::OtherKey, subject));
            }
            if settings.limit_rules_of(subject) != self.limit_rules {
                return Err(SubjectError::new(SubjectErrorKind::OtherLimit, subject));
            }
        }
        Ok(suffix)
    }
}

#[inline]
fn push_extension(suffix: &[u8], extensions: &mut Vec<u8>) {
    let start = extensions.len();
    extensions.resize(start + extension_words(suffix.len()) * ALIGN, 0);
    write_extension(suffix, &mut extensions[start..]);
}

/// Says why a supplier's subject or pattern does not match `subject`.
#[cold]
fn not_matched(subject: &str) -> SubjectError {
    match subject_fault(subject) {
        Some(fault) => SubjectError::invalid(subject, fault),
        None => SubjectError::new(SubjectErrorKind::Outside, subject),
    }
}

/// Nothing here grows with the number of subjects that have been used.
#[derive(Debug)]
pub(super) struct Subjects {
    /// The supplier's subject or pattern.
    opened_on: Box<str>,
    /// `None` for a supplier of one subject.
    rules: Option<PatternRules>,
    /// The subjects that `to_each` was given for the views that exist, the outermost view's first.
    listed: SubjectList,
    /// The subjects of the event on the slow path. For a supplier of one subject they never change.
    selected: SubjectList,
    /// The extensions with which that event's record begins. A supplier of one subject has none.
    extensions: Vec<u8>,
}

impl Subjects {
    /// Refuses a `text` that is neither a subject nor a pattern.
    pub fn new(text: &str, settings: &Settings) -> Result<Self, Error> {
        let rules = if has_wildcard(text) {
            let matcher = SubjectMatcher::new(Pattern::parse(text)?);
            let mut exceptions: Option<PatternSet> = None;
            for pattern in settings.exceptions_within(text) {
                exceptions.get_or_insert_default().insert(pattern);
            }
            Some(PatternRules {
                matcher,
                key_scope: settings.keyring.scope_of(text),
                limit_rules: settings.limit_rules_of(text),
                exceptions,
            })
        } else {
            check_subject(text)?;
            None
        };
        Ok(Self {
            opened_on: text.into(),
            rules,
            listed: SubjectList::default(),
            selected: SubjectList::of(text),
            extensions: Vec::new(),
        })
    }

    pub fn opened_on(&self) -> &str {
        &self.opened_on
    }

    pub fn is_pattern(&self) -> bool {
        self.rules.is_some()
    }

    /// What a record carries of `subject`, if the fast path may send on it.
    #[inline]
    pub fn plain_suffix_of<'a>(&self, subject: &'a str) -> Option<&'a [u8]> {
        let rules = self.rules.as_ref()?;
        let suffix = rules.matcher.suffix_of(subject)?;
        if rules.is_exception(subject) { None } else { Some(suffix) }
    }

    /// Puts `subjects` into the list from `start` on, without repeats, and returns where they end.
    ///
    /// It takes at most one more than an event may have, which is enough to refuse the send.
    pub fn list(&mut self, start: usize, subjects: impl IntoIterator<Item: AsRef<str>>) -> usize {
        self.listed.truncate(start);
        for subject in subjects {
            let subject = subject.as_ref();
            if !self.listed.iter().skip(start).any(|earlier| earlier == subject) {
                self.listed.push(subject);
            }
            if self.listed.len() - start > limits::EVENT_SUBJECTS {
                break;
            }
        }
        self.listed.len()
    }

    /// Checks the subjects that a send has `named`, and makes them the [selected](Self::selected) ones.
    #[inline]
    pub fn select(&mut self, named: Named<'_>, settings: &Settings) -> Result<(), SubjectError> {
        if self.rules.is_none() && matches!(named, Named::Nothing | Named::Any) {
            return Ok(());
        }
        self.select_named(named, settings)
    }

    fn select_named(&mut self, named: Named<'_>, settings: &Settings) -> Result<(), SubjectError> {
        let (one, range) = match named {
            Named::Nothing => (None, 0..0),
            Named::Any => {
                self.select_placeholder();
                return Ok(());
            }
            Named::One(subject) => (Some(subject), 0..0),
            Named::Listed { start, end } => (None, start..end),
        };
        let Self { rules, listed, selected, extensions, .. } = self;
        let own = rules.as_ref().map_or_else(|| selected.get(0), |rules| rules.matcher.pattern().as_str());
        if one.is_none() && range.is_empty() {
            return Err(SubjectError::new(SubjectErrorKind::Missing, own));
        }
        if range.len() > limits::EVENT_SUBJECTS {
            return Err(SubjectError::new(SubjectErrorKind::TooMany, own));
        }
        let mut subjects = one.into_iter().chain(range.map(|index| listed.get(index)));

        let Some(rules) = rules else {
            let other = subjects.find(|subject| *subject != selected.get(0));
            return other.map_or(Ok(()), |other| Err(not_matched(other)));
        };
        selected.clear();
        extensions.clear();
        for subject in subjects {
            push_extension(rules.check(subject, settings)?, extensions);
            selected.push(subject);
        }
        Ok(())
    }

    /// Selects the pattern with `_` for each wildcard, because every record of its stream names a subject.
    #[cold]
    fn select_placeholder(&mut self) {
        let Some(rules) = &self.rules else { return };
        let pattern = rules.matcher.pattern().as_str();
        let subject = pattern.replace(['*', '#'], "_");
        self.selected = SubjectList::of(&subject);
        self.extensions.clear();
        push_extension(&subject.as_bytes()[prefix_of(pattern).len()..], &mut self.extensions);
    }

    /// The subjects of the event that is being sent.
    #[inline]
    pub fn selected(&self) -> &SubjectList {
        &self.selected
    }

    /// The extensions that name the selected subjects in a record.
    #[inline]
    pub fn extensions(&self) -> &[u8] {
        &self.extensions
    }

    /// The first selected subject, if the settings may give it other options than the rest of the pattern.
    #[inline]
    pub fn selected_exception(&self) -> Option<&str> {
        let rules = self.rules.as_ref()?;
        Some(self.selected.get(0)).filter(|subject| rules.is_exception(subject))
    }
}
