//! The subjects of a route: their new names, and which of them a pattern on the far side asks for.

use std::collections::BTreeSet;

use crate::base::subject::check_subject;
use crate::{Error, Filter, Pattern, limits};

const RESERVED: &str = "_fanfare";

fn levels(text: &str) -> Vec<&str> {
    text.split('.').filter(|level| !level.is_empty()).collect()
}

/// `text`, which starts with the levels `old`, with `new` in their place.
fn replace<'a>(text: &[&'a str], old: &str, new: &'a str) -> Vec<&'a str> {
    levels(new).into_iter().chain(text.iter().copied().skip(levels(old).len())).collect()
}

#[derive(Debug)]
pub(super) struct Subjects {
    pub patterns: Vec<Pattern>,
    old: String,
    new: String,
}

impl Subjects {
    pub fn new(patterns: &[String], (old, new): (String, String)) -> Result<Self, Error> {
        if !(1..=limits::PATTERNS).contains(&patterns.len()) {
            let (count, most) = (patterns.len(), limits::PATTERNS);
            return Err(Error::invalid(format!("it has {count} patterns, and must have from 1 to {most}")));
        }
        [&old, &new].into_iter().filter(|text| !text.is_empty()).try_for_each(|text| check_subject(text))?;
        let parse = |text: &String| {
            let (pattern, near) = (Pattern::parse(text)?, levels(text));
            let cause = match replace(&near, &old, &new).first() {
                _ if !near.starts_with(&levels(&old)) => {
                    format!("does not start with {old:?}, which is to be renamed")
                }
                None => "would be renamed to nothing".into(),
                Some(first) if *first == RESERVED || near[0] == RESERVED => {
                    format!("names subjects under {RESERVED}, which stay in their network")
                }
                Some(_) => return Ok(pattern),
            };
            Err(Error::invalid(format!("the pattern {text:?} {cause}")))
        };
        Ok(Self { patterns: patterns.iter().map(parse).collect::<Result<_, _>>()?, old, new })
    }

    /// The name that `subject` has on the far side. It is `None` if nothing is left of it, or it would be reserved.
    pub fn rename(&self, subject: &str) -> Option<String> {
        let far = replace(&levels(subject), &self.old, &self.new);
        far.first().is_some_and(|first| *first != RESERVED).then(|| far.join("."))
    }

    /// Patterns that cover the route's subjects whose new names match `far`.
    pub fn wanted_by<'a>(&'a self, far: &'a Pattern) -> impl Iterator<Item = Pattern> + 'a {
        let wanted = levels(far.as_str());
        self.patterns.iter().filter_map(move |own| {
            let offered = replace(&levels(own.as_str()), &self.old, &self.new);
            let both = intersect(&offered, &wanted).filter(|_| wanted[0] != RESERVED)?;
            let near =
                Some(replace(&both, &self.new, &self.old).join(".")).filter(|near| !near.is_empty())?;
            // Not every set of subjects has a pattern, and then the route's own covers it.
            Some(Pattern::parse(&near).unwrap_or_else(|_| own.clone()))
        })
    }

    /// A filter that passes at least the subjects that match `wanted`, so that suppliers withhold the others.
    pub fn filter(&self, wanted: &BTreeSet<&str>) -> Filter {
        if self.patterns.iter().all(|own| wanted.contains(own.as_str())) {
            return Filter::all();
        }
        let (mut exact, mut tests) = (Vec::new(), Vec::new());
        for pattern in wanted {
            let without_hash = pattern.contains('#').then(|| levels(&pattern.replace('#', "")).join("."));
            for text in without_hash.iter().map(String::as_str).chain([*pattern]) {
                let text = text.replace('\'', "''");
                if text.contains(['*', '#']) {
                    let text = text.replace('!', "!!").replace('%', "!%").replace('_', "!_");
                    tests.push(format!("$subject LIKE '{}' ESCAPE '!'", text.replace(['*', '#'], "%")));
                } else {
                    exact.push(format!("'{text}'"));
                }
            }
        }
        tests.extend((!exact.is_empty()).then(|| format!("$subject IN ({})", exact.join(","))));
        tests.iter().map(|test| Filter::sql(test).unwrap_or_default()).reduce(Filter::or).unwrap_or_default()
    }
}

/// The levels before and after the `#`, or all and `None`.
fn around_hash<'a, 'b>(pattern: &'b [&'a str]) -> (&'b [&'a str], Option<&'b [&'a str]>) {
    let at = pattern.iter().position(|level| *level == "#");
    at.map_or((pattern, None), |at| (&pattern[..at], Some(&pattern[at + 1..])))
}

