//! Makes an event's subject from a pattern, by filling each wildcard from one of the event's fields.

use std::borrow::Cow;

use fanfare::{Fields, Pattern, Value};

use super::levels::{LevelError, check_level, check_levels, quote};
use crate::envelope::describe;

/// From this size on, a float may be the rounded form of another integer.
const EXACT_FLOAT_LIMIT: f64 = (1_u64 << f64::MANTISSA_DIGITS) as f64;

/// A pattern with a field for each of its wildcards.
#[derive(Debug)]
pub struct Template {
    parts: Vec<Part>,
}

/// One level of the pattern.
#[derive(Debug)]
enum Part {
    Literal(String),
    /// A `*`, with the path of the field that gives one level.
    OneLevel(String),
    /// A `#`, with the path of the field that gives one level or several.
    Levels(String),
}

/// A pattern that has more or fewer wildcards than there are fields.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error(
    "--subject-field needs one field for each `*` or `#`, but it names {fields} and {pattern} has {wildcards}"
)]
pub struct CountError {
    pattern: Pattern,
    wildcards: usize,
    fields: usize,
}

/// Why a field cannot be a part of a subject.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum FieldError {
    #[error("the event has no field {path:?}, which its subject needs")]
    Missing { path: String },
    #[error("the field {path:?} is {found}, and a subject needs a string, an integer, true or false")]
    WrongType { path: String, found: String },
    #[error("the field {path:?} is {text}, which cannot be in a subject: {cause}")]
    BadLevel { path: String, text: String, cause: LevelError },
}

impl Template {
    /// `paths` must be valid paths to fields.
    pub fn new(pattern: &Pattern, paths: &[String]) -> Result<Self, CountError> {
        let wildcards = pattern.as_str().matches(['*', '#']).count();
        if wildcards != paths.len() {
            return Err(CountError { pattern: pattern.clone(), wildcards, fields: paths.len() });
        }
        let mut paths = paths.iter().cloned();
        let mut next_path = || paths.next().expect("each wildcard has a path");
        let parts = pattern.as_str().split('.').map(|level| match level {
            "*" => Part::OneLevel(next_path()),
            "#" => Part::Levels(next_path()),
            literal => Part::Literal(literal.to_owned()),
        });
        Ok(Self { parts: parts.collect() })
    }

    /// The subject of an event that has these fields.
    pub fn fill(&self, fields: &Fields) -> Result<String, FieldError> {
        let mut subject = String::new();
        for part in &self.parts {
            let text = match part {
                Part::Literal(level) => Cow::from(level),
                Part::OneLevel(path) => field_text(fields, path, check_level)?,
                Part::Levels(path) => field_text(fields, path, check_levels)?,
            };
            if !subject.is_empty() {
                subject.push('.');
            }
            subject.push_str(&text);
        }
        Ok(subject)
    }
}

/// The value at `path` as a text that passes `check`.
fn field_text<'a>(
    fields: &'a Fields,
    path: &str,
    check: fn(&str) -> Result<(), LevelError>,
) -> Result<Cow<'a, str>, FieldError> {
    let text = match fields.select(path).expect("the path was checked with the flags") {
        None => return Err(FieldError::Missing { path: path.to_owned() }),
        Some(Value::String(text)) => Cow::from(text),
        Some(Value::Int(number)) => Cow::from(number.to_string()),
        Some(Value::Bool(flag)) => Cow::from(flag.to_string()),
        // Tools for tables write 608.0 for 608 once its column has a gap.
        Some(Value::Float(number)) if number.fract() == 0.0 && number.abs() < EXACT_FLOAT_LIMIT => {
            Cow::from((*number as i64).to_string())
        }
        Some(other) => {
            return Err(FieldError::WrongType { path: path.to_owned(), found: describe(other) });
        }
    };
    match check(&text) {
        Ok(()) => Ok(text),
        Err(cause) => Err(FieldError::BadLevel { path: path.to_owned(), text: quote(&text), cause }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fill(pattern: &str, paths: &str, json: &str) -> Result<String, String> {
        let paths: Vec<_> = paths.split(',').map(str::to_owned).collect();
        let template = Template::new(&pattern.parse().unwrap(), &paths).map_err(|error| error.to_string())?;
        template.fill(&crate::args::object(json).unwrap()).map_err(|error| error.to_string())
    }

    #[test]
    fn wildcards_are_filled_in_order_from_strings_integers_and_booleans() {
        let json = r#"{"n":-7,"at":{"towns":["Köln"]},"ok":true}"#;
        assert_eq!(fill("*.x.*.*", "at.towns[0],n,ok", json).unwrap(), "Köln.x.-7.true");
    }

    #[test]
    fn a_whole_number_gives_the_same_level_however_it_is_written() {
        let json = r#"{"a":608,"b":608.0,"c":"608","d":-0.0}"#;
        assert_eq!(fill("*.*.*.*", "a,b,c,d", json).unwrap(), "608.608.608.0");
    }

    #[test]
    fn only_the_field_of_a_hash_may_give_several_levels() {
        let json = r#"{"topic":"a.b","n":1}"#;
        assert_eq!(fill("x.*.#", "n,topic", json).unwrap(), "x.1.a.b");
        assert_eq!(fill("#.x", "topic", json).unwrap(), "a.b.x");
        assert!(fill("x.*", "topic", json).unwrap_err().contains("it has a dot"));
    }

    #[test]
    fn a_value_that_is_no_level_is_refused_with_its_field_and_the_cause() {
        for (pattern, value, cause) in [
            ("x.*", r#""""#, "a level is empty"),
            ("x.*", r#""a b""#, "it has ' '"),
            ("x.*", r#""a\u001b""#, r"it has '\u{1b}'"),
            ("x.*", r#""*""#, "the wildcard '*'"),
            ("x.#", r#""a.#""#, "the wildcard '#'"),
            ("x.#", r#""a..b""#, "a level is empty"),
            ("x.#", r#""""#, "a level is empty"),
            ("x.*", "608.5", "is 608.5, and"),
            ("x.*", "1e16", "is 1e16, and"),
            ("x.*", "null", "is null, and"),
            ("x.*", "[1]", "is an array, and"),
        ] {
            let error = fill(pattern, "id", &format!(r#"{{"id":{value}}}"#)).unwrap_err();
            assert!(error.starts_with(r#"the field "id""#) && error.contains(cause), "{error}");
        }
    }
}
