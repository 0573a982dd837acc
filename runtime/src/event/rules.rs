//! The priorities and lifetimes that a consumer gives events by its own rules.

use std::time::Duration;

use crate::data::Layout;
use crate::filter::{Filter, FilterContext, Program, Verdict};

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
    pub fn is_empty(&self) -> bool {
        self.rules.is_empty() && self.default.is_none()
    }

    pub fn compile(&self, layout: &Layout) -> Mapping<T, Program> {
        let rules = self.rules.iter().map(|(filter, value)| (filter.compile(layout), *value)).collect();
        Mapping { rules, default: self.default }
    }
}

impl<T: Copy + Ord> Mapping<T, Program> {
    /// The largest value that matches, or else the event's `own`, or else the default.
    pub fn apply(&self, payload: &[u8], facts: &FilterContext<'_>, own: Option<T>) -> Option<T> {
        let matching =
            self.rules.iter().filter(|(program, _)| program.eval(payload, facts) == Verdict::Match);
        matching.map(|(_, value)| *value).max().or(own).or(self.default)
    }
}

/// A policy, compiled for one layout.
#[derive(Debug)]
pub(crate) struct Rules {
    pub conflates: bool,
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
