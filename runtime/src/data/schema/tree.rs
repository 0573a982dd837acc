//! Reads the B-tree that rkyv writes for a `BTreeMap`.
//!
//! A node is a kind byte, five keys and five values. A leaf goes on with how many of them are in use. An
//! inner node is full, and goes on with six pointers to the nodes before, between and after its keys.

use super::cursor::{Archive, Cursor};
use super::format::Format;
use super::shape::{Map, Shape};
use super::{POINTER_DEPTH, ReadError};

const ENTRIES: usize = 5;

/// The offset that rkyv writes for a pointer to nothing.
pub(super) const NO_CHILD: i64 = 1;

/// Where the parts of a node are, for one type of key and value.
#[derive(Debug, Clone, Copy)]
pub(super) struct NodeLayout {
    pub(super) keys: usize,
    pub(super) values: usize,
    /// A leaf's length, or an inner node's pointers.
    pub(super) tail: usize,
    pub(super) align: usize,
}

impl NodeLayout {
    pub(super) fn size(self, children: usize, format: Format) -> usize {
        (self.tail + children.max(1) * format.word).next_multiple_of(self.align)
    }

    pub(super) fn new(key: &Shape, value: &Shape, format: Format) -> Self {
        let keys = key.align;
        let values = (keys + ENTRIES * key.size).next_multiple_of(value.align);
        let align = key.align.max(value.align).max(format.align(format.word));
        Self { keys, values, tail: (values + ENTRIES * value.size).next_multiple_of(align), align }
    }
}

/// A map in an event.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Tree<'a> {
    archive: Archive<'a>,
    pub(super) map: &'a Map,
    at: usize,
    /// How many entries it claims to have.
    pub(super) len: usize,
}

impl<'a> Tree<'a> {
    pub(super) fn new(archive: Archive<'a>, map: &'a Map, at: usize) -> Result<Self, ReadError> {
        Ok(Self { archive, map, at, len: archive.length(at + archive.format.word)? })
    }

    pub(crate) fn len(self) -> usize {
        self.len
    }

    /// Whether it reads as a map by name, and not as a list of pairs.
    pub(crate) fn has_names(self) -> bool {
        self.map.key.is_name()
    }

    pub(super) fn root(self) -> Result<Option<Node<'a>>, ReadError> {
        (self.len > 0).then(|| self.node(self.at)).transpose()
    }

    /// Calls `visit` with each key and its value, in order.
    pub(crate) fn for_each(
        self,
        mut visit: impl FnMut(Cursor<'a>, Cursor<'a>) -> Result<(), ReadError>,
    ) -> Result<(), ReadError> {
        // Nodes that do not overlap cannot add up to more than the event.
        let mut room = self.archive.bytes.len();
        self.root()?.map_or(Ok(()), |root| root.walk(0, &mut room, &mut visit))
    }

    fn node(self, pointer: usize) -> Result<Node<'a>, ReadError> {
        let (archive, layout) = (self.archive, self.map.node);
        let at = archive.follow(pointer, pointer)?;
        let invalid = ReadError::Invalid { what: "map node", at };
        let (len, children) = match archive.load(at)? {
            [0] => (archive.length(at + layout.tail)?, 0),
            [1] => (ENTRIES, ENTRIES + 1),
            _ => return Err(invalid),
        };
        let size = layout.size(children, archive.format);
        (len <= ENTRIES).then_some(Node { tree: self, at, size, len, children }).ok_or(invalid)
    }
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Node<'a> {
    tree: Tree<'a>,
    pub(super) at: usize,
    pub(super) size: usize,
    pub(super) len: usize,
    pub(super) children: usize,
}

impl<'a> Node<'a> {
    pub(super) fn entry(self, index: usize) -> (Cursor<'a>, Cursor<'a>) {
        let Tree { archive, map, .. } = self.tree;
        let cursor =
            |shape: &'a Shape, first| Cursor { archive, shape, at: self.at + first + index * shape.size };
        (cursor(&map.key, map.node.keys), cursor(&map.value, map.node.values))
    }

    /// The node with the keys just before entry `index`.
    pub(super) fn child(self, index: usize) -> Result<Option<Self>, ReadError> {
        let Tree { archive, map, .. } = self.tree;
        let pointer = self.at + map.node.tail + index * archive.format.word;
        let exists = index < self.children && archive.offset(pointer)? != NO_CHILD;
        exists.then(|| self.tree.node(pointer)).transpose()
    }

    fn walk(
        self,
        depth: usize,
        room: &mut usize,
        visit: &mut impl FnMut(Cursor<'a>, Cursor<'a>) -> Result<(), ReadError>,
    ) -> Result<(), ReadError> {
        if depth == POINTER_DEPTH {
            return Err(ReadError::TooDeep);
        }
        *room = room.checked_sub(self.size).ok_or(ReadError::Misplaced(self.at))?;
        for index in 0..=self.len {
            if let Some(child) = self.child(index)? {
                child.walk(depth + 1, room, visit)?;
            }
            if index < self.len {
                let (key, value) = self.entry(index);
                visit(key, value)?;
            }
        }
        Ok(())
    }
}
