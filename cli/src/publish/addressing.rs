//! Decides on which subjects an event of the input is sent, when `pub` is given a pattern.

use fanfare::{Pattern, Value, has_wildcard, limits};

use super::levels::{LevelError, check_levels, quote};
use super::template::{FieldError, Template};
use crate::envelope::{Envelope, describe};
use crate::exit::Failure;

/// Where the events of a pattern get their subjects from.
#[derive(Debug)]
pub struct Addressing {
    pattern: Pattern,
    /// The fields of `--subject-field`. Without them, each envelope names its subjects.
    template: Option<Template>,
}

/// Why an event has no subject on which it can be sent.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum SubjectError {
    #[error(transparent)]
    Field(#[from] FieldError),
    #[error("the envelope has no \"subject\", which it needs to be sent on a pattern")]
    Missing,
    #[error("a subject must be a string, but it is {0}")]
    NotText(String),
    #[error("\"subjects\" must be an array of 1 to {} subjects", limits::EVENT_SUBJECTS)]
    NotList,
    #[error("\"subject\" is {0}, which is not among \"subjects\"; leave out one of the two keys")]
    Contradictory(String),
    #[error("the subject {subject} is not valid: {cause}")]
    BadLevel { subject: String, cause: LevelError },
    #[error("the subject {subject} has {chars} characters, and the limit is {}", limits::SUBJECT_CHARS)]
    TooLong { subject: String, chars: usize },
    #[error("the subject {subject} is outside the pattern {pattern}")]
    Outside { subject: String, pattern: Pattern },
}

impl Addressing {
    /// Returns `None` if `subject` is no pattern, so that every event is sent on it.
    pub fn new(subject: &str, fields: &[String], has_envelopes: bool) -> Result<Option<Self>, Failure> {
        if !has_wildcard(subject) && fields.is_empty() {
            return Ok(None);
        }
        let pattern = Pattern::parse(subject)?;
        if !fields.is_empty() {
            let template = Template::new(&pattern, fields).map_err(Failure::invalid)?;
            return Ok(Some(Self { pattern, template: Some(template) }));
        }
        if !has_envelopes {
            return Err(Failure::invalid(format_args!(
                "{pattern} is a pattern, so each event needs a subject; name a field for each wildcard with \
                 --subject-field, or use each envelope's subject with --envelope"
            )));
        }
        Ok(Some(Self { pattern, template: None }))
    }

    /// The one or more subjects of an event.
    pub fn subjects_of(&self, envelope: &Envelope) -> Result<Vec<String>, SubjectError> {
        let subjects = match &self.template {
            Some(template) => vec![template.fill(envelope.event.fields())?],
            None => named_subjects(envelope)?,
        };
        for subject in &subjects {
            self.check(subject)?;
        }
        Ok(subjects)
    }

    fn check(&self, subject: &str) -> Result<(), SubjectError> {
        if let Err(cause) = check_levels(subject) {
            return Err(SubjectError::BadLevel { subject: quote(subject), cause });
        }
        let chars = subject.chars().count();
        if chars > limits::SUBJECT_CHARS {
            return Err(SubjectError::TooLong { subject: quote(subject), chars });
        }
        if !self.pattern.matches(subject) {
            return Err(SubjectError::Outside { subject: quote(subject), pattern: self.pattern.clone() });
        }
        Ok(())
    }
}

/// The envelope's `subjects`, or else its `subject`.
fn named_subjects(envelope: &Envelope) -> Result<Vec<String>, SubjectError> {
    let subject = envelope.subject.as_ref().map(subject_text).transpose()?;
    let Some(list) = &envelope.subjects else {
        return Ok(vec![subject.ok_or(SubjectError::Missing)?]);
    };
    let items = list.as_list().ok_or(SubjectError::NotList)?;
    if !(1..=limits::EVENT_SUBJECTS).contains(&items.len()) {
        return Err(SubjectError::NotList);
    }
    let subjects: Vec<_> = items.iter().map(subject_text).collect::<Result<_, _>>()?;
    // A script that rewrites only `subject` would otherwise have no effect on this event.
    if let Some(subject) = subject
        && !subjects.contains(&subject)
    {
        return Err(SubjectError::Contradictory(quote(&subject)));
    }
    Ok(subjects)
}

fn subject_text(value: &Value) -> Result<String, SubjectError> {
    match value {
        Value::String(text) => Ok(text.clone()),
        other => Err(SubjectError::NotText(describe(other))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{args, envelope};

    fn subjects(pattern: &str, json: &str) -> Result<Vec<String>, String> {
        let addressing = Addressing::new(pattern, &[], true).unwrap().unwrap();
        let envelope = envelope::parse(args::object(json).unwrap()).unwrap();
        addressing.subjects_of(&envelope).map_err(|error| error.to_string())
    }

    #[test]
    fn an_envelope_names_one_subject_or_several() {
        assert_eq!(subjects("a.*", r#"{"subject":"a.x","subjects":null}"#).unwrap(), ["a.x"]);
        assert_eq!(subjects("a.*", r#"{"subjects":["a.x"]}"#).unwrap(), ["a.x"]);
        assert_eq!(subjects("a.*", r#"{"subject":"a.y","subjects":["a.x","a.y"]}"#).unwrap(), ["a.x", "a.y"]);
    }

    #[test]
    fn an_envelope_without_a_usable_subject_is_refused_with_the_cause() {
        let long = format!(r#"{{"subject":"{}"}}"#, "é".repeat(257));
        for (json, cause) in [
            ("{}", r#"has no "subject""#),
            (r#"{"subject":7}"#, "must be a string, but it is 7"),
            (r#"{"subject":"a.*"}"#, "the wildcard '*'"),
            (r#"{"subject":"_fanfare.log"}"#, "outside the pattern #"),
            (r#"{"subjects":[]}"#, "an array of 1 to 64"),
            (r#"{"subjects":"a"}"#, "an array of 1 to 64"),
            (r#"{"subjects":["a",""]}"#, "a level is empty"),
            (r#"{"subject":"c","subjects":["a","b"]}"#, "not among"),
            (&long, "… has 257 characters, and the limit is 256"),
        ] {
            let error = subjects("#", json).unwrap_err();
            assert!(error.contains(cause), "{error}");
        }
    }
}
