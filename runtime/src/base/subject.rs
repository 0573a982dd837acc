//! Subjects, and the patterns that match them.

use crate::Error;
use crate::limits::SUBJECT_CHARS;

/// Refuses a name that is empty, too long, or could not be typed and shown as it is.
pub(crate) fn check_name(what: &str, name: &str) -> Result<(), Error> {
    let chars = name.chars().count();
    if chars > SUBJECT_CHARS {
        return Err(Error::invalid(format!(
            "the {what} has {chars} characters, and the limit is {SUBJECT_CHARS}"
        )));
    }
    match name.chars().find(|c| c.is_control() || c.is_whitespace()) {
        Some(bad) => {
            Err(Error::invalid(format!("the {what} {name:?} contains {bad:?}; use visible characters only")))
        }
        None if name.is_empty() => Err(Error::invalid(format!("the {what} is empty"))),
        None => Ok(()),
    }
}

fn check_levels(what: &str, text: &str) -> Result<(), Error> {
    check_name(what, text)?;
    if text.split('.').any(str::is_empty) {
        return Err(Error::invalid(format!(
            "the {what} {text:?} has an empty level; join levels with single dots"
        )));
    }
    Ok(())
}

/// Refuses what cannot be supplied on.
pub(crate) fn check_subject(subject: &str) -> Result<(), Error> {
    check_levels("subject", subject)?;
    if subject.contains(['*', '#']) {
        return Err(Error::invalid(format!(
            "the subject {subject:?} has a wildcard; only consumers use `*` and `#`"
        )));
    }
    Ok(())
}

/// Whether a subject or a pattern is among Fanfare's own.
fn is_reserved(text: &str) -> bool {
    text.starts_with("_fanfare.")
}

/// A set of subjects: `*` is one level, and `#`, first or last, is any number of them.
///
/// Subjects under `_fanfare.` are Fanfare's own, and no wildcard stands for that level.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Pattern(Box<str>);

impl std::str::FromStr for Pattern {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        Self::parse(text)
    }
}

impl std::fmt::Display for Pattern {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl Pattern {
    /// Refuses what a consumer would.
    pub fn parse(text: &str) -> Result<Self, Error> {
        check_levels("pattern", text)?;
        let levels: Vec<_> = text.split('.').collect();
        let rule = if levels.iter().any(|level| level.len() > 1 && level.contains(['*', '#'])) {
            "a wildcard must be a whole level"
        } else if text.matches('#').count() > 1 {
            "`#` may appear only once"
        } else if text.contains(".#.") {
            "`#` must be the first or the last level"
        } else {
            return Ok(Self(text.into()));
        };
        Err(Error::invalid(format!("the pattern {text:?} is not valid: {rule}")))
    }

    /// Its text.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Whether some subject matches both this and `other`, which is a pattern or a subject.
    pub fn overlaps(&self, other: &str) -> bool {
        let agree = |(ours, theirs): (&str, &str)| ours == theirs || ours == "*" || theirs == "*";
        let is_fixed = |(ours, theirs): &(&str, &str)| *ours != "#" && *theirs != "#";
        let fewest = |text: &str| text.split('.').filter(|level| *level != "#").count();
        let long_enough = |open: &str, fixed: &str| {
            fixed.contains('#')
                || (if open.contains('#') {
                    fewest(open) <= fewest(fixed)
                } else {
                    fewest(open) == fewest(fixed)
                })
        };
        // Each end is matched up to the first `#` from that end. One at each end leaves room for both.
        let from_front = self.0.split('.').zip(other.split('.')).take_while(is_fixed).all(agree);
        let from_back = self.0.rsplit('.').zip(other.rsplit('.')).take_while(is_fixed).all(agree);
        is_reserved(&self.0) == is_reserved(other)
            && from_front
            && from_back
            && long_enough(&self.0, other)
            && long_enough(other, &self.0)
    }

