//! The subjects of a route: their names in the far network, and which of them a far pattern asks for.
//!
//! Subjects and patterns are handled here as lists of their levels, which are the parts between the dots. In
//! a pattern, `*` stands for one level and `#` for any number of levels.

use std::collections::BTreeSet;

use serde::Deserialize;

use crate::base::error::Error;
use crate::base::limits;
use crate::base::subject::{Pattern, check_subject};
use crate::filter::Filter;

/// The first level of the library's own subjects, which never leave their network.
const RESERVED_LEVEL: &str = "_fanfare";

/// Replaces the leading levels of a subject. Either side may be empty.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub(super) struct Rename {
    /// The leading levels in the near network.
    pub from: String,
    /// The levels that take their place in the far network.
    pub to: String,
}

impl Rename {
    /// Renames levels that start with `self.from`.
    fn near_to_far<'a>(&'a self, near: &[&'a str]) -> Vec<&'a str> {
        replace_prefix(near, &self.from, &self.to)
    }

    /// Undoes the renaming of levels that start with `self.to`.
    fn far_to_near<'a>(&'a self, far: &[&'a str]) -> Vec<&'a str> {
        replace_prefix(far, &self.to, &self.from)
    }
}

/// The patterns that a route takes from its near network, and how it renames the matching subjects.
#[derive(Debug)]
pub(super) struct RouteSubjects {
    /// There is at least one pattern, and each starts with `rename.from`.
    patterns: Vec<Pattern>,
    rename: Rename,
}

impl RouteSubjects {
    pub fn new(patterns: &[String], rename: Rename) -> Result<Self, Error> {
        if !(1..=limits::PATTERNS).contains(&patterns.len()) {
            return Err(Error::invalid(format!(
                "it has {} patterns, and must have from 1 to {}",
                patterns.len(),
                limits::PATTERNS
            )));
        }
        for prefix in [&rename.from, &rename.to] {
            if !prefix.is_empty() {
                check_subject(prefix)?;
            }
        }
        let patterns = patterns.iter().map(|text| parse_pattern(text, &rename)).collect::<Result<_, _>>()?;
        Ok(Self { patterns, rename })
    }

    /// The route's own patterns, in the near network.
    pub fn patterns(&self) -> &[Pattern] {
        &self.patterns
    }

    /// The name that `subject` has in the far network. It is `None` if that name would be empty or reserved.
    pub fn far_name(&self, subject: &str) -> Option<String> {
        let far = self.rename.near_to_far(&levels(subject));
        if *far.first()? == RESERVED_LEVEL {
            return None;
        }
        Some(far.join("."))
    }

    /// Translates the pattern of a far consumer into near patterns.
    ///
    /// The result covers every subject of the route whose far name matches `far`. It may cover more, but
    /// never a subject outside the route.
    pub fn near_patterns_for<'a>(&'a self, far: &'a Pattern) -> impl Iterator<Item = Pattern> + 'a {
        let wanted = levels(far.as_str());
        self.patterns.iter().filter_map(move |own| {
            if wanted[0] == RESERVED_LEVEL {
                return None;
            }
            let offered = self.rename.near_to_far(&levels(own.as_str()));
            let common = intersect(&offered, &wanted)?;
            let near = self.rename.far_to_near(&common).join(".");
            if near.is_empty() {
                return None;
            }
            // If the common levels make no valid pattern, the route's own pattern covers them.
            Some(Pattern::parse(&near).unwrap_or_else(|_| own.clone()))
        })
    }

    /// A filter that passes at least the subjects that match one of the near patterns in `wanted`.
    ///
    /// The route's consumer is open for all of the route's patterns. Suppliers apply its filter, and so
    /// withhold the subjects that nobody in the far network wants.
    pub fn filter_for(&self, wanted: &BTreeSet<&str>) -> Filter {
        if self.patterns.iter().all(|own| wanted.contains(own.as_str())) {
            return Filter::all();
        }
        let mut conditions = Vec::new();
        let mut exact_subjects = Vec::new();
        for pattern in wanted {
            for variant in like_variants(pattern) {
                let quoted = variant.replace('\'', "''");
                if quoted.contains(['*', '#']) {
                    let escaped = quoted.replace('!', "!!").replace('%', "!%").replace('_', "!_");
                    conditions
                        .push(format!("$subject LIKE '{}' ESCAPE '!'", escaped.replace(['*', '#'], "%")));
                } else {
                    exact_subjects.push(format!("'{quoted}'"));
                }
            }
        }
        if !exact_subjects.is_empty() {
            conditions.push(format!("$subject IN ({})", exact_subjects.join(",")));
        }
        // A condition that is too long to parse becomes the default filter, which passes everything.
        let filters = conditions.iter().map(|condition| Filter::sql(condition).unwrap_or_default());
        filters.reduce(Filter::or).unwrap_or_default()
    }
}

/// Parses one of a route's patterns, and checks that `rename` can be applied to it.
fn parse_pattern(text: &str, rename: &Rename) -> Result<Pattern, Error> {
    let refuse = |cause: &str| Err(Error::invalid(format!("the pattern {text:?} {cause}")));
    let pattern = Pattern::parse(text)?;
    let near = levels(text);
    if !near.starts_with(&levels(&rename.from)) {
        return refuse(&format!("does not start with {:?}, which is to be renamed", rename.from));
    }
    let far = rename.near_to_far(&near);
    if far.is_empty() {
        return refuse("would be renamed to nothing");
    }
    if near[0] == RESERVED_LEVEL || far[0] == RESERVED_LEVEL {
        return refuse(&format!("names subjects under {RESERVED_LEVEL}, which stay in their network"));
    }
    Ok(pattern)
}

/// The texts that SQL's `LIKE` must test for in order to cover `pattern`.
///
/// A `#` can stand for no level at all: `a.#` matches the subject `a`, which `LIKE 'a.%'` does not. So a
/// pattern with a `#` is also tested without that level.
fn like_variants(pattern: &str) -> Vec<String> {
    let mut variants = Vec::new();
    if pattern.contains('#') {
        variants.push(levels(&pattern.replace('#', "")).join("."));
    }
    variants.push(pattern.to_owned());
    variants
}

/// Splits a subject or a pattern at its dots. An empty text has no levels.
fn levels(text: &str) -> Vec<&str> {
    text.split('.').filter(|level| !level.is_empty()).collect()
}

/// Puts the levels of `new` in the place of as many leading levels of `text` as `old` has.
fn replace_prefix<'a>(text: &[&'a str], old: &str, new: &'a str) -> Vec<&'a str> {
    let mut replaced = levels(new);
    replaced.extend(text.iter().skip(levels(old).len()));
    replaced
}

/// The levels of a pattern, split at its `#`. A pattern has at most one.
enum Shape<'a, 'b> {
    /// There is no `#`, so every matching subject has exactly this many levels.
    Fixed(&'b [&'a str]),
    /// The levels before and after the `#`.
    Open { head: &'b [&'a str], tail: &'b [&'a str] },
}

