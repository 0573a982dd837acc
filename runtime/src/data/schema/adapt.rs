//! Rewrites an event of another version of a method as an event of this version.
//!
//! The output has the order that rkyv writes: first whatever an object points to, field by field, and then
//! the object itself. So an object is built in a staging area while its targets go to the output, and is
//! moved there last. Its pointers are relative, and can be filled in only then.
//!
//! `difference` has made sure that the two shapes correspond. "Ours" is the version that is written, and
//! "theirs" the version that is read.

use super::ReadError;
use super::cursor::{Archive, Cursor, Items, View};
use super::format::Format;
use super::shape::{Kind, Map, Record, Shape};
use super::tree::{NO_CHILD, Node};
use crate::base::limits;

/// The most bytes in a rewritten event. Defaults can make an event larger than it was sent, but not without
/// bound.
const MAX_ADAPTED_BYTES: usize = 4 * limits::EVENT_BYTES;

/// Writes the checked event at `root` into `out`, in the shape `ours`.
pub(super) fn adapt(root: Cursor<'_>, ours: &Shape, out: &mut Vec<u8>) -> Result<(), ReadError> {
    out.clear();
    let mut writer = Writer { out, format: root.archive.format, staged: Vec::new(), pointers: Vec::new() };
    writer.object(ours.size, ours.align, |writer, at| writer.value(root, ours, at))?;
    debug_assert!(writer.staged.is_empty() && writer.pointers.is_empty());
    Ok(())
}

/// In its methods, `at` is always a position in `staged`.
struct Writer<'a> {
    out: &'a mut Vec<u8>,
    format: Format,
    /// A stack of the objects that are being built, the innermost last. Each starts as zeros.
    staged: Vec<u8>,
    /// A stack of the pointers in those objects.
    pointers: Vec<PendingPointer>,
}

/// A relative pointer in a staged object, whose value depends on where the object ends up.
struct PendingPointer {
    /// Where in `staged` the pointer is stored.
    stored_at: usize,
    /// The position in `staged` that the pointer counts from. It differs from `stored_at` only in a string.
    base: usize,
    /// Where in `out` the pointer leads.
    target: usize,
}

