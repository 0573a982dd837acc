//! A min-heap of slots that knows where each is, so that any can leave in logarithmic time.

use super::arrivals::Slot;

/// Four children halve the depth of a binary heap, and they are neighbours in memory.
const CHILDREN: usize = 4;

#[derive(Debug, Clone, Copy)]
struct Node<K> {
    key: K,
    ticket: u64,
    slot: Slot,
}

impl<K: Ord + Copy> Node<K> {
    fn precedes(&self, other: &Self) -> bool {
        (self.key, self.ticket) < (other.key, other.ticket)
    }
}

#[derive(Debug)]
pub(super) struct Heap<K> {
    nodes: Vec<Node<K>>,
    /// The index in `nodes` of each slot. It is stale for a slot that is not in the heap.
    places: Vec<u32>,
}

impl<K: Ord + Copy> Heap<K> {
    pub fn new() -> Self {
        Self { nodes: Vec::new(), places: Vec::new() }
    }

    /// The least key, with the lowest ticket among equals.
    pub fn first(&self) -> Option<(K, Slot)> {
        self.nodes.first().map(|node| (node.key, node.slot))
    }

    pub fn insert(&mut self, slot: Slot, key: K, ticket: u64) {
        let (node, end) = (Node { key, ticket, slot }, self.nodes.len());
        *slot.element(&mut self.places) = end as u32;
        self.nodes.push(node);
        self.settle(end, node);
    }

    /// Removes a slot, which must be in the heap.
    pub fn remove(&mut self, slot: Slot) {
        let hole = self.places[slot.index()] as usize;
        let removed = self.nodes.swap_remove(hole);
        debug_assert_eq!(removed.slot, slot);
        if let Some(&moved) = self.nodes.get(hole) {
            self.settle(hole, moved);
        }
    }

    /// Moves a hole up or down to where `node` belongs, and fills it.
    fn settle(&mut self, mut hole: usize, node: Node<K>) {
        while let Some(next) = self.parent_after(hole, &node) {
            self.place(hole, self.nodes[next]);
            hole = next;
        }
        while let Some(next) = self.child_before(hole, &node) {
            self.place(hole, self.nodes[next]);
            hole = next;
        }
        self.place(hole, node);
    }

    fn parent_after(&self, hole: usize, node: &Node<K>) -> Option<usize> {
        let parent = hole.checked_sub(1)? / CHILDREN;
        node.precedes(&self.nodes[parent]).then_some(parent)
    }

    fn child_before(&self, hole: usize, node: &Node<K>) -> Option<usize> {
        let first = hole * CHILDREN + 1;
        let least = (first..self.nodes.len().min(first + CHILDREN)).reduce(|least, child| {
            if self.nodes[child].precedes(&self.nodes[least]) { child } else { least }
        })?;
        self.nodes[least].precedes(node).then_some(least)
    }

    fn place(&mut self, index: usize, node: Node<K>) {
        self.nodes[index] = node;
        // There are no more nodes than slots, so the index fits.
        self.places[node.slot.index()] = index as u32;
    }
}
