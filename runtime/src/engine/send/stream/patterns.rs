//! Follows a subscriber of a sent stream whose patterns have changed.

use super::StreamUpdate;
use super::history::HistoryScope;
use crate::base::ids::ConsumerId;
use crate::engine::coverage::Coverage;
use crate::engine::message;
use crate::queue::ConsumerSpec;

impl StreamUpdate<'_> {
    /// Goes by the patterns in `spec` from the next event on, if `consumer` is a subscriber, and tells it so.
    pub fn change_patterns(&mut self, consumer: ConsumerId, spec: &ConsumerSpec) {
        if !self.state.subscribers.is_staying(consumer) {
            return;
        }
        let from = self.state.sender.next_sequence();
        let is_last = !spec.matches(&self.stream.subject);
        if is_last {
            self.end_subscription(consumer, spec);
        } else {
            self.change_coverage(consumer, spec);
        }
        self.review_filters();
        let holds = message::PatternsHold { stream: self.stream.id, consumer: consumer.index, from, is_last };
        self.peers.send(consumer.node, &holds);
    }

    fn change_coverage(&mut self, consumer: ConsumerId, spec: &ConsumerSpec) {
        let state = &mut *self.state;
        let Some(subscriber) = state.subscribers.get_mut(consumer) else { return };
        let coverage = Coverage::of(&spec.patterns, &self.stream.subject);
        let earlier = std::mem::replace(&mut subscriber.coverage, coverage.clone());
        if coverage == earlier {
            return;
        }
        // The consumer's node asks once on joining, and once for all the patterns that it has added since it last asked.
        for unclaimed in subscriber.history.iter_mut().chain(&mut subscriber.later_history) {
            unclaimed.wanted = coverage.clone();
        }
        if spec.history && state.history.is_some() && !coverage.is_within([&earlier].into_iter()) {
            let has_yet_to_join =
                subscriber.history.as_ref().is_some_and(|unclaimed| unclaimed.received.is_none());
            let claim = if has_yet_to_join { &mut subscriber.later_history } else { &mut subscriber.history };
            claim.get_or_insert(HistoryScope { wanted: coverage.clone(), received: Some(earlier) });
        }
        if let Some(persistence) = &mut state.persistence {
            persistence.set_coverage(consumer, &coverage, state.sender.next_sequence());
        }
        state.groups.set_coverage(consumer, &coverage, state.sender.next_sequence(), self.cx.now.time);
    }

    /// Gives `consumer` no further events. A member of a group stays a subscriber until it has handled those
    /// that it was given, because no other member will.
    fn end_subscription(&mut self, consumer: ConsumerId, spec: &ConsumerSpec) {
        // The events that wait for a batch to fill were sent while the consumer wanted them.
        self.state.sender.flush(self.cx.now, self.cx.egress());
        if spec.group.is_some() {
            self.state.subscribers.retire(consumer);
            self.state.groups.retire(consumer, self.state.sender.next_sequence(), self.cx.now.time);
        } else {
            self.remove_consumer(consumer);
        }
    }
}
