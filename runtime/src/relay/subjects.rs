//! The subjects of a route: their names in the far network, and which of them a far pattern asks for.
//!
//! Subjects and patterns are handled here as lists of their levels, which are the parts between the dots. In
//! a pattern, `*` stands for one level and `#` for any number of levels.

use serde::Deserialize;

use crate::base::error::Error;
use crate::base::limits;
use crate::base::subject::{Pattern, check_subject, has_wildcard};
use crate::event::Renaming;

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
    /// The digest of `rename`.
    renaming: Renaming,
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
        let renaming = Renaming::of(&rename.from, &rename.to);
        Ok(Self { patterns, rename, renaming })
    }

    /// The route's own patterns, in the near network.
    pub fn patterns(&self) -> &[Pattern] {
        &self.patterns
    }

    pub fn renaming(&self) -> Renaming {
        self.renaming
    }

    /// The name that `subject` has in the far network. It is `None` if that name would be empty or reserved.
    fn far_name(&self, subject: &str) -> Option<String> {
        let mut name = String::new();
        self.write_far_name(subject, &mut name).then_some(name)
    }

    /// Replaces `name` by the far name of a `subject` of the route, and returns whether it has one.
    pub fn write_far_name(&self, subject: &str, name: &mut String) -> bool {
        let Some(rest) = subject.strip_prefix(&self.rename.from) else { return false };
        let rest = rest.trim_start_matches('.');
        name.clear();
        name.push_str(&self.rename.to);
        if !name.is_empty() && !rest.is_empty() {
            name.push('.');
        }
        name.push_str(rest);
        !name.is_empty() && name.split('.').next() != Some(RESERVED_LEVEL)
    }

    /// The subject or pattern of the far supplier for a near supplier on `near`. It covers the far name of
    /// each subject that the route takes from that supplier, and is `None` if none has a name.
    pub fn far_stream(&self, near: &str) -> Option<String> {
        if !has_wildcard(near) {
            return self.far_name(near);
        }
        let supplied = levels(near);
        let taken = self.patterns.iter().filter_map(|own| intersect(&levels(own.as_str()), &supplied));
        let renamed = taken.map(|near| self.rename.near_to_far(&near)).filter(|far| !far.is_empty());
        let mut far = renamed.reduce(|one, other| unite(&one, &other))?;
        // A new prefix can leave a `#` in the middle, where no pattern may have one.
        if let Some(hash) = far.iter().position(|level| *level == "#")
            && hash > 0
        {
            far.truncate(hash + 1);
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

/// A pattern that covers every subject which either pattern matches.
fn unite<'a>(one: &[&'a str], other: &[&'a str]) -> Vec<&'a str> {
    if one == other {
        return one.to_vec();
    }
    let pairs = one.iter().zip(other).take_while(|(one, other)| **one != "#" && **other != "#");
    let mut united: Vec<_> = pairs.map(|(one, other)| if one == other { *one } else { "*" }).collect();
    if united.len() < one.len().max(other.len()) {
        united.push("#");
    }
    united
}

#[cfg(test)]
mod tests {
    use super::*;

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
    fn the_far_suppliers_pattern_covers_every_subject_that_the_route_takes_from_a_pattern() {
        let patterns: Vec<_> =
            all_texts(&["a", "b", "*", "#"], 3).iter().flat_map(|text| Pattern::parse(text)).collect();
        let all_subjects = all_texts(&["a", "b"], 4);
        for (old, new) in [("", ""), ("", "b"), ("a", ""), ("a", "b.a")] {
            for (own, second) in patterns.iter().flat_map(|own| [(own, own.as_str()), (own, "a.b.*")]) {
                let rename = Rename { from: old.into(), to: new.into() };
                let Ok(route) = RouteSubjects::new(&[own.to_string(), second.into()], rename) else {
                    continue;
                };
                let is_taken = |subject: &&String| route.patterns.iter().any(|own| own.matches(subject));
                for near in patterns.iter().filter(|near| !near.is_literal()) {
                    let far = route.far_stream(near.as_str()).map(|text| Pattern::parse(&text).unwrap());
                    let taken = all_subjects.iter().filter(|subject| near.matches(subject)).filter(is_taken);
                    for name in taken.filter_map(|subject| route.far_name(subject)) {
                        let is_covered = far.as_ref().is_some_and(|far| far.matches(&name));
                        assert!(is_covered, "{name}: {near} through {route:?} gives {far:?}");
                    }
                }
            }
        }
    }
}
