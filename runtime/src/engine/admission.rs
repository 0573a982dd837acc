//! Keeps suppliers and consumers apart when a subject's key or its limits say so, and tells both.
//!
//! Whoever is turned away by a limit is let in once there is room.

use std::sync::Arc;

use fanfare_multicast::{Network, NodeId, StreamId};

use super::message::{Denial, Message, Offer};
use super::outlet::{SendStream, State};
use super::{Context, Engine};
use crate::base::ids::ConsumerIndex;
use crate::{Notice, limits};

/// The streams that this node has turned away by `max_suppliers`.
pub(super) type Waiting = Vec<(NodeId, StreamId, Arc<str>)>;

impl Engine {
    /// Whether to take up a new stream. If not, its node is told.
    pub(super) fn admit_stream(&mut self, from: NodeId, offer: &Offer) -> bool {
        let (stream, subject) = (offer.stream, Arc::clone(&offer.subject));
        let taken = || self.inlets.streams.values().filter(|inlet| inlet.subject == subject).count();
        let is_waiting = self.waiting.iter().any(|(_, known, _)| *known == stream);
        let denial = if let Some(conflict) =
            self.door.key_conflict(self.settings.keyring.scope_of(&subject), offer.key)
        {
            Denial { by_key: true, subject, detail: conflict.into() }
        } else if let Some(most) =
            self.settings.admission_of(&subject).max_suppliers.filter(|most| taken() >= *most)
        {
            if !is_waiting && self.waiting.len() < limits::REMEMBERED {
                self.waiting.push((from, stream, Arc::clone(&subject)));
            }
            Denial {
                by_key: false,
                subject,
                detail: format!("the consumer's node has its max_suppliers of {most}"),
            }
        } else {
            return true;
        };
        self.deny(from, stream, denial);
        false
    }

    /// Keeps a consumer out of a stream that has its `max_consumers`, and says so once.
    pub(super) fn turn_away(
        &mut self,
        outlet: &SendStream,
        state: &mut State,
        consumer: (NodeId, ConsumerIndex),
    ) {
        if !state.turned_away.contains(&consumer) && state.turned_away.len() < limits::REMEMBERED {
            state.turned_away.push(consumer);
            let detail =
                format!("the supplier has its max_consumers of {}", outlet.max_consumers.unwrap_or_default());
            self.deny(
                consumer.0,
                StreamId(0),
                Denial { by_key: false, subject: Arc::clone(&outlet.subject), detail },
            );
        }
    }

    /// Tells `node`, and this node's application, that a stream does not flow between them.
    pub(super) fn deny(&mut self, node: NodeId, stream: StreamId, denial: Denial) {
        self.stats.refused += 1;
        self.peers.send(node, &Message::Denied(stream, denial.clone()));
        if node != self.id {
            self.note_denial(node, denial);
        }
    }

    fn note_denial(&mut self, node: NodeId, Denial { by_key, subject, detail }: Denial) {
        let Some(address) = self.peers.known.get(&node).map(|peer| peer.address()) else { return };
        let subject = subject.to_string();
        self.output.notices.push(match by_key {
            true => Notice::KeyMismatch { address, subject: Some(subject), detail },
            false => Notice::NotAdmitted { address, subject, detail },
        });
    }

    /// The node of some consumers has turned a stream away. They were never owed it, so its close ignores them.
    pub(super) fn handle_denied(
        &mut self,
        from: NodeId,
        stream: StreamId,
        denial: Denial,
        cx: &Context<'_, impl Network>,
    ) {
        self.note_denial(from, denial);
        self.with_outlet(stream, cx, |engine, state| {
            state.audience.entry(from).and_modify(|indices| indices.clear());
            state.dismiss(from, |_| None);
            engine.review_wants(state);
        });
    }

    /// A stream of `subject` has ended here, so those that were turned away may try again.
    pub(super) fn invite_waiting(&mut self, subject: &str) {
        for (node, stream, _) in self.waiting.extract_if(.., |(.., of)| **of == *subject) {
            self.peers.send(node, &Message::Invite(stream));
        }
    }

    pub(super) fn handle_invite(&mut self, from: NodeId, stream: StreamId, cx: &Context<'_, impl Network>) {
        if let Some(outlet) = self.outlets.get(&stream).cloned() {
            self.offer(&outlet, from, None, cx);
        }
    }

    /// Consumers have gone, so those that were turned away may have room.
    pub(super) fn admit_waiting_consumers(&mut self, cx: &Context<'_, impl Network>) {
        for outlet in
            self.outlets.values().filter(|outlet| outlet.max_consumers.is_some()).cloned().collect::<Vec<_>>()
        {
            let mut state = outlet.lock();
            state.turned_away.retain(|(node, index)| {
                self.peers.known.get(node).is_some_and(|peer| peer.consumers.contains_key(index))
            });
            let waiting = state.turned_away.clone();
            drop(state);
            waiting.into_iter().for_each(|(node, index)| self.offer(&outlet, node, Some(index), cx));
        }
    }
}
