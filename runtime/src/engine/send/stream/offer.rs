//! Adds consumers to a sent stream: who matches, who is admitted, where each starts, and the offer that tells
//! them.

use std::sync::Arc;

use fanfare_multicast::seal::{KeyId, KeyScope};
use fanfare_multicast::sender::{Joiner, Path, Start};
use fanfare_multicast::{NodeId, PacketNumber, Sequence};

use super::{SendStream, StreamUpdate};
use crate::base::ids::{ConsumerId, ConsumerIndex};
use crate::base::limits;
use crate::config::Flow;
use crate::engine::context::Local;
use crate::engine::coverage::Coverage;
use crate::engine::message::{self, ConsumerStart, NO_STREAM};
use crate::engine::peers::PeerTable;
use crate::observe::outcome::Unfinished;
use crate::queue::ConsumerSpec;

/// A consumer whose patterns match a stream's subject, or overlap its pattern.
#[derive(Debug)]
pub(in crate::engine::send) struct Candidate<'a> {
    id: ConsumerId,
    spec: &'a ConsumerSpec,
    coverage: Coverage,
    /// What the sender must know to start the consumer.
    joiner: Joiner,
    /// If it was a subscriber before its node started their link anew, the first event that it was owed then.
    earlier_start: Option<Sequence>,
}

/// To which of a node's consumers a stream is offered, if they match it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(in crate::engine::send) enum Audience {
    All,
    Only(ConsumerIndex),
    /// A consumer that has just added a pattern. However old the consumer is, it is owed no earlier event.
    WithNewPattern(ConsumerIndex),
}

/// The consumers of `audience` on `node` that match `stream`.
pub(in crate::engine::send) fn candidates<'a>(
    stream: &SendStream,
    node: NodeId,
    audience: Audience,
    table: &'a PeerTable,
    local: &Local,
) -> Vec<Candidate<'a>> {
    let Some(peer) = table.get(node) else { return Vec::new() };
    let consumers = match audience {
        Audience::Only(index) | Audience::WithNewPattern(index) => peer.consumers().range(index..=index),
        Audience::All => peer.consumers().range(..),
    };
    let mut candidates = Vec::new();
    for (&index, consumer) in consumers {
        let spec = consumer.spec();
        let is_excluded_as_local = spec.no_local && node == local.id;
        if !spec.matches(&stream.subject) || is_excluded_as_local || consumer.is_leaving() {
            continue;
        }
        // A consumer that was there when the stream opened is owed all of it, even though this node learns of
        // it only now. The stream has kept everything for that case, until the node settles.
        let was_there =
            consumer.existed_at(stream.opened) && !matches!(audience, Audience::WithNewPattern(_));
        let from_start = !table.is_settled() && was_there;
        let mut joiner =
            Joiner { node, address: peer.address(), from_start, records: u64::MAX, bytes: u64::MAX };
        if spec.pushes_back() {
            joiner.records = spec.capacity.events;
            joiner.bytes = spec.capacity.bytes;
        }
        let coverage = Coverage::of(&spec.patterns, &stream.subject);
        candidates.push(Candidate {
            id: ConsumerId { node, index },
            spec,
            coverage,
            joiner,
            earlier_start: None,
        });
    }
    // The first to join sets the packet from which the whole node starts, so the earliest starts come first.
    candidates.sort_by_key(|candidate| !candidate.joiner.from_start);
    candidates
}

