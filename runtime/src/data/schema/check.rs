//! Validates a whole event against its shape, by the same rules as rkyv's validator.
//!
//! The main rule: what a pointer leads to lies before the object that holds the pointer, and after
//! everything that was visited earlier. No byte can then be reached twice.

use std::ops::Range;

use super::ReadError;
use super::cursor::{Cursor, Items, View};
use super::shape::Record;
use super::tree::Node;
use crate::base::limits;

/// The longest chain of pointers in an event. It exceeds the nesting of a schema, because each level of a
/// map's tree is a pointer too.
pub(crate) const MAX_POINTER_DEPTH: usize = 4 * limits::NESTING;

/// The most values that are visited for each byte of an event. Wrappers and zero-sized fields take no bytes,
/// so a hostile schema could otherwise multiply the work by its own size.
const MAX_STEPS_PER_BYTE: usize = 16;

/// An allowance of steps or bytes for reading one event.
pub(super) struct Budget {
    /// The whole allowance, which an error reports.
    total: usize,
    left: usize,
}

impl Budget {
    pub(super) fn new(total: usize) -> Self {
        Self { total, left: total }
    }

    /// Takes `cost` from the allowance, or fails if less than that is left.
    pub(super) fn spend(&mut self, cost: usize) -> Result<(), ReadError> {
        self.left = self.left.checked_sub(cost).ok_or(ReadError::TooCostly(self.total))?;
        Ok(())
    }
}

/// Validates the event whose parameters are at `root`.
pub(super) fn check(root: Cursor<'_>) -> Result<(), ReadError> {
    let len = root.archive.bytes.len();
    let steps = Budget::new(len.saturating_mul(MAX_STEPS_PER_BYTE).saturating_add(limits::SCHEMA_BYTES));
    Checker { free: 0..len, depth: 0, steps }.target(root)
}

struct Checker {
    /// The bytes that the next pointer may lead to.
    free: Range<usize>,
    /// How many pointers were followed to get to the current value.
    depth: usize,
    steps: Budget,
}

impl Checker {
    /// Claims the `size` bytes at `at` for the target of a pointer, and calls `inside` to check their
    /// contents.
    ///
    /// Pointers within the target may lead only to the free bytes before it. Afterwards only the bytes after
    /// it are free.
    fn claim<T>(
        &mut self,
        at: usize,
        size: usize,
        align: usize,
        inside: impl FnOnce(&mut Self) -> Result<T, ReadError>,
    ) -> Result<T, ReadError> {
        let after = at + size..self.free.end;
        if at < self.free.start || after.start > after.end || !at.is_multiple_of(align) {
            return Err(ReadError::Misplaced(at));
        }
        if self.depth == MAX_POINTER_DEPTH {
            return Err(ReadError::TooDeep);
        }
        self.free.end = at;
        self.depth += 1;
        let found = inside(self)?;
        self.depth -= 1;
        self.free = after;
        Ok(found)
    }

    /// Checks a value that has bytes of its own: the root, or the content of a box.
    fn target(&mut self, value: Cursor<'_>) -> Result<(), ReadError> {
        self.claim(value.at, value.shape.size, value.shape.align, |this| this.value(value))
    }

    /// Checks a value that lies within bytes that are claimed already.
    fn value(&mut self, value: Cursor<'_>) -> Result<(), ReadError> {
        self.steps.spend(1)?;
        if value.shape.is_always_valid {
            return Ok(());
        }
        match value.view()? {
            View::Str { text, start: Some(at) } => self.claim(at, text.len(), 1, |_| Ok(())),
            View::Option(Some(some)) => self.value(some),
            View::Box(inner) => self.target(inner),
            View::List(items) => {
                self.claim(items.first.at, items.bytes.len(), items.first.shape.align, |this| {
                    this.items(items)
                })
            }
            View::Array(items) => self.items(items),
            View::Map(tree) => {
                let entries = match tree.root()? {
                    Some(root) => self.node(root, tree.map.node.align)?,
                    None => 0,
                };
                if entries != tree.len {
                    return Err(ReadError::Invalid { what: "map", at: value.at });
                }
                Ok(())
            }
            View::Struct(record) => self.record(value, record),
            View::Variant(variant) => self.record(value, &variant.record),
            // The rest hold nothing further, and `view` has validated them.
            _ => Ok(()),
        }
    }

    fn items(&mut self, items: Items<'_>) -> Result<(), ReadError> {
        if items.first.shape.is_always_valid {
            return Ok(());
        }
        for item in items.iter() {
            self.value(item)?;
        }
        Ok(())
    }

    fn record<'a>(&mut self, value: Cursor<'a>, record: &'a Record) -> Result<(), ReadError> {
        for field in &record.fields {
            self.value(value.field(field))?;
        }
        Ok(())
    }

    /// Checks a node of a map's tree, and returns the number of entries in and under it.
    fn node(&mut self, node: Node<'_>, align: usize) -> Result<usize, ReadError> {
        self.claim(node.at, node.size, align, |this| {
            let mut entries = node.len;
            for index in 0..node.children {
                if let Some(child) = node.child(index)? {
                    entries += this.node(child, align)?;
                }
            }
            for index in 0..node.len {
                this.value(node.key(index))?;
                this.value(node.value(index))?;
            }
            Ok(entries)
        })
    }
}
