//! Rewrites an event of another version of a method as an event of this one.
//!
//! It writes as rkyv does: what a value points to comes first, in the order of its fields, and then the
//! value. `difference` has made sure that the two shapes correspond.

use super::ReadError;
use super::cursor::{Archive, Cursor, View};
use super::format::Format;
use super::shape::{Kind, Map, Record, Shape};
use super::tree::Node;
use crate::limits;

/// Defaults can make an event larger than it was sent, but not without bound.
const LARGEST: usize = 4 * limits::EVENT_BYTES;

type Written<T = ()> = Result<T, ReadError>;

/// Writes the checked event at `root` into `out`, as `ours`.
pub(super) fn adapt(root: Cursor<'_>, ours: &Shape, out: &mut Vec<u8>) -> Written {
    out.clear();
    let mut writer = Writer { out, format: root.archive.format, open: Vec::new(), pointers: Vec::new() };
    writer.object(ours.size, ours.align, |writer, at| writer.value(root, ours, at)).map(drop)
}

struct Writer<'a> {
    out: &'a mut Vec<u8>,
    format: Format,
    /// A stack of the objects that wait for what they point to.
    open: Vec<u8>,
    /// Their pointers: where in `open` each is stored and counts from, and where in `out` it leads.
    pointers: Vec<(usize, usize, usize)>,
}

impl Writer<'_> {
    /// Has `fill` write an object into `open`, moves it to `out`, and returns where it is there.
    fn object(
        &mut self,
        size: usize,
        align: usize,
        fill: impl FnOnce(&mut Self, usize) -> Written,
    ) -> Written<usize> {
        let (start, pointers) = (self.open.len(), self.pointers.len());
        if size > LARGEST.saturating_sub(self.out.len() + start) {
            return Err(ReadError::TooCostly(LARGEST));
        }
        self.open.resize(start + size, 0);
        fill(self, start)?;
        let at = self.out.len().next_multiple_of(align);
        while self.pointers.len() > pointers
            && let Some((stored, base, target)) = self.pointers.pop()
        {
            self.word(stored, (target as u64).wrapping_sub((at + base - start) as u64));
        }
        self.out.resize(at, 0);
        self.out.extend(self.open.drain(start..));
        Ok(at)
    }

    fn word(&mut self, at: usize, value: u64) {
        let word = &mut self.open[at..at + self.format.word];
        word.copy_from_slice(&value.to_le_bytes()[..word.len()]);
        if self.format.big_endian {
            word.reverse();
        }
    }

    fn copy(&mut self, from: Cursor<'_>, len: usize, at: usize) -> Written {
        from.archive.slice(from.at, len).map(|bytes| self.open[at..at + len].copy_from_slice(bytes))
    }

    fn value(&mut self, from: Cursor<'_>, ours: &Shape, at: usize) -> Written {
        let word = self.format.word;
        match (from.view()?, &ours.kind) {
            (View::Str(text, Some(_)), _) => {
                self.pointers.push((at + word, at, self.out.len()));
                self.out.extend(text.as_bytes());
                self.copy(from, word, at)
            }
            (View::Option(None), _) => Ok(()),
            (View::Option(Some(inner)), Kind::Option(some)) => {
                self.open[at] = 1;
                self.value(inner, some, at + some.align)
            }
            (View::Box(inner), Kind::Box(shape)) => {
                let target =
                    self.object(shape.size, shape.align, |writer, at| writer.value(inner, shape, at))?;
                self.pointers.push((at, at, target));
                Ok(())
            }
            (View::List(items), Kind::List(item)) => {
                let fill = |writer: &mut Self, at| writer.items(items.iter(), item, at);
                let target = self.object(items.len().saturating_mul(item.size), item.align, fill)?;
                self.pointers.push((at, at, target));
                self.word(at + word, items.len() as u64);
                Ok(())
            }
            (View::Array(items), Kind::Array(item, _)) => self.items(items.iter(), item, at),
            (View::Map(tree), Kind::Map(map)) => {
                self.word(at + word, tree.len() as u64);
                self.child(tree.root()?, map, at)
            }
            (View::Struct(theirs), Kind::Struct { record, .. }) => self.record(from, theirs, record, at),
            (View::Variant(theirs), Kind::Enum { variants, .. }) => {
                let ours = variants
                    .iter()
                    .find(|ours| ours.tag == theirs.tag)
                    .ok_or(ReadError::Misplaced(from.at))?;
                self.open[at] = ours.tag;
                self.record(from, &theirs.record, &ours.record, at)
            }
            _ => self.copy(from, ours.size, at),
        }
    }

    fn items<'a>(&mut self, items: impl Iterator<Item = Cursor<'a>>, ours: &Shape, at: usize) -> Written {
        items.enumerate().try_for_each(|(index, item)| self.value(item, ours, at + index * ours.size))
    }

    fn record<'a>(&mut self, from: Cursor<'a>, theirs: &'a Record, ours: &Record, at: usize) -> Written {
        for (index, field) in ours.fields.iter().enumerate() {
            let at = at + field.offset;
            match (theirs.counterpart(field, index), &field.default) {
                (Some(sent), _) => self.value(from.field(sent), &field.shape, at)?,
                (None, Some(bytes)) => {
                    let (archive, root) = (
                        Archive { bytes, format: self.format },
                        bytes.len().saturating_sub(field.shape.size),
                    );
                    self.value(Cursor { archive, shape: &field.shape, at: root }, &field.shape, at)?;
                }
                // Zeros are `None`.
                (None, None) => {}
            }
        }
        Ok(())
    }

    /// Writes a node of a map's tree, in the same place in the tree, and the pointer to it `at`.
    fn child(&mut self, node: Option<Node<'_>>, ours: &Map, at: usize) -> Written {
        let Some(node) = node else {
            self.word(at, super::tree::NO_CHILD as u64);
            return Ok(());
        };
        let (layout, word) = (ours.node, self.format.word);
        let target = self.object(layout.size(node.children, self.format), layout.align, |writer, at| {
            writer.open[at] = u8::from(node.children > 0);
            writer.word(at + layout.tail, node.len as u64);
            (0..node.children).try_for_each(|index| {
                writer.child(node.child(index)?, ours, at + layout.tail + index * word)
            })?;
            (0..node.len).try_for_each(|index| {
                let (key, value) = node.entry(index);
                writer.value(key, &ours.key, at + layout.keys + index * ours.key.size)?;
                writer.value(value, &ours.value, at + layout.values + index * ours.value.size)
            })
        })?;
        self.pointers.push((at, at, target));
        Ok(())
    }
}
