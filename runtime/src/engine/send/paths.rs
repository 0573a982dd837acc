//! The paths from this node to the nodes that receive its streams.
//!
//! All streams to one node share one [`Path`], and with it one window. This is where they find it.

use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Unbounded};
use std::sync::Arc;

use fanfare_multicast::sender::{Path, WaitingCount};
use fanfare_multicast::{NodeId, Time};

use crate::engine::context::Local;

#[derive(Debug, Default)]
pub(super) struct Paths {
    /// A path lasts as long as its peer, so that a new stream starts with the window that others have found.
    by_node: BTreeMap<NodeId, Arc<Path>>,
    waiting: WaitingCount,
}

impl Paths {
    pub fn to(&mut self, node: NodeId, local: &Local) -> Arc<Path> {
        let new_path = || Path::new(local.host.datagram, self.waiting.clone());
        Arc::clone(self.by_node.entry(node).or_insert_with(new_path))
    }

    pub fn last_statuses(&self) -> impl Iterator<Item = (NodeId, Time)> {
        self.by_node.iter().map(|(node, path)| (*node, path.last_status()))
    }

    pub fn remove(&mut self, node: NodeId) {
        self.by_node.remove(&node);
    }

    /// Whether any stream waits for room on any path.
    #[inline]
    pub fn has_waiting_streams(&self) -> bool {
        !self.waiting.is_zero()
    }

    /// The path to the first node after `previous` that has streams in line.
    pub fn next_with_line(&self, previous: Option<NodeId>) -> Option<(NodeId, Arc<Path>)> {
        let mut later = self.by_node.range((previous.map_or(Unbounded, Excluded), Unbounded));
        let (node, path) = later.find(|(_, path)| path.waiting_streams() > 0)?;
        Some((*node, Arc::clone(path)))
    }
}
