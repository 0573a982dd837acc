//! A consumer's settings as a plain value.

use std::time::Duration;

use super::pacer::{Intervals, Pacer};
use crate::base::subject::Pattern;
use crate::data::schema::Method;
use crate::engine::Subscription;
use crate::event::EventType;
use crate::filter::{FieldPath, Filter, FilterError, IntoFilter};
use crate::queue::sorter::{Discard, Load, Order};
use crate::queue::{ConsumerSpec, Policy, Purpose};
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
    history: bool,
    replies: bool,
    group: Option<String>,
    recorder: Option<u64>,
    intervals: Intervals,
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
            history: false,
            replies: false,
            group: None,
            recorder: None,
            intervals: Intervals::default(),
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
        options.policy.conflate = true;
    }

    /// Like [`conflate`](Self::conflate), with the field at this path as the key.
    fn conflate_by(options, field: &str) {
        *options = std::mem::take(options).key(field).conflate();
    }

    /// Takes the field at this path as the key of events, for conflation, intervals and watching. By
    /// default it is each method's `#[key]`, and structured events have none.
    fn key(options, field: &str) {
        options.policy.key = options.accept(FieldPath::parse(field));
    }

    /// Hands each key over at most once in this long. Changes in between collapse to the newest, and count
    /// as conflated. By default every change is handed over.
    fn min_interval(options, interval: Duration) {
        options.intervals.least = Some(interval);
    }

    /// Hands a key's last value over again when it has not changed for this long, while its supplier lives.
    /// Such an event [is a refresh](crate::Meta::is_refresh). By default none is.
    fn max_interval(options, interval: Duration) {
        options.intervals.greatest = Some(interval);
    }

    /// Ends the consumer unless it is renewed within this long, again and again. By default it has no lease.
    fn lease(options, lease: Duration) {
        options.policy.lease = Some(lease);
    }

    /// Gets what each supplier has kept as history, before its live events. By default only those come.
    fn history(options) {
        options.history = true;
    }

    /// Shares the events with the other consumers that name this group: each goes to one of them, and a
    /// supplier's events with one key go to the same one. By default the consumer gets every event.
    fn group(options, name: impl Into<String>) {
        options.group = Some(name.into());
    }

    /// Makes a structured or raw consumer one that structured requests wait for. It replies through
    /// [`Meta::responder`](crate::Meta::responder). A typed consumer answers its interface's requests anyway.
    fn replies(options) {
        options.replies = true;
    }

    /// Makes it the recorder of the log with this id, which is not 0 and stays the same across restarts. It gets
    /// events at once whatever their times. From a persistent supplier it gets all that is not synced, whatever
    /// its filter, and answers through [`Meta::receipt`](crate::Meta::receipt). The `fanfare-log` crate does this.
    fn recorder(options, log: u64) {
        options.recorder = Some(log);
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

impl ConsumerOptions {
    /// The settings of a relay's consumer, whose events go on to `network`.
    pub(crate) fn carrying(network: u64) -> Self {
        Self { policy: Policy { bound_for: Some(network), ..Policy::default() }, ..Self::default() }
    }

    fn accept<T>(&mut self, parsed: Result<T, FilterError>) -> Option<T> {
        parsed.map_err(|error| _ = self.error.get_or_insert(error)).ok()
    }

    pub(super) fn pacer(&self) -> Option<Box<Pacer>> {
        Pacer::new(self.intervals, self.policy.key.clone())
    }

    /// Refuses settings of state and sharing that contradict each other.
    fn check_state(&self, expected: Option<&[Method]>) -> Result<(), Error> {
        let Intervals { least, greatest } = self.intervals;
        let is_paced = least.or(greatest).is_some();
        let is_keyless = self.policy.key.is_none()
            && expected.is_some_and(|methods| methods.iter().all(|method| method.keys().is_empty()));
        let rules = [
            (
                is_keyless && (self.policy.conflate || is_paced),
                "conflation and intervals need a key; mark a parameter with #[key], or name one with key(field)",
            ),
            (
                greatest.is_some_and(|greatest| greatest < Duration::from_millis(1)),
                "max_interval must be at least 1ms",
            ),
            (
                least.zip(greatest).is_some_and(|(least, greatest)| least > greatest),
                "min_interval is longer than max_interval",
            ),
            (
                self.policy.lease == Some(Duration::ZERO),
                "the lease is zero, so the consumer would end at once",
            ),
            (
                self.recorder.is_some_and(|log| {
                    log == 0
                        || self.group.is_some()
                        || self.history
                        || self.passive
                        || is_paced
                        || self.policy.ranks()
                        || self.policy.discard != Discard::Never
                }),
                "a recorder needs an id that is not 0, and takes every event in order, with no group, history or policy",
            ),
            (
                self.group.is_some() && self.history,
                "a member of a group cannot ask for history, because history is not shared out",
            ),
            (
                self.group.is_some() && is_paced,
                "a member of a group cannot have min_interval or max_interval, because its keys may move",
            ),
        ];
        rules.iter().find(|(broken, _)| *broken).map_or(Ok(()), |(_, cause)| Err(Error::invalid(cause)))?;
        self.group.iter().try_for_each(|name| crate::base::subject::check_name("group", name))?;
        self.policy
            .key
            .iter()
            .zip(expected)
            .try_for_each(|(field, methods)| field.check(methods))
            .map_err(Error::invalid)
    }

    /// Checks the settings against each other, and against the methods of a typed consumer.
    pub(crate) fn subscribe(
        self,
        patterns: &[String],
        expected: Option<Vec<Method>>,
        dead_letters: bool,
    ) -> Result<Subscription, Error> {
        self.error.clone().map_or(Ok(()), |error| Err(Error::invalid(error)))?;
        self.check_state(expected.as_deref())?;
        let Self {
            filter, mut policy, capacity, passive, no_local, history, replies, group, recorder, ..
        } = self;
        let refuse = |cause: &str| Err(Error::invalid(cause));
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
        rules.chain([&filter]).try_for_each(|filter| filter.check_for(expected.as_deref()))?;
        policy.dead_letters = dead_letters;
        let patterns = patterns.iter().map(|text| Pattern::parse(text)).collect::<Result<_, _>>()?;
        let types = expected.iter().flatten().take(limits::EVENT_TYPES).map(EventType::of).collect();
        let replies = expected
            .as_ref()
            .map_or(replies, |methods| methods.iter().any(|method| method.reply().is_some()));
        let (discards, group) = (policy.discard != Discard::Never, group.map(Into::into));
        let spec = ConsumerSpec {
            patterns,
            passive,
            discards,
            no_local,
            capacity,
            history,
            group,
            types,
            replies,
            recorder,
            purpose: if policy.bound_for.is_some() { Purpose::Carry } else { Purpose::Receive },
        };
        Ok(Subscription { spec, filter, policy, expected })
    }
}