    /// Whether `subject` is in the set.
    pub fn matches(&self, subject: &str) -> bool {
        fn walk<'a>(
            pattern: impl Iterator<Item = &'a str>,
            mut subject: impl Iterator<Item = &'a str>,
        ) -> bool {
            for wanted in pattern {
                if wanted == "#" {
                    return true;
                }
                if subject.next().is_none_or(|level| wanted != "*" && wanted != level) {
                    return false;
                }
            }
            subject.next().is_none()
        }
        if is_reserved(subject) != is_reserved(&self.0) {
            false
        } else if self.0.starts_with('#') {
            walk(self.0.rsplit('.'), subject.rsplit('.'))
        } else {
            walk(self.0.split('.'), subject.split('.'))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_matches_exactly_the_subjects_that_it_describes() {
        let subjects = ["a", "A", "b", "a.b", "a.bb", "b.b", "a.b.c", "c.a.b"];
        let cases: [(&str, &[&str]); 8] = [
            ("a", &["a"]),
            ("*", &["a", "A", "b"]),
            ("a.*", &["a.b", "a.bb"]),
            ("*.b.*", &["a.b.c"]),
            ("a.#", &["a", "a.b", "a.bb", "a.b.c"]),
            ("#.b", &["b", "a.b", "b.b", "c.a.b"]),
            ("#.*.b", &["a.b", "b.b", "c.a.b"]),
            ("#", &subjects),
        ];
        for (text, expected) in cases {
            let pattern = Pattern::parse(text).unwrap();
            let matched: Vec<_> = subjects.into_iter().filter(|subject| pattern.matches(subject)).collect();
            assert_eq!(matched, expected, "{text}");
        }
    }

    #[test]
    fn two_patterns_overlap_exactly_if_some_subject_matches_both() {
        let grow = |texts: &[String], levels: &[&str]| -> Vec<String> {
            texts.iter().flat_map(|text| levels.iter().map(move |level| format!("{text}.{level}"))).collect()
        };
        let all = |levels: &[&str], most| {
            let first = levels.iter().map(|level| level.to_string()).collect::<Vec<_>>();
            std::iter::successors(Some(first), |texts| Some(grow(texts, levels)))
                .take(most)
                .flatten()
                .collect::<Vec<_>>()
        };
        let patterns: Vec<_> =
            all(&["a", "b", "*", "#"], 3).iter().flat_map(|text| Pattern::parse(text)).collect();
        let subjects = all(&["a", "b"], 4);
        for (one, other) in patterns.iter().flat_map(|one| patterns.iter().map(move |other| (one, other))) {
            let shared = subjects.iter().any(|subject| one.matches(subject) && other.matches(subject));
            assert_eq!(one.overlaps(other.as_str()), shared, "{one:?} {other:?}");
        }
    }

    #[test]
    fn no_wildcard_stands_for_the_reserved_level() {
        for (text, matches) in [("#", false), ("*.log", false), ("#.log", false), ("_fanfare.#", true)] {
            let pattern = Pattern::parse(text).unwrap();
            assert_eq!(
                [pattern.matches("_fanfare.log"), pattern.overlaps("_fanfare.*")],
                [matches; 2],
                "{text}"
            );
        }
    }

    #[test]
    fn a_bad_pattern_or_subject_is_refused_with_the_rule() {
        let long = "é".repeat(257);
        let cases = [
            ("", "is empty"),
            ("a..b", "empty level"),
            ("a.b*", "whole level"),
            ("#.a.#", "only once"),
            ("a.#.b", "first or the last"),
            ("a b", "visible characters"),
            ("a\u{1b}", "visible characters"),
            (&long, "257 characters, and the limit is 256"),
        ];
        for (text, rule) in cases {
            assert!(Pattern::parse(text).unwrap_err().to_string().contains(rule), "{text}");
        }
        assert!(check_subject(&long[2..]).is_ok());
        assert!(check_subject("a.*").unwrap_err().to_string().contains("wildcard"));
    }
}
