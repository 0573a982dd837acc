//! Confirms the peers' consumers, or lets a relay do so when it is ready for them.
//!
//! A consumer's `open` returns when every node has confirmed the consumer. An ordinary node does so at once.
//! The node of a relay must first tell the relay, and confirms only when the suppliers behind the relay will
//! send what the consumer wants. So the promise of `open` holds across relays too.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::task::Waker;

use fanfare_multicast::NodeId;

use super::context::Context;

use super::peers::{PeerTable, PeerView};
use crate::base::ids::{ConsumerId, ConsumerIndex};
use crate::queue::{ConsumerSpec, NetworkIdentity, Purpose};

/// A consumer that has come or gone since the relay last asked.
#[derive(Debug)]
pub(crate) struct ConsumerNews {
    pub id: ConsumerId,
    /// What the consumer wants, or `None` if it has gone. One that is there waits for the relay to confirm
    /// it.
    pub spec: Option<ConsumerSpec>,
}

/// What the node keeps for its relay.
#[derive(Debug)]
struct AttachedRelay {
    waker: Waker,
    /// The consumers that have come or gone since the relay last asked.
    changed: BTreeSet<ConsumerId>,
    /// The consumers that the relay has been told of, and not yet that they have gone.
    told: BTreeSet<ConsumerId>,
}

#[derive(Debug, Default)]
pub(super) struct RelayHook {
    /// `None` on a node that belongs to no relay.
    relay: Option<AttachedRelay>,
    identity: Option<NetworkIdentity>,
}

impl RelayHook {
    /// From now on `waker` is woken for each change among the consumers. Those that are known already are
    /// news too.
    pub fn attach(&mut self, waker: Waker, table: &PeerTable) {
        let mut changed = BTreeSet::new();
        for (node, peer) in table.introduced() {
            changed.extend(peer.consumers().keys().map(|&index| ConsumerId { node, index }));
        }
        self.relay = Some(AttachedRelay { waker, changed, told: BTreeSet::new() });
    }

    /// Tells `identity` of every peer, from now on too.
    pub fn keep_identity(&mut self, identity: NetworkIdentity, table: &PeerTable) {
        for (node, _) in table.iter() {
            identity.add_node(node);
        }
        self.identity = Some(identity);
    }

    /// Confirms a consumer to which this node's streams have been offered, or leaves that to the relay.
    pub fn on_consumer_served(&mut self, id: ConsumerId, peers: &mut PeerView<'_>, cx: &mut Context<'_>) {
        // A relay's own consumer only carries events, and says nothing of what is wanted.
        let wants_events =
            peers.table().consumer(id).is_some_and(|consumer| consumer.spec().purpose != Purpose::Carry);
        match &mut self.relay {
            Some(relay) if wants_events => {
                relay.changed.insert(id);
                cx.out.wake(Some(relay.waker.clone()));
            }
            _ => confirm(id, peers),
        }
    }

    /// The same for all consumers of `node`.
    pub fn on_peer_served(&mut self, node: NodeId, peers: &mut PeerView<'_>, cx: &mut Context<'_>) {
        if let Some(identity) = &self.identity {
            identity.add_node(node);
        }
        let Some(peer) = peers.table().get(node) else { return };
        for &index in peer.consumers().keys() {
            self.on_consumer_served(ConsumerId { node, index }, peers, cx);
        }
    }

    pub fn on_consumer_gone(&mut self, id: ConsumerId, cx: &mut Context<'_>) {
        self.note_gone(id..=id, cx);
    }

    pub fn on_peer_gone(&mut self, node: NodeId, cx: &mut Context<'_>) {
        let first = ConsumerId { node, index: ConsumerIndex(0) };
        let last = ConsumerId { node, index: ConsumerIndex(u64::MAX) };
        self.note_gone(first..=last, cx);
    }

    fn note_gone(&mut self, gone: RangeInclusive<ConsumerId>, cx: &mut Context<'_>) {
        let Some(relay) = &mut self.relay else { return };
        // A consumer that came and went before the relay asked is no news. That also bounds the news.
        while let Some(&id) = relay.changed.range(gone.clone()).next() {
            relay.changed.remove(&id);
        }
        relay.changed.extend(relay.told.range(gone));
        cx.out.wake(Some(relay.waker.clone()));
    }

    pub fn take_news(&mut self, table: &PeerTable) -> Vec<ConsumerNews> {
        let Some(relay) = &mut self.relay else { return Vec::new() };
        let mut news = Vec::new();
        for id in std::mem::take(&mut relay.changed) {
            let spec = table.consumer(id).map(|consumer| consumer.spec().clone());
            if spec.is_some() {
                relay.told.insert(id);
            } else {
                relay.told.remove(&id);
            }
            news.push(ConsumerNews { id, spec });
        }
        news
    }
}

/// Lets the `open` of the consumer `id` return, as far as this node is concerned.
pub(super) fn confirm(id: ConsumerId, peers: &mut PeerView<'_>) {
    // The consumer's node may have restarted its link while a relay was getting ready.
    let is_introduced = peers.table().get(id.node).is_some_and(|peer| peer.is_introduced());
    if is_introduced && peers.table().consumer(id).is_some() {
        peers.confirm(id);
    }
}
