//! Tells whether an event, or an interest, has been in a relay's network before.
//!
//! A network is known by its name. But any number of sites may have the default name, because nobody chose it. So
//! there a relay marks what leaves with its own node, and the other relays of that site know the node as a peer.

use std::collections::{BTreeSet, VecDeque};
use std::sync::{Arc, Mutex};

use fanfare_multicast::NodeId;

use crate::base::limits;
use crate::base::sync::lock;
use crate::event::{NODE_BITS, default_network};

/// A node that has gone is remembered for a while, since what it has forwarded may still be on its way.
const MAX_NODES: usize = 2 * limits::NODES;

#[derive(Debug, Default)]
struct Marks {
    known: BTreeSet<u64>,
    /// Oldest first.
    order: VecDeque<u64>,
}

/// One network, as one relay's node there knows it. Clones share that knowledge.
#[derive(Debug, Clone)]
pub(crate) struct NetworkIdentity {
    /// The id of its name.
    id: u64,
    /// What this relay adds to the networks that an event or an interest has come through.
    mark: u64,
    /// The marks that the nodes of a network with the default name would make.
    marks: Arc<Mutex<Marks>>,
}

fn mark_of(node: NodeId) -> u64 {
    default_network() & !NODE_BITS | node.0 & NODE_BITS
}

impl NetworkIdentity {
    pub fn new(id: u64, own: NodeId) -> Self {
        let mark = if id == default_network() { mark_of(own) } else { id };
        Self { id, mark, marks: Arc::default() }
    }

    pub fn mark(&self) -> u64 {
        self.mark
    }

    /// Notes that `node` is in this network.
    pub fn add_node(&self, node: NodeId) {
        let Marks { known, order } = &mut *lock(&self.marks);
        if self.mark != self.id && known.insert(mark_of(node)) {
            order.push_back(mark_of(node));
            if order.len() > MAX_NODES
                && let Some(oldest) = order.pop_front()
            {
                known.remove(&oldest);
            }
        }
    }

    /// Whether any of these `marks` stands for this network.
    pub fn is_among(&self, marks: impl IntoIterator<Item = u64>) -> bool {
        let is_own = |mark| {
            mark == self.id
                || mark == self.mark
                || (self.mark != self.id && lock(&self.marks).known.contains(&mark))
        };
        marks.into_iter().any(is_own)
    }
}
