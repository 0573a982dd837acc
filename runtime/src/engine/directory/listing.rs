//! One directory's view of the domain: the topics that are offered and in demand, and how they have changed.

use std::collections::{BTreeMap, VecDeque};
use std::task::Waker;

use crate::base::limits;
use crate::base::subject::Pattern;
use crate::observe::listing::{Change, Topic};

/// Whether a topic is meant as suppliers offer it, or as consumers ask for it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Side {
    Offer,
    Demand,
}

/// Whether a supplier or a consumer has come or gone.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Presence {
    Added,
    Removed,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
struct SidedTopic {
    side: Side,
    topic: Topic,
}

/// A topic has got its first supplier or consumer, or has lost its last.
#[derive(Debug)]
struct TopicChange {
    topic: SidedTopic,
    presence: Presence,
}

#[derive(Debug)]
pub(crate) struct Listing {
    pattern: Pattern,
    /// How many suppliers or consumers each topic has. No count is zero.
    counts: BTreeMap<SidedTopic, usize>,
    /// The changes that the directory has not read, oldest first.
    changes: VecDeque<TopicChange>,
    /// How many changes were left when they were last cut down to their net effect.
    net_change_count: usize,
    waker: Option<Waker>,
}

impl Listing {
    pub(super) fn new(pattern: Pattern) -> Self {
        Self { pattern, counts: BTreeMap::new(), changes: VecDeque::new(), net_change_count: 0, waker: None }
    }

    pub fn topics(&self, side: Side) -> Vec<Topic> {
        self.counts.keys().filter(|listed| listed.side == side).map(|listed| listed.topic.clone()).collect()
    }

    /// Takes the oldest unread change. `waker` is woken at the next new one.
    pub fn next_change(&mut self, waker: &Waker) -> Option<Change> {
        self.waker = Some(waker.clone());
        let TopicChange { topic: SidedTopic { side, topic }, presence } = self.changes.pop_front()?;
        Some(match (side, presence) {
            (Side::Offer, Presence::Added) => Change::Offered(topic),
            (Side::Offer, Presence::Removed) => Change::Withdrawn(topic),
            (Side::Demand, Presence::Added) => Change::Demanded(topic),
            (Side::Demand, Presence::Removed) => Change::Abandoned(topic),
        })
    }

    pub(super) fn take_waker(&mut self) -> Option<Waker> {
        self.waker.take()
    }

    /// Notes that a supplier or a consumer of `topics` has come or gone. Returns whether that changed any
    /// topic.
    pub(super) fn note(&mut self, side: Side, topics: &[Topic], presence: Presence) -> bool {
        let mut has_changed = false;
        for topic in topics {
            if !self.pattern.overlaps(&topic.subject) {
                continue;
            }
            let topic = SidedTopic { side, topic: topic.clone() };
            if self.count(&topic, presence) {
                self.changes.push_back(TopicChange { topic, presence });
                has_changed = true;
            }
        }
        if self.changes.len() > limits::CHANGES + 2 * self.counts.len().max(self.net_change_count) {
            self.keep_only_net_changes();
        }
        has_changed
    }

    /// Counts one more or one fewer for `topic`. Returns whether that was its first or its last.
    fn count(&mut self, topic: &SidedTopic, presence: Presence) -> bool {
        let count = self.counts.entry(topic.clone()).or_default();
        match presence {
            Presence::Added => {
                *count += 1;
                *count == 1
            }
            Presence::Removed => {
                debug_assert!(*count > 0, "{topic:?} is removed more often than it was added");
                *count = count.saturating_sub(1);
                let was_last = *count == 0;
                if was_last {
                    self.counts.remove(topic);
                }
                was_last
            }
        }
    }

    /// Bounds the memory of a directory that has fallen far behind. A topic that came and went cancels out.
    fn keep_only_net_changes(&mut self) {
        let mut net = BTreeMap::new();
        for TopicChange { topic, presence } in self.changes.drain(..) {
            if net.remove(&topic).is_none() {
                net.insert(topic, presence);
            }
        }
        self.net_change_count = net.len();
        self.changes.extend(net.into_iter().map(|(topic, presence)| TopicChange { topic, presence }));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::event::EventType;

    #[test]
    fn the_changes_of_a_directory_that_is_not_read_stay_bounded_however_many_come_at_once() {
        let mut listing = Listing::new(Pattern::parse("#").unwrap());
        let types = ["x", "y", "z"].map(|name| EventType { family: "f".into(), name: name.into() });
        let topics: Vec<_> = Topic::of(&"a".into(), &types).collect();
        for round in 0..limits::CHANGES {
            let presence = if round % 2 == 0 { Presence::Added } else { Presence::Removed };
            listing.note(Side::Offer, &topics, presence);
            assert!(listing.changes.len() < limits::CHANGES + 20);
        }
    }
}
