//! What a consumer has asked of its queue and of its suppliers.

use std::sync::Arc;
use std::time::Duration;

use super::Purpose;
use crate::base::subject::Pattern;
use crate::data::Layout;
use crate::event::{EventType, Mapping, ReplyPath, Rules};
use crate::filter::FieldPath;
use crate::queue::sorter::{Discard, Load, Order};

/// What a consumer asks of suppliers, beside its filter.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct ConsumerSpec {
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

impl ConsumerSpec {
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