impl Writer<'_> {
    /// Stages an object, lets `fill` write it, moves it to `out`, and returns its position there.
    fn object(
        &mut self,
        size: usize,
        align: usize,
        fill: impl FnOnce(&mut Self, usize) -> Result<(), ReadError>,
    ) -> Result<usize, ReadError> {
        let start = self.staged.len();
        let outer_pointers = self.pointers.len();
        if size > MAX_ADAPTED_BYTES.saturating_sub(self.out.len() + start) {
            return Err(ReadError::TooCostly(MAX_ADAPTED_BYTES));
        }
        self.staged.resize(start + size, 0);
        fill(self, start)?;

        let position = self.out.len().next_multiple_of(align);
        while self.pointers.len() > outer_pointers
            && let Some(pointer) = self.pointers.pop()
        {
            let base = position + pointer.base - start;
            let offset = (pointer.target as u64).wrapping_sub(base as u64);
            self.store_pointer_sized(pointer.stored_at, offset);
        }
        self.out.resize(position, 0);
        self.out.extend(self.staged.drain(start..));
        Ok(position)
    }

    /// Notes that the pointer `at` leads to the position `target` in `out`.
    fn point(&mut self, at: usize, target: usize) {
        self.pointers.push(PendingPointer { stored_at: at, base: at, target });
    }

    /// Stores a length or an offset.
    fn store_pointer_sized(&mut self, at: usize, value: u64) {
        let bytes = &mut self.staged[at..at + self.format.pointer_size];
        bytes.copy_from_slice(&value.to_le_bytes()[..bytes.len()]);
        if self.format.big_endian {
            bytes.reverse();
        }
    }

    /// Copies `len` bytes that hold no pointer.
    fn copy(&mut self, from: Cursor<'_>, len: usize, at: usize) -> Result<(), ReadError> {
        let bytes = from.archive.slice(from.at, len)?;
        self.staged[at..at + len].copy_from_slice(bytes);
        Ok(())
    }

    /// Stages the value at `from` in the shape `ours`, and writes whatever it points to.
    fn value(&mut self, from: Cursor<'_>, ours: &Shape, at: usize) -> Result<(), ReadError> {
        let pointer_size = self.format.pointer_size;
        match (from.view()?, &ours.kind) {
            // A long string is its length, which stays the same, and then a pointer.
            (View::Str { text, start: Some(_) }, _) => {
                let target = self.out.len();
                self.pointers.push(PendingPointer { stored_at: at + pointer_size, base: at, target });
                self.out.extend(text.as_bytes());
                self.copy(from, pointer_size, at)
            }
            (View::Option(None), _) => Ok(()),
            (View::Option(Some(inner)), Kind::Option(some)) => {
                self.staged[at] = 1;
                self.value(inner, some, at + some.align)
            }
            (View::Box(inner), Kind::Box(shape)) => {
                let target =
                    self.object(shape.size, shape.align, |writer, at| writer.value(inner, shape, at))?;
                self.point(at, target);
                Ok(())
            }
            (View::List(items), Kind::List(item)) => {
                let size = items.len().saturating_mul(item.size);
                let target = self.object(size, item.align, |writer, at| writer.items(items, item, at))?;
                self.point(at, target);
                self.store_pointer_sized(at + pointer_size, items.len() as u64);
                Ok(())
            }
            (View::Array(items), Kind::Array { item, .. }) => self.items(items, item, at),
            (View::Map(tree), Kind::Map(map)) => {
                self.store_pointer_sized(at + pointer_size, tree.len() as u64);
                self.node_pointer(tree.root()?, map, at)
            }
            (View::Struct(theirs), Kind::Struct { record, .. }) => self.record(from, theirs, record, at),
            (View::Variant(theirs), Kind::Enum { variants, .. }) => {
                let Some(ours) = variants.iter().find(|ours| ours.tag == theirs.tag) else {
                    return Err(ReadError::Misplaced(from.at));
                };
                self.staged[at] = ours.tag;
                self.record(from, &theirs.record, &ours.record, at)
            }
            // Scalars, durations and inline strings are the same in both versions.
            _ => self.copy(from, ours.size, at),
        }
    }

    fn items(&mut self, items: Items<'_>, ours: &Shape, at: usize) -> Result<(), ReadError> {
        for (index, item) in items.iter().enumerate() {
            self.value(item, ours, at + index * ours.size)?;
        }
        Ok(())
    }

    /// Stages each field of `ours`: from the field of `theirs` that corresponds to it, or else from its
    /// default.
    fn record<'a>(
        &mut self,
        from: Cursor<'a>,
        theirs: &'a Record,
        ours: &Record,
        at: usize,
    ) -> Result<(), ReadError> {
        for (index, field) in ours.fields.iter().enumerate() {
            let field_at = at + field.offset;
            if let Some(sent) = theirs.counterpart(field, index) {
                self.value(from.field(sent), &field.shape, field_at)?;
            } else if let Some(bytes) = &field.default {
                let archive = Archive { bytes, format: self.format };
                let root = bytes.len().saturating_sub(field.shape.size);
                self.value(Cursor { archive, shape: &field.shape, at: root }, &field.shape, field_at)?;
            }
            // Any other missing field is an `Option`, and the zeros that are staged already mean `None`.
        }
        Ok(())
    }

    /// Writes `node` of a map's tree with all the nodes under it, and stages the pointer to it.
    fn node_pointer(&mut self, node: Option<Node<'_>>, ours: &Map, at: usize) -> Result<(), ReadError> {
        let Some(node) = node else {
            self.store_pointer_sized(at, NO_CHILD as u64);
            return Ok(());
        };
        let size = ours.node.size(node.children, self.format);
        let target = self.object(size, ours.node.align, |writer, at| writer.node(node, ours, at))?;
        self.point(at, target);
        Ok(())
    }

    /// Stages one node with the same entries and children as `node`, so that the tree keeps its form.
    fn node(&mut self, node: Node<'_>, ours: &Map, at: usize) -> Result<(), ReadError> {
        let layout = ours.node;
        let is_inner = node.children > 0;
        self.staged[at] = u8::from(is_inner);
        // In an inner node, the pointer to the first child overwrites this length.
        self.store_pointer_sized(at + layout.tail, node.len as u64);
        for index in 0..node.children {
            let pointer_at = at + layout.tail + index * self.format.pointer_size;
            self.node_pointer(node.child(index)?, ours, pointer_at)?;
        }
        for index in 0..node.len {
            self.value(node.key(index), &ours.key, at + layout.keys + index * ours.key.size)?;
            self.value(node.value(index), &ours.value, at + layout.values + index * ours.value.size)?;
        }
        Ok(())
    }
}
