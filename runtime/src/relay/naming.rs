//! Decides on which subjects, and through which far suppliers, a route sends each event.
//!
//! A near supplier on a pattern gets one far supplier on a pattern, which keeps its order across subjects. A
//! stream has one encryption key, so subjects that have keys of their own in the far network get a further
//! supplier for each key.

use std::sync::Arc;

use super::route::CheckedRoute;
use crate::config::Settings;
use crate::event::RawEvent;
use crate::event::raw::{Matcher, Parts};

/// Stands between the subjects of a [`FarSubjects`]. No subject contains it.
const SEPARATOR: char = ' ';

/// The subjects of one copy of an event in the far network, in the supplier's order.
#[derive(Debug, Default)]
pub(super) struct FarSubjects(String);

impl FarSubjects {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn bytes(&self) -> usize {
        self.0.capacity()
    }

    pub fn iter(&self) -> impl Iterator<Item = &str> {
        self.0.split_terminator(SEPARATOR)
    }

    fn push(&mut self, subject: &str) {
        self.0.push_str(subject);
        self.0.push(SEPARATOR);
    }
}

/// The subjects of an event that share a key of their own in the far network.
#[derive(Debug)]
pub(super) struct KeyedSubjects {
    /// The pattern that has that key.
    pub pattern: Arc<str>,
    pub subjects: FarSubjects,
}

/// Names the events of one route's suppliers on patterns.
#[derive(Debug)]
pub(super) struct Naming<'a> {
    route: &'a CheckedRoute,
    far_settings: &'a Settings,
    /// Whether any subject has a key of its own in the far network.
    has_far_subject_keys: bool,
    /// The route's filter, or `None` if that passes everything.
    filter: Option<Matcher>,
    /// One far name. It is a field so that its memory is reused.
    name: String,
}

impl<'a> Naming<'a> {
    pub fn new(route: &'a CheckedRoute) -> Self {
        let far_settings: &Settings = &route.far.node.shared().settings;
        Self {
            route,
            far_settings,
            has_far_subject_keys: far_settings.keyring.has_subject_keys("#"),
            filter: if route.filter.is_all() { None } else { Some(Matcher::new(route.filter.clone())) },
            name: String::new(),
        }
    }

    /// The far names of those subjects of `event` that the route takes.
    pub fn far_subjects(&mut self, event: &RawEvent) -> FarSubjects {
        let mut far = FarSubjects::default();
        for subject in event.meta.subjects() {
            // The route's input has already judged the subject that it got the event by.
            let is_taken = subject == event.meta.subject() || self.takes(event, subject);
            if is_taken && self.route.subjects.write_far_name(subject, &mut self.name) {
                far.push(&self.name);
            }
        }
        far
    }

    fn takes(&mut self, event: &RawEvent, subject: &str) -> bool {
        if !self.route.subjects.patterns().iter().any(|pattern| pattern.matches(subject)) {
            return false;
        }
        let Some(filter) = &mut self.filter else { return true };
        let mut parts: Parts<'_> = event.parts();
        parts.subject = subject;
        filter.passes(&parts)
    }

    /// Takes out of `subjects` those that have another key than the far supplier for the near pattern
    /// `stream`.
    pub fn split_off_keyed(&self, stream: &str, subjects: &mut FarSubjects) -> Vec<KeyedSubjects> {
        let mut keyed: Vec<KeyedSubjects> = Vec::new();
        let patterns = self.keyed_patterns(stream);
        if patterns.is_empty() {
            return keyed;
        }
        let keyring = &self.far_settings.keyring;
        for subject in std::mem::take(subjects).iter() {
            let scope = keyring.scope_of(subject);
            let Some(pattern) = patterns.iter().find(|pattern| keyring.scope_of(pattern) == scope) else {
                subjects.push(subject);
                continue;
            };
            let position = keyed.iter().position(|group| group.pattern == *pattern).unwrap_or(keyed.len());
            if position == keyed.len() {
                keyed.push(KeyedSubjects { pattern: Arc::clone(pattern), subjects: FarSubjects::default() });
            }
            keyed[position].subjects.push(subject);
        }
        keyed
    }

    /// The far patterns that give some subjects of the near pattern `stream` another key than the rest.
    pub fn keyed_patterns(&self, stream: &str) -> Vec<Arc<str>> {
        if !self.has_far_subject_keys {
            return Vec::new();
        }
        let Some(far) = self.route.subjects.far_stream(stream) else { return Vec::new() };
        let keyring = &self.far_settings.keyring;
        let common_scope = keyring.scope_of(&far);
        let has_other_key = |pattern: &&str| {
            let scope = keyring.scope_of(pattern);
            scope != common_scope && keyring.scope_of_pattern(pattern) == Some(scope)
        };
        let exceptions = self.far_settings.exceptions_within(&far).map(|pattern| pattern.as_str());
        exceptions.filter(has_other_key).map(Arc::from).collect()
    }
}