impl StreamUpdate<'_> {
    /// Like [`offer`](Self::offer), for all consumers of a node that has started its link anew. Those that were
    /// suspended go on where their node left off.
    pub fn offer_again(&mut self, node: NodeId, path: &Arc<Path>, mut candidates: Vec<Candidate<'_>>) {
        for id in self.state.subscribers.ids_on(node) {
            let Some(subscriber) =
                self.state.subscribers.get(id).filter(|subscriber| subscriber.is_suspended)
            else {
                continue;
            };
            match candidates.iter_mut().find(|candidate| candidate.id == id) {
                Some(candidate) if !subscriber.is_retiring() => {
                    candidate.earlier_start = Some(subscriber.start)
                }
                // The consumer has closed, has left or has changed its patterns, and may have missed events before.
                _ if !subscriber.is_passive
                    && !subscriber.is_recorder
                    && !self.state.groups.has_member(id) =>
                {
                    self.state.lifecycle.note_unfinished(id, Unfinished::Died)
                }
                _ => {}
            }
            self.state.subscribers.remove(id);
        }
        candidates.sort_by_key(|candidate| candidate.earlier_start.is_none());
        if candidates.first().is_none_or(|first| first.earlier_start.is_none())
            && !self.state.subscribers.has_node(node)
        {
            self.state.sender.leave(node);
        }
        self.offer(node, path, candidates);
        if !self.state.subscribers.has_node(node) {
            self.state.sender.leave(node);
        }
    }

    /// Makes subscribers of those `candidates` on `node` that are admitted, and sends the offer for them.
    pub fn offer(&mut self, node: NodeId, path: &Arc<Path>, mut candidates: Vec<Candidate<'_>>) {
        // A stream that has ended has nothing for a consumer that would start at its end.
        candidates.retain(|candidate| {
            candidate.joiner.from_start || candidate.earlier_start.is_some() || self.state.is_open()
        });
        candidates.retain(|candidate| !self.state.subscribers.is_staying(candidate.id));
        self.apply_group_limit(node, &mut candidates);
        self.apply_max_consumers(&mut candidates);

        let is_new_node = !self.state.subscribers.has_node(node);
        let groups = self.state.groups.numbers();
        let mut first_packet = None;
        let mut rejoined: Option<Start> = None;
        let mut starts = Vec::new();
        for candidate in &candidates {
            let (sender, now) = (&mut self.state.sender, self.cx.now.time);
            let start = match candidate.earlier_start {
                Some(earlier) => {
                    let start = *rejoined.get_or_insert_with(|| sender.rejoin(candidate.joiner, path, now));
                    Start { sequence: start.sequence.max(earlier), ..start }
                }
                None => sender.join(candidate.joiner, path, now),
            };
            first_packet.get_or_insert(start.packet);
            starts.push(ConsumerStart { consumer: candidate.id.index, start: start.sequence });
            self.state.subscribers.add(
                candidate.id,
                candidate.coverage.clone(),
                candidate.spec,
                start.sequence,
                self.state.history.is_some(),
            );
            if is_new_node {
                self.state.subscribers.mark_attached(candidate.id);
            }
        }
        let Some(first_packet) = first_packet else { return };

        for (candidate, start) in candidates.iter().zip(&starts) {
            if let Some(group) = &candidate.spec.group {
                self.state.groups.add_member(
                    group,
                    candidate.id,
                    candidate.coverage.clone(),
                    start.start,
                    self.cx.now.time,
                );
            }
            if let Some(log) = candidate.spec.recorder {
                self.add_recorder(log, candidate.id, candidate.coverage.clone());
            }
            if self.state.sender.is_behind(node) {
                self.report_left_behind(candidate.id);
            }
        }
        self.update_waiting_for(node);
        self.review_filters();
        self.send_offer(node, first_packet, starts, groups);
        self.state.route.add_receiver(self.stream.id, node, &mut self.peers);
        self.wake_supplier();
    }

    /// Drops the candidates whose consumer group would be one too many, and says so. There is a limit because each
    /// group lengthens every record, and peers refuse an offer that lists more.
    fn apply_group_limit(&mut self, node: NodeId, candidates: &mut Vec<Candidate<'_>>) {
        let count_before = candidates.len();
        // The groups that earlier candidates will found count too.
        let mut admitted: Vec<&Arc<str>> = self.state.groups.names().collect();
        candidates.retain(|candidate| {
            let Some(name) = &candidate.spec.group else { return true };
            if admitted.len() < limits::GROUPS && !admitted.contains(&name) {
                admitted.push(name);
            }
            admitted.contains(&name)
        });
        if candidates.len() < count_before {
            self.deny(node, format!("the supplier has the limit of {} groups", limits::GROUPS));
        }
    }

    /// Turns away the candidates beyond `max_consumers`. Each is told once, and is offered the stream when
    /// there is room.
    fn apply_max_consumers(&mut self, candidates: &mut Vec<Candidate<'_>>) {
        let Some(max_consumers) = self.stream.max_consumers else { return };
        let room = max_consumers.saturating_sub(self.state.subscribers.staying_count());
        for candidate in candidates.split_off(room.min(candidates.len())) {
            if self.state.subscribers.turn_away(candidate.id) {
                self.deny(
                    candidate.id.node,
                    format!("the supplier has its max_consumers of {max_consumers}"),
                );
            }
        }
    }

    fn deny(&mut self, node: NodeId, detail: String) {
        let subject = Arc::clone(&self.stream.subject);
        self.peers.deny(
            node,
            message::Denied { stream: NO_STREAM, by_key: false, subject, detail },
            &mut self.cx,
        );
    }

    /// Makes the new subscriber `recorder` the one that speaks for `log`, if the stream is persistent.
    fn add_recorder(&mut self, log: u64, recorder: ConsumerId, coverage: Coverage) {
        let Some(persistence) = &mut self.state.persistence else { return };
        let earlier = persistence.add_recorder(log, recorder, coverage);
        if let Some(subscriber) = self.state.subscribers.get_mut(recorder) {
            subscriber.allow_history();
            subscriber.is_recorder = true;
        }
        // A log has one recorder at a time, so an earlier one has crashed. The stream need not wait for its
        // node to time out.
        if let Some(earlier) = earlier.filter(|earlier| *earlier != recorder) {
            if let Some(subscriber) = self.state.subscribers.get_mut(earlier) {
                subscriber.is_passive = true;
            }
            self.update_waiting_for(earlier.node);
        }
    }

    fn send_offer(
        &mut self,
        node: NodeId,
        first_packet: PacketNumber,
        consumers: Vec<ConsumerStart>,
        groups: Vec<u64>,
    ) {
        let stream = self.stream;
        let mut tally = self.state.tally.clone();
        tally.mark(self.state.progress(), self.cx.now.time);
        let waits_for_consumers = stream.pacing.flow == Flow::Slowest;
        let (feed, run) = stream.feed().map(|feed| (feed.name, feed.id)).unzip();
        let offer = message::Offer {
            name: stream.name().cloned(),
            feed,
            run,
            stream: stream.id,
            subject: Arc::clone(&stream.subject),
            multicast_group: self.state.route.multicast_group(),
            datagram: self.cx.local.host.datagram as u16,
            stall_timeout: waits_for_consumers.then_some(stream.pacing.stall_timeout),
            first_packet,
            consumers,
            layouts: self.state.layouts.encoded().to_vec(),
            key: self.subject_key(),
            is_persistent: self.state.is_persistent(),
            marks: tally.to_marks(self.cx.now.time),
            keeps_history: self.state.history.is_some(),
            last_values_key: stream.last_values_key.clone(),
            groups,
        };
        self.peers.send(node, &offer);
        // The other subscribers may have been told of the stream's end already.
        if let Some(end) = self.state.lifecycle.end()
            && (end.is_announced || !self.state.groups.has_member_on(node))
        {
            self.peers.send(node, &stream.end_message(end.sequence));
        }
    }

    /// The key that encrypts the stream, if its subject has one of its own.
    fn subject_key(&self) -> Option<KeyId> {
        if self.stream.key_scope == KeyScope::DOMAIN {
            return None;
        }
        Some(self.cx.local.egress.key_store()?.first(self.stream.key_scope))
    }
}