impl<'a, 'b> Shape<'a, 'b> {
    fn of(pattern: &'b [&'a str]) -> Self {
        match pattern.iter().position(|level| *level == "#") {
            Some(hash) => Self::Open { head: &pattern[..hash], tail: &pattern[hash + 1..] },
            None => Self::Fixed(pattern),
        }
    }
}

/// The end at which two lists of levels are lined up.
#[derive(Clone, Copy)]
enum Align {
    Start,
    End,
}

/// Lines up two lists of levels without `#`, and takes the stricter level at each place. The shorter list is
/// padded with `*`. The result is `None` if the lists have different literal levels at one place.
fn merge<'a>(one: &[&'a str], other: &[&'a str], align: Align) -> Option<Vec<&'a str>> {
    let len = one.len().max(other.len());
    let pad = |levels: &[&'a str]| {
        let padding = vec!["*"; len - levels.len()];
        match align {
            Align::Start => [levels, &padding].concat(),
            Align::End => [&padding, levels].concat(),
        }
    };
    let stricter = |pair| match pair {
        ("*", level) | (level, "*") => Some(level),
        (one, other) if one == other => Some(one),
        _ => None,
    };
    pad(one).into_iter().zip(pad(other)).map(stricter).collect()
}

/// A pattern that covers every subject which both patterns match, and that is no wider than `offered`. The
/// result is `None` if no subject matches both.
fn intersect<'a>(offered: &[&'a str], wanted: &[&'a str]) -> Option<Vec<&'a str>> {
    match (Shape::of(offered), Shape::of(wanted)) {
        (Shape::Fixed(one), Shape::Fixed(other)) => {
            if one.len() != other.len() {
                return None;
            }
            merge(one, other, Align::Start)
        }
        (Shape::Fixed(fixed), Shape::Open { head, tail })
        | (Shape::Open { head, tail }, Shape::Fixed(fixed)) => {
            if fixed.len() < head.len() + tail.len() {
                return None;
            }
            let with_head = merge(fixed, head, Align::Start)?;
            merge(&with_head, tail, Align::End)
        }
        (Shape::Open { head, tail }, Shape::Open { head: other_head, tail: other_tail }) => {
            let head = merge(head, other_head, Align::Start)?;
            let tail = merge(tail, other_tail, Align::End)?;
            if head.is_empty() || tail.is_empty() {
                return Some([head, vec!["#"], tail].concat());
            }
            // In a short subject, one pattern's head can overlap the other's tail: `a` matches both `a.#` and
            // `#.a`, but not `a.#.a`. No single pattern says that, so the wider `offered` has to do.
            Some(offered.to_vec())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::structured::StructuredEvent;
    use crate::event::RawEvent;
    use crate::event::raw::Matcher;

    /// Every text of 1 to `max_levels` levels that can be made of `levels`.
    fn all_texts(levels: &[&str], max_levels: usize) -> Vec<String> {
        let mut longest: Vec<String> = levels.iter().map(|level| level.to_string()).collect();
        let mut texts = longest.clone();
        for _ in 1..max_levels {
            longest = longest
                .iter()
                .flat_map(|text| levels.iter().map(move |level| format!("{text}.{level}")))
                .collect();
            texts.extend_from_slice(&longest);
        }
        texts
    }

    #[test]
    fn an_interest_covers_every_subject_whose_new_name_matches_and_none_outside_the_route() {
        let patterns: Vec<_> =
            all_texts(&["a", "b", "*", "#"], 3).iter().flat_map(|text| Pattern::parse(text)).collect();
        let all_subjects = all_texts(&["a", "b"], 4);
        for (old, new) in [("", ""), ("", "b"), ("a", ""), ("a", "b.a")] {
            for own in &patterns {
                let rename = Rename { from: old.into(), to: new.into() };
                let Ok(subjects) = RouteSubjects::new(&[own.to_string()], rename) else { continue };
                let renamed: Vec<_> = all_subjects.iter().map(|subject| subjects.far_name(subject)).collect();
                for far in &patterns {
                    let near: Vec<_> = subjects.near_patterns_for(far).collect();
                    for (subject, renamed) in all_subjects.iter().zip(&renamed) {
                        let is_due =
                            own.matches(subject) && renamed.as_ref().is_some_and(|name| far.matches(name));
                        let is_asked = near.iter().any(|pattern| pattern.matches(subject));
                        let is_exact = !far.as_str().contains('#');
                        let holds =
                            if is_asked { own.matches(subject) && (is_due || !is_exact) } else { !is_due };
                        assert!(holds, "{subject}: {own} as {old:?} to {new:?} for {far} gives {near:?}");
                    }
                }
            }
        }
    }

    #[test]
    fn the_filter_passes_the_wanted_subjects_whatever_characters_they_have() {
        let subjects = RouteSubjects::new(&["#".into()], Rename::default()).unwrap();
        let mut matcher = Matcher::new(subjects.filter_for(&["it's", "a_%!.*", "b.#", "#.z"].into()));
        let mut passes =
            |subject| matcher.matches(&RawEvent::new(subject, &StructuredEvent::default()).unwrap().parts());
        assert_eq!(["it's", "a_%!.x", "b", "b.c.d", "z", "y.z"].map(&mut passes), [true; 6]);
        assert_eq!(["its", "ax%!.x", "a_x!.x", "bb", "zz"].map(&mut passes), [false; 5]);
    }
}
