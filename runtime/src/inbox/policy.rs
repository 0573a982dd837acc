//! What a consumer has asked of its queue and of its suppliers.

use std::sync::Arc;
use std::time::Duration;

use super::Purpose;
use crate::event::{EventType, Layout, ReplyPath};
use crate::filter::{Facts, FieldPath, Filter, Program, Verdict};
use crate::sorter::{Discard, Load, Order};
use crate::subject::Pattern;

/// What a consumer asks of suppliers, beside its filter.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Demand {
    pub patterns: Vec<Pattern>,
    pub passive: bool,
    /// Whether a full queue drops events, so that no supplier need wait for room in it.
    pub discards: bool,
    /// Whether it wants nothing from suppliers on its own node.
    pub no_local: bool,
    pub capacity: Load,
    pub history: bool,
    pub group: Option<Arc<str>>,
    /// Those of a typed consumer.
    pub types: Vec<EventType>,
    /// Whether it answers requests: those among its types, or with none the structured ones.
    pub replies: bool,
    /// The id of the log that it records into.
    pub recorder: Option<u64>,
    pub purpose: Purpose,
}

impl Demand {
    pub fn matches(&self, subject: &str) -> bool {
        !matches!(self.purpose, Purpose::Ask(_))
            && self.patterns.iter().any(|pattern| pattern.matches(subject))
    }

    /// Whether suppliers give it events that only it can deal with: its share, or requests.
    pub fn is_counted_on(&self) -> bool {
        self.group.is_some() || self.replies
    }

    pub fn pushes_back(&self) -> bool {
        !self.passive && !self.discards
    }
}

/// Replaces one property of the events that match.
#[derive(Debug, Clone)]
pub(crate) struct Mapping<T, F = Filter> {
    pub rules: Vec<(F, T)>,
    /// For events that match no rule and have no value of their own.
    pub default: Option<T>,
}

impl<T, F> Default for Mapping<T, F> {
    fn default() -> Self {
        Self { rules: Vec::new(), default: None }
    }
}

impl<T: Copy> Mapping<T> {
    fn is_empty(&self) -> bool {
        self.rules.is_empty() && self.default.is_none()
    }

    fn compile(&self, layout: &Layout) -> Mapping<T, Program> {
        let rules = self.rules.iter().map(|(filter, value)| (filter.compile(layout), *value)).collect();
        Mapping { rules, default: self.default }
    }
}

impl<T: Copy + Ord> Mapping<T, Program> {
    /// The largest value that matches, or else the event's `own`, or else the default.
    pub fn apply(&self, payload: &[u8], facts: &Facts<'_>, own: Option<T>) -> Option<T> {
        let matching =
            self.rules.iter().filter(|(program, _)| program.eval(payload, facts) == Verdict::Match);
        matching.map(|(_, value)| *value).max().or(own).or(self.default)
    }
}

/// How a consumer's queue treats events.
#[derive(Debug, Clone, Default)]
pub(crate) struct Policy {
    pub order: Order,
    pub discard: Discard,
    /// The field that is an event's key, unless that is each method's own.
    pub key: Option<FieldPath>,
    pub conflate: bool,
    pub lease: Option<Duration>,
    pub reply_path: Option<Arc<dyn ReplyPath>>,
    pub priorities: Mapping<i16>,
    pub lifetimes: Mapping<Duration>,
    pub dead_letters: bool,
    /// The network that a relay takes the events to.
    pub bound_for: Option<u64>,
}

impl Policy {
    /// Whether the queue must index each event, and cannot just line up whole chunks.
    pub fn sorts(&self) -> bool {
        self.order != Order::Fifo
            || self.conflate
            || matches!(self.discard, Discard::LowestPriority | Discard::EarliestDeadline)
    }

    /// Whether each event must be looked at before it is queued.
    pub fn ranks(&self) -> bool {
        self.sorts() || !self.priorities.is_empty() || !self.lifetimes.is_empty()
    }

    pub fn compile(&self, layout: &Layout) -> Option<Rules> {
        self.ranks().then(|| Rules {
            conflates: self.conflate,
            priorities: self.priorities.compile(layout),
            lifetimes: self.lifetimes.compile(layout),
        })
    }
}

/// A policy, compiled for one layout.
#[derive(Debug)]
pub(crate) struct Rules {
    conflates: bool,
    pub priorities: Mapping<i16, Program>,
    pub lifetimes: Mapping<Duration, Program>,
}

impl Rules {
    /// Whether nothing in an event's fields bears on its place in the queue.
    #[inline]
    pub fn is_uniform(&self) -> bool {
        !self.conflates && self.priorities.rules.is_empty() && self.lifetimes.rules.is_empty()
    }
}
