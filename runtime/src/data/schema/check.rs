//! Validates a whole event against its shape, by the same rules as rkyv's validator.
//!
//! The main rule: what a pointer leads to lies before the object that holds the pointer, and after
//! everything that was visited earlier. No byte can then be reached twice.

use std::ops::Range;

use super::ReadError;
use super::cursor::{Cursor, Items, View};
use super::shape::Record;
use super::tree::Node;
use crate::limits;

/// The longest chain of pointers in an event. It is more than a schema's nesting, since each level of a
/// map's tree is a pointer too.
pub(crate) const POINTER_DEPTH: usize = 4 * limits::NESTING;

/// The values visited for each byte of an event. Wrappers and zero-sized fields take no bytes, so a
/// hostile schema could otherwise multiply the work by its own size.
const STEPS_PER_BYTE: usize = 16;

/// What is left of an allowance of work or memory.
pub(super) struct Budget {
    whole: usize,
    left: usize,
}

impl Budget {
    pub(super) fn new(whole: usize) -> Self {
        Self { whole, left: whole }
    }

    pub(super) fn spend(&mut self, cost: usize) -> Result<(), ReadError> {
        self.left = self.left.checked_sub(cost).ok_or(ReadError::TooCostly(self.whole))?;
        Ok(())
    }
}

pub(super) fn check(root: Cursor<'_>) -> Result<(), ReadError> {
    let len = root.archive.bytes.len();
    let steps = Budget::new(len.saturating_mul(STEPS_PER_BYTE).saturating_add(limits::SCHEMA_BYTES));
    Checker { free: 0..len, depth: 0, steps }.target(root)
}

struct Checker {
    /// Where the next pointer may lead.
    free: Range<usize>,
    depth: usize,
    steps: Budget,
}

impl Checker {
    /// Claims `size` bytes `at` the target of a pointer, and checks what is `inside` them.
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
        if self.depth == POINTER_DEPTH {
            return Err(ReadError::TooDeep);
        }
        self.free.end = at;
        self.depth += 1;
        let found = inside(self)?;
        self.depth -= 1;
        self.free = after;
        Ok(found)
    }

    fn target(&mut self, value: Cursor<'_>) -> Result<(), ReadError> {
        self.claim(value.at, value.shape.size, value.shape.align, |this| this.value(value))
    }

    fn value(&mut self, value: Cursor<'_>) -> Result<(), ReadError> {
        self.steps.spend(1)?;
        if value.shape.plain {
            return Ok(());
        }
        match value.view()? {
            View::Str(text, Some(at)) => self.claim(at, text.len(), 1, |_| Ok(())),
            View::Option(Some(some)) => self.value(some),
            View::Box(inner) => self.target(inner),
            View::List(items) => {
                self.claim(items.first.at, items.bytes.len(), items.first.shape.align, |this| {
                    this.items(items)
                })
            }
            View::Array(items) => self.items(items),
            View::Map(tree) => {
                let entries = tree.root()?.map_or(Ok(0), |root| self.node(root, tree.map.node.align))?;
                (entries == tree.len).then_some(()).ok_or(ReadError::Invalid { what: "map", at: value.at })
            }
            View::Struct(record) => self.record(value, record),
            View::Variant(variant) => self.record(value, &variant.record),
            // Loading these has checked them.
            _ => Ok(()),
        }
    }

    fn items(&mut self, items: Items<'_>) -> Result<(), ReadError> {
        if items.first.shape.plain { Ok(()) } else { items.iter().try_for_each(|item| self.value(item)) }
    }

    fn record<'a>(&mut self, value: Cursor<'a>, record: &'a Record) -> Result<(), ReadError> {
        record.fields.iter().try_for_each(|field| self.value(value.field(field)))
    }

    /// Returns the number of entries in and under `node`.
    fn node(&mut self, node: Node<'_>, align: usize) -> Result<usize, ReadError> {
        self.claim(node.at, node.size, align, |this| {
            let mut entries = node.len;
            for index in 0..node.children {
                if let Some(child) = node.child(index)? {
                    entries += this.node(child, align)?;
                }
            }
            for index in 0..node.len {
                let (key, value) = node.entry(index);
                this.value(key)?;
                this.value(value)?;
            }
            Ok(entries)
        })
    }
}
