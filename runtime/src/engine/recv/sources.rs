//! What the received streams of one supplier's node have in common.
//!
//! That node keeps one window for all its streams to this one. So the socket's buffer is divided among nodes,
//! and a request for a status on any stream draws a *sweep*: a status for every stream of that node that has
//! had packets since its last.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use fanfare_multicast::{NodeId, StreamId};

#[derive(Debug, Default)]
struct Source {
    /// How many of its streams have had a packet lately. It is not zero.
    active_streams: usize,
    /// The streams that have had a packet since the last sweep.
    changed: Vec<StreamId>,
}

/// The nodes that have sent this one a packet lately.
#[derive(Debug, Default)]
pub(super) struct Sources {
    by_node: BTreeMap<NodeId, Source>,
    /// The nodes that have asked for a status since the last poll.
    soliciting: Vec<NodeId>,
}

impl Sources {
    /// Among how many nodes the socket's buffer is divided, if `node` is one of them.
    #[inline]
    pub fn sharers_with(&self, node: NodeId) -> usize {
        if self.by_node.contains_key(&node) { self.by_node.len() } else { self.by_node.len() + 1 }
    }

    pub fn add_active_stream(&mut self, node: NodeId) {
        self.by_node.entry(node).or_default().active_streams += 1;
    }

    /// `was_changed` says whether the stream is among those for the next sweep.
    pub fn remove_active_stream(&mut self, node: NodeId, stream: StreamId, was_changed: bool) {
        let Entry::Occupied(mut entry) = self.by_node.entry(node) else { return };
        let source = entry.get_mut();
        source.active_streams -= 1;
        if source.active_streams == 0 {
            entry.remove();
        } else if was_changed {
            source.changed.retain(|changed| *changed != stream);
        }
    }

    /// Adds `stream`, which is active, to the next sweep of `node`.
    #[inline]
    pub fn note_changed(&mut self, node: NodeId, stream: StreamId) {
        if let Some(source) = self.by_node.get_mut(&node) {
            source.changed.push(stream);
        }
    }

    #[inline]
    pub fn note_solicit(&mut self, node: NodeId) {
        if self.soliciting.last() != Some(&node) {
            self.soliciting.push(node);
        }
    }

    /// Calls `report` for every stream of the sweeps that are due.
    #[inline]
    pub fn sweep(&mut self, mut report: impl FnMut(StreamId)) {
        for node in self.soliciting.drain(..) {
            let Some(source) = self.by_node.get_mut(&node) else { continue };
            for stream in source.changed.drain(..) {
                report(stream);
            }
        }
    }
}
