//! Settings for the subjects that match a pattern.

use std::cmp::Reverse;
use std::net::Ipv4Addr;
use std::time::Duration;

use serde::Deserialize;

use super::{Source, check_group, file};
use crate::base::subject::Pattern;
use crate::{Error, EventOptions};

/// One `[[subject]]` table.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Rule {
    pub pattern: String,
    #[serde(rename = "multicast_group")]
    pub group: Option<Ipv4Addr>,
    pub priority: Option<i16>,
    #[serde(default, deserialize_with = "file::duration")]
    pub ttl: Option<Duration>,
    #[serde(default, deserialize_with = "file::duration")]
    pub delay: Option<Duration>,
    #[serde(rename = "key_file")]
    pub keys: Option<Source>,
    pub max_suppliers: Option<usize>,
    pub max_consumers: Option<usize>,
}

impl Rule {
    /// The patterns that have keys, the most specific first.
    pub(super) fn keys(rules: &[Self]) -> Result<Vec<(Pattern, &Source)>, Error> {
        let keyed = rules
            .iter()
            .filter_map(|rule| rule.keys.as_ref().map(|keys| Ok((Pattern::parse(&rule.pattern)?, keys))));
        let mut keyed: Vec<_> = keyed.collect::<Result<_, Error>>()?;
        keyed.sort_by_key(|(pattern, _)| Reverse(specificity(pattern)));
        Ok(keyed)
    }
}

/// How many a node accepts for one subject.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Admission {
    pub max_suppliers: Option<usize>,
    pub max_consumers: Option<usize>,
}

/// Rules that are checked.
#[derive(Debug, Clone, Default)]
pub(super) struct Rules {
    /// In the order in which they were given.
    groups: Vec<(Pattern, Ipv4Addr)>,
    /// The most specific first.
    options: Vec<(Pattern, EventOptions, Admission)>,
}

impl Rules {
    pub fn new(given: &[Rule]) -> Result<Self, Error> {
        let mut rules = Self::default();
        for &Rule { pattern: ref text, group, priority, ttl, delay, max_suppliers, max_consumers, .. } in
            given
        {
            let pattern = Pattern::parse(text)?;
            if let Some(group) = group {
                rules.groups.push((pattern.clone(), check_group("multicast_group", group)?));
            }
            let options = EventOptions { priority, ttl, delay, ..EventOptions::new() };
            options.check().map_err(|why| Error::invalid(format!("for the pattern {text:?}, {why}")))?;
            rules.options.push((pattern, options, Admission { max_suppliers, max_consumers }));
        }
        rules.options.sort_by_key(|(pattern, ..)| Reverse(specificity(pattern)));
        Ok(rules)
    }

    pub fn group_of(&self, subject: &str) -> Option<Ipv4Addr> {
        self.groups.iter().find(|(pattern, _)| pattern.matches(subject)).map(|(_, group)| *group)
    }

    /// Each setting from the most specific matching pattern that has it.
    pub fn options_of(&self, subject: &str) -> EventOptions {
        self.matching(subject).fold(EventOptions::new(), |so_far, (_, options, _)| so_far.or(*options))
    }

    /// Likewise.
    pub fn admission_of(&self, subject: &str) -> Admission {
        Admission {
            max_suppliers: self.matching(subject).find_map(|(.., admission)| admission.max_suppliers),
            max_consumers: self.matching(subject).find_map(|(.., admission)| admission.max_consumers),
        }
    }

    fn matching(&self, subject: &str) -> impl Iterator<Item = &(Pattern, EventOptions, Admission)> {
        self.options.iter().filter(move |(pattern, ..)| pattern.matches(subject))
    }
}

/// More named levels are more specific, then a fixed number of levels, then more levels.
fn specificity(pattern: &Pattern) -> (usize, bool, usize) {
    let levels = || pattern.as_str().split('.');
    let named = levels().filter(|level| !matches!(*level, "*" | "#")).count();
    (named, levels().all(|level| level != "#"), levels().count())
}
