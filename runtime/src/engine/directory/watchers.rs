//! Tells the peers that have a directory of this node's streams.

use std::collections::BTreeSet;

use fanfare_multicast::NodeId;

use crate::engine::message::{self, NO_WATCH};
use crate::engine::peers::PeerView;
use crate::engine::send::{SendStream, Sending};

#[derive(Debug, Default)]
pub(in crate::engine) struct Watchers {
    nodes: BTreeSet<NodeId>,
}

impl Watchers {
    /// Lists all open streams to a peer that begins to watch, or forgets one that stops.
    pub fn handle_watch(
        &mut self,
        from: NodeId,
        watch: message::Watch,
        sending: &Sending,
        peers: &mut PeerView<'_>,
    ) {
        let number = watch.number;
        if number == NO_WATCH {
            self.forget(from);
            return;
        }
        self.nodes.insert(from);
        peers.send(from, &message::Listing { number, is_complete: false });
        for listed in sending.streams().values().filter_map(|stream| stream.listing()) {
            peers.send(from, &listed);
        }
        peers.send(from, &message::Listing { number, is_complete: true });
    }

    /// Tells the watchers of a stream that has opened, changed or begun to close.
    pub fn on_listing_changed(&self, stream: &SendStream, peers: &mut PeerView<'_>) {
        if self.nodes.is_empty() {
            return;
        }
        let listing = stream.listing();
        for &node in &self.nodes {
            match &listing {
                Some(listed) => peers.send(node, listed),
                None => peers.send(node, &message::Unlisted { stream: stream.id() }),
            }
        }
    }

    pub(super) fn forget(&mut self, node: NodeId) {
        self.nodes.remove(&node);
    }
}
