//! A consumer's settings as a plain value.

use std::time::Duration;

use crate::engine::Subscription;
use crate::filter::{FieldPath, Filter, FilterError, IntoFilter};
use crate::inbox::{Demand, Policy};
use crate::schema::Method;
use crate::sorter::{Discard, Load, Order};
use crate::subject::Pattern;
use crate::{Error, limits};

/// Settings that many consumers can share and refine. Give them to
/// [`ConsumerBuilder::options`](super::ConsumerBuilder::options), which has the same methods.
///
/// A setting that is wrong is reported when a consumer opens.
#[derive(Debug, Clone)]
#[must_use]
pub struct ConsumerOptions {
    filter: Filter,
    policy: Policy,
    capacity: Load,
    passive: bool,
    no_local: bool,
    /// The first text that did not parse.
    error: Option<FilterError>,
}

impl Default for ConsumerOptions {
    fn default() -> Self {
        let capacity = Load { events: limits::QUEUE_EVENTS as u64, bytes: limits::QUEUE_BYTES as u64 };
        Self {
            filter: Filter::all(),
            policy: Policy::default(),
            capacity,
            passive: false,
            no_local: false,
            error: None,
        }
    }
}

/// Declares each setting as a method of both the options and the builder.
macro_rules! settings {
    ($($(#[$doc:meta])* fn $name:ident($options:ident $(, $argument:ident: $type:ty)*) $body:block)*) => {
        impl ConsumerOptions {$(
            $(#[$doc])*
            pub fn $name(mut self $(, $argument: $type)*) -> Self {
                let $options = &mut self;
                $body
                self
            }
        )*}

        impl super::ConsumerBuilder {$(
            $(#[$doc])*
            pub fn $name(mut self $(, $argument: $type)*) -> Self {
                self.options = self.options.$name($($argument),*);
                self
            }
        )*}
    };
}

settings! {
    /// Keeps only events that match: an SQL selector such as `price > 100`, or any [`Filter`].
    /// Each further filter narrows the earlier ones. By default every event is kept.
    fn filter(options, filter: impl IntoFilter) {
        if let Some(filter) = options.accept(filter.into_filter()) {
            options.filter = std::mem::take(&mut options.filter).and(filter);
        }
    }

    /// Like [`filter`](Self::filter), in Extended TCL, such as `$price > 100`.
    fn etcl(options, constraint: &str) {
        if let Some(filter) = options.accept(Filter::etcl(constraint)) {
            *options = std::mem::take(options).filter(filter);
        }
    }

    /// The most events in the queue. The default is 65,536. [`discard`](Self::discard) says what
    /// happens at the limit.
    fn capacity(options, events: usize) {
        options.capacity.events = events as u64;
    }

    /// The most memory that the queue keeps alive. The default is 64 MiB. An empty queue takes one
    /// event or sequence of any size.
    fn capacity_bytes(options, bytes: usize) {
        options.capacity.bytes = bytes as u64;
    }

    /// What a full queue drops. The default is [`Discard::Never`], which holds the suppliers back.
    fn discard(options, discard: Discard) {
        options.policy.discard = discard;
    }

    /// The order in which queued events are delivered. The default is [`Order::Fifo`].
    fn order(options, order: Order) {
        options.policy.order = order;
    }

    /// Keeps only the newest queued event for each subject, method and `#[key]`. It takes the place
    /// of the one that it replaces. Events with no key, and atomic sequences, are never replaced.
    fn conflate(options) {
        options.policy.conflate = Some(None);
    }

    /// Like [`conflate`](Self::conflate), with the field at this path as the key.
    fn conflate_by(options, field: &str) {
        options.policy.conflate = Some(options.accept(FieldPath::parse(field)));
    }

    /// Gives events that match `filter` this priority. Of several that match, the largest wins.
    fn priority_for(options, filter: impl IntoFilter, priority: i16) {
        let rule = options.accept(filter.into_filter()).map(|filter| (filter, priority));
        options.policy.priorities.rules.extend(rule);
    }

    /// The priority of events that have none of their own and match no such rule. The default is 0.
    fn default_priority(options, priority: i16) {
        options.policy.priorities.default = Some(priority);
    }

    /// Gives events that match `filter` this lifetime from their sending. Of several, the longest wins.
    fn ttl_for(options, filter: impl IntoFilter, ttl: Duration) {
        let rule = options.accept(filter.into_filter()).map(|filter| (filter, ttl));
        options.policy.lifetimes.rules.extend(rule);
    }

    /// The lifetime of events that have none of their own and match no such rule. By default they have none.
    fn default_ttl(options, ttl: Duration) {
        options.policy.lifetimes.default = Some(ttl);
    }

    /// No supplier waits for the consumer, to send or to close. Under [`Discard::Never`], what it has
    /// no room for is reported as lost.
    fn passive(options) {
        options.passive = true;
    }

    /// Skips the suppliers of the consumer's own node. Their events are not counted.
    fn no_local(options) {
        options.no_local = true;
    }
}

/// Refuses a filter that is too large, or that could never match the methods of a typed consumer.
pub(super) fn check_filter(filter: &Filter, expected: Option<&[Method]>) -> Result<(), Error> {
    filter
        .check_limits()
        .and_then(|()| expected.map_or(Ok(()), |methods| filter.check(methods)))
        .map_err(Error::invalid)
}

impl ConsumerOptions {
    fn accept<T>(&mut self, parsed: Result<T, FilterError>) -> Option<T> {
        parsed.map_err(|error| _ = self.error.get_or_insert(error)).ok()
    }

    /// Checks the settings against each other, and against the methods of a typed consumer.
    pub(crate) fn subscribe(
        self,
        patterns: &[String],
        expected: Option<Vec<Method>>,
        dead_letters: bool,
    ) -> Result<Subscription, Error> {
        let Self { filter, mut policy, capacity, passive, no_local, error } = self;
        let refuse = |cause: &str| Err(Error::invalid(cause));
        if let Some(error) = error {
            return Err(Error::invalid(error));
        }
        if patterns.len() > limits::PATTERNS {
            return refuse(&format!(
                "the consumer has {} patterns, and the limit is {}",
                patterns.len(),
                limits::PATTERNS
            ));
        }
        if capacity.events == 0 || capacity.bytes == 0 {
            return refuse("a consumer's capacity is 0, and must be at least 1");
        }
        if policy
            .lifetimes
            .rules
            .iter()
            .map(|(_, ttl)| ttl)
            .chain(&policy.lifetimes.default)
            .any(Duration::is_zero)
        {
            return refuse("a ttl is zero, so those events would never be delivered; use a filter instead");
        }
        let rules = policy
            .priorities
            .rules
            .iter()
            .map(|rule| &rule.0)
            .chain(policy.lifetimes.rules.iter().map(|rule| &rule.0));
        rules.chain([&filter]).try_for_each(|filter| check_filter(filter, expected.as_deref()))?;
        match (&policy.conflate, &expected) {
            (Some(Some(field)), Some(methods)) => field.check(methods).map_err(Error::invalid)?,
            (Some(None), Some(methods)) if methods.iter().all(|method| method.keys().is_empty()) => {
                return refuse(
                    "conflate() needs a key; mark a parameter with #[key], or use conflate_by(field)",
                );
            }
            _ => {}
        }
        policy.dead_letters = dead_letters;
        let patterns = patterns.iter().map(|text| Pattern::parse(text)).collect::<Result<_, _>>()?;
        let demand =
            Demand { patterns, passive, discards: policy.discard != Discard::Never, no_local, capacity };
        Ok(Subscription { demand, filter, policy, expected })
    }
}
