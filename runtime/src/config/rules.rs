//! Settings that apply only to the subjects that match a pattern.

use std::cmp::Reverse;
use std::net::Ipv4Addr;
use std::time::Duration;

use serde::Deserialize;

use super::check::check_multicast_group;
use super::file;
use super::keys::{KeySource, SubjectKeys};
use crate::base::error::Error;
use crate::base::subject::Pattern;
use crate::event::EventOptions;

/// What the user gave for one pattern, not yet checked: a `[[subject]]` table of the config file, or one call
/// of a builder's method that takes a pattern.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Rule {
    pub pattern: String,
    /// The multicast group to use instead of one from the pool.
    pub multicast_group: Option<Ipv4Addr>,
    pub priority: Option<i16>,
    #[serde(default, deserialize_with = "file::duration")]
    pub ttl: Option<Duration>,
    #[serde(default, deserialize_with = "file::duration")]
    pub delay: Option<Duration>,
    #[serde(rename = "key_file")]
    pub keys: Option<KeySource>,
    pub max_suppliers: Option<usize>,
    pub max_consumers: Option<usize>,
}

/// The patterns among `rules` that have keys of their own, the most specific first.
pub(super) fn subject_keys(rules: &[Rule]) -> Result<Vec<SubjectKeys<'_>>, Error> {
    let mut found = Vec::new();
    for rule in rules {
        if let Some(source) = &rule.keys {
            found.push(SubjectKeys { pattern: Pattern::parse(&rule.pattern)?, source });
        }
    }
    found.sort_by_key(|keys| Reverse(Specificity::of(&keys.pattern)));
    Ok(found)
}

/// How many suppliers and consumers a node accepts for one subject. `None` is no limit.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Admission {
    pub max_suppliers: Option<usize>,
    pub max_consumers: Option<usize>,
}

/// The positions of the rules that give a subject its [`Admission`]. A stream is admitted as a whole, so it may
/// carry only subjects that have the same rules as its pattern.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct LimitRules {
    pub suppliers: Option<usize>,
    pub consumers: Option<usize>,
}

/// All of a node's rules, checked and ready to be looked up by subject. Their keys are in the `Keyring`.
///
/// A supplier's pattern may be looked up in place of a subject. A rule matches it only if it covers all of
/// it.
#[derive(Debug, Clone, Default)]
pub(super) struct Rules {
    /// In the order in which they were given, because the first match decides.
    multicast_groups: Vec<MulticastRule>,
    /// The most specific first, because the most specific match decides.
    options: Vec<OptionsRule>,
}

#[derive(Debug, Clone)]
struct MulticastRule {
    pattern: Pattern,
    address: Ipv4Addr,
}

#[derive(Debug, Clone)]
struct OptionsRule {
    pattern: Pattern,
    options: EventOptions,
    admission: Admission,
}

impl Rules {
    pub fn new(given: &[Rule]) -> Result<Self, Error> {
        let mut rules = Self::default();
        for rule in given {
            let pattern = Pattern::parse(&rule.pattern)?;
            if let Some(address) = rule.multicast_group {
                check_multicast_group("multicast_group", address)?;
                rules.multicast_groups.push(MulticastRule { pattern: pattern.clone(), address });
            }
            let Rule { priority, ttl, delay, max_suppliers, max_consumers, .. } = *rule;
            let options = EventOptions { priority, ttl, delay, ..EventOptions::new() };
            if let Err(why) = options.check() {
                return Err(Error::invalid(format!("for the pattern {:?}, {why}", rule.pattern)));
            }
            let admission = Admission { max_suppliers, max_consumers };
            rules.options.push(OptionsRule { pattern, options, admission });
        }
        rules.options.sort_by_key(|rule| Reverse(Specificity::of(&rule.pattern)));
        Ok(rules)
    }

    /// The multicast group of the first rule that names one and matches `subject`.
    pub fn multicast_group_of(&self, subject: &str) -> Option<Ipv4Addr> {
        let rule = self.multicast_groups.iter().find(|rule| rule.pattern.covers(subject))?;
        Some(rule.address)
    }

    /// Takes each option from the most specific rule that sets it and matches `subject`.
    pub fn options_of(&self, subject: &str) -> EventOptions {
        let mut options = EventOptions::new();
        for rule in self.matching(subject) {
            options = options.or(rule.options);
        }
        options
    }

    /// Takes each limit from the most specific rule that sets it and matches `subject`.
    pub fn admission_of(&self, subject: &str) -> Admission {
        Admission {
            max_suppliers: self.matching(subject).find_map(|rule| rule.admission.max_suppliers),
            max_consumers: self.matching(subject).find_map(|rule| rule.admission.max_consumers),
        }
    }

    /// Which rules [`admission_of`](Self::admission_of) takes the limits of `subject` from.
    pub fn limit_rules_of(&self, subject: &str) -> LimitRules {
        let first = |sets_limit: fn(Admission) -> bool| {
            self.options.iter().position(|rule| sets_limit(rule.admission) && rule.pattern.covers(subject))
        };
        LimitRules {
            suppliers: first(|admission| admission.max_suppliers.is_some()),
            consumers: first(|admission| admission.max_consumers.is_some()),
        }
    }

    /// The patterns of the rules that set options or limits.
    pub fn patterns_with_settings(&self) -> impl Iterator<Item = &Pattern> {
        let has_settings = |rule: &&OptionsRule| {
            rule.options != EventOptions::new() || rule.admission != Admission::default()
        };
        self.options.iter().filter(has_settings).map(|rule| &rule.pattern)
    }

    fn matching(&self, subject: &str) -> impl Iterator<Item = &OptionsRule> {
        self.options.iter().filter(move |rule| rule.pattern.covers(subject))
    }
}

/// Ranks patterns. The fields are compared in order, and the greater pattern is the more specific.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Specificity {
    /// How many levels are not wildcards.
    named_levels: usize,
    /// Whether the pattern has no `#`.
    has_fixed_length: bool,
    levels: usize,
}

impl Specificity {
    fn of(pattern: &Pattern) -> Self {
        let levels = || pattern.as_str().split('.');
        Self {
            named_levels: levels().filter(|level| !matches!(*level, "*" | "#")).count(),
            has_fixed_length: levels().all(|level| level != "#"),
            levels: levels().count(),
        }
    }
}