/// The stricter level at each place. The shorter is filled up with wildcards, at its front if `from_back`.
fn merge<'a>(one: &[&'a str], other: &[&'a str], from_back: bool) -> Option<Vec<&'a str>> {
    let len = one.len().max(other.len());
    let level = |of: &[&'a str], at: usize| {
        let at = if from_back { (at + of.len()).checked_sub(len) } else { Some(at) };
        at.and_then(|at| of.get(at).copied()).unwrap_or("*")
    };
    let stricter = |at| match (level(one, at), level(other, at)) {
        ("*", level) | (level, "*") => Some(level),
        (one, other) => (one == other).then_some(one),
    };
    (0..len).map(stricter).collect()
}

/// Levels that cover what both match, and are no wider than `offered`.
fn intersect<'a>(offered: &[&'a str], wanted: &[&'a str]) -> Option<Vec<&'a str>> {
    match (around_hash(offered), around_hash(wanted)) {
        ((one, None), (other, None)) => merge(one, other, false).filter(|_| one.len() == other.len()),
        ((fixed, None), (head, Some(tail))) | ((head, Some(tail)), (fixed, None)) => {
            fixed.len().checked_sub(head.len() + tail.len())?;
            merge(&merge(fixed, head, false)?, tail, true)
        }
        ((head, Some(tail)), (other_head, Some(other_tail))) => {
            let (head, tail) = (merge(head, other_head, false)?, merge(tail, other_tail, true)?);
            // In a short subject, one's head and the other's tail can be the same levels.
            Some(if head.is_empty() || tail.is_empty() {
                [head, vec!["#"], tail].concat()
            } else {
                offered.to_vec()
            })
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::event::raw::Matcher;
    use crate::{RawEvent, StructuredEvent};

    fn texts(levels: &[&str], most: usize) -> Vec<String> {
        let grow = |texts: &Vec<String>| {
            Some(
                texts
                    .iter()
                    .flat_map(|text| levels.iter().map(move |level| format!("{text}.{level}")))
                    .collect(),
            )
        };
        let first = levels.iter().map(|level| level.to_string()).collect();
        std::iter::successors(Some(first), grow).take(most).flatten().collect()
    }

    #[test]
    fn a_want_covers_every_subject_whose_new_name_matches_and_none_outside_the_route() {
        let patterns: Vec<_> =
            texts(&["a", "b", "*", "#"], 3).iter().flat_map(|text| Pattern::parse(text)).collect();
        let all = texts(&["a", "b"], 4);
        for (old, new) in [("", ""), ("", "b"), ("a", ""), ("a", "b.a")] {
            let route = |own: &Pattern| Subjects::new(&[own.to_string()], (old.into(), new.into())).ok();
            for (subjects, far) in patterns.iter().filter_map(route).map(|own| (own, &patterns)) {
                let own = &subjects.patterns[0];
                let renamed: Vec<_> = all.iter().map(|subject| subjects.rename(subject)).collect();
                for far in far {
                    let wants: Vec<_> = subjects.wanted_by(far).collect();
                    for (subject, renamed) in all.iter().zip(&renamed) {
                        let is_due =
                            own.matches(subject) && renamed.as_ref().is_some_and(|name| far.matches(name));
                        let is_asked = wants.iter().any(|want| want.matches(subject));
                        let is_exact = !far.as_str().contains('#');
                        let holds =
                            if is_asked { own.matches(subject) && (is_due || !is_exact) } else { !is_due };
                        assert!(holds, "{subject}: {own} as {old:?} to {new:?} for {far} gives {wants:?}");
                    }
                }
            }
        }
    }

    #[test]
    fn the_filter_passes_the_wanted_subjects_whatever_characters_they_have() {
        let subjects = Subjects::new(&["#".into()], Default::default()).unwrap();
        let mut matcher = Matcher::new(subjects.filter(&["it's", "a_%!.*", "b.#", "#.z"].into()));
        let mut passes =
            |subject| matcher.matches(&RawEvent::new(subject, &StructuredEvent::default()).unwrap().parts());
        assert_eq!(["it's", "a_%!.x", "b", "b.c.d", "z", "y.z"].map(&mut passes), [true; 6]);
        assert_eq!(["its", "ax%!.x", "a_x!.x", "bb", "zz"].map(&mut passes), [false; 5]);
    }
}
