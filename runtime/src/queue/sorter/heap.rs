//! A min-heap of entries that knows where each is, so that any can leave in logarithmic time.

use super::arrivals::EntryId;

/// Four children halve the depth of a binary heap, and they are neighbours in memory.
const CHILDREN: usize = 4;

#[derive(Debug, Clone, Copy)]
struct Node<K> {
    key: K,
    arrival: u64,
    id: EntryId,
}

impl<K: Ord + Copy> Node<K> {
    fn precedes(&self, other: &Self) -> bool {
        (self.key, self.arrival) < (other.key, other.arrival)
    }
}

#[derive(Debug)]
pub(super) struct Heap<K> {
    nodes: Vec<Node<K>>,
    /// The index in `nodes` of each entry. It is stale for an entry that is not in the heap.
    places: Vec<u32>,
}

impl<K: Ord + Copy> Heap<K> {
    pub fn new() -> Self {
        Self { nodes: Vec::new(), places: Vec::new() }
    }

    /// The least key, with the earliest arrival among equals.
    pub fn first(&self) -> Option<(K, EntryId)> {
        self.nodes.first().map(|node| (node.key, node.id))
    }

    pub fn insert(&mut self, id: EntryId, key: K, arrival: u64) {
        let node = Node { key, arrival, id };
        let end = self.nodes.len();
        *id.element(&mut self.places) = end as u32;
        self.nodes.push(node);
        self.sift(end, node);
    }

    /// Removes an entry, which must be in the heap.
    pub fn remove(&mut self, id: EntryId) {
        let hole = self.places[id.index()] as usize;
        let removed = self.nodes.swap_remove(hole);
        debug_assert_eq!(removed.id, id);
        if let Some(&moved) = self.nodes.get(hole) {
            self.sift(hole, moved);
        }
    }

    /// Moves a hole up or down to where `node` belongs, and fills it.
    fn sift(&mut self, mut hole: usize, node: Node<K>) {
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

    /// The parent of `hole`, if `node` belongs above it.
    fn parent_after(&self, hole: usize, node: &Node<K>) -> Option<usize> {
        let parent = hole.checked_sub(1)? / CHILDREN;
        if node.precedes(&self.nodes[parent]) { Some(parent) } else { None }
    }

    /// The least child of `hole`, if `node` belongs below it.
    fn child_before(&self, hole: usize, node: &Node<K>) -> Option<usize> {
        let first = hole * CHILDREN + 1;
        let least = (first..self.nodes.len().min(first + CHILDREN)).reduce(|least, child| {
            if self.nodes[child].precedes(&self.nodes[least]) { child } else { least }
        })?;
        if self.nodes[least].precedes(node) { Some(least) } else { None }
    }

    fn place(&mut self, index: usize, node: Node<K>) {
        self.nodes[index] = node;
        // There are no more nodes than entries, so the index fits.
        self.places[node.id.index()] = index as u32;
    }
}
