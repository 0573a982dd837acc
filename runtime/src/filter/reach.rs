//! Follows a path through schemas instead of an event, to find what it can lead to.

use std::fmt;
use std::ops::BitOr;

use super::path::Step;
use crate::data::schema::description::{Scalar, Style};
use crate::data::schema::{Kind, Method, Record, Shape};

/// A set of the types that filters know.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Types(u8);

impl Types {
    pub const BOOL: Self = Self(1);
    pub const NUMBER: Self = Self(2);
    pub const TEXT: Self = Self(4);
    pub const LIST: Self = Self(8);
    const MAP: Self = Self(16);
    const NULL: Self = Self(32);
    pub const ANY: Self = Self(63);

    pub fn overlaps(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }
}

impl BitOr for Types {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl fmt::Display for Types {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names = ["a condition", "a number", "a string", "a list", "a structure", "always null"]
            .into_iter()
            .zip(0..);
        let names: Vec<_> = names.filter(|(_, bit)| self.0 >> bit & 1 != 0).map(|(name, _)| name).collect();
        f.write_str(&names.join(" or "))
    }
}

/// Where a path got to.
#[derive(Debug, Default)]
pub(super) struct Reached<'a> {
    /// What is at its end, if it got there.
    pub types: Types,
    /// The most steps that it could take, and the names that it could have taken next.
    pub steps: usize,
    pub names: Vec<&'a str>,
    /// The variants without fields that can be at its end, and whether any other string can.
    pub variants: Vec<&'a str>,
    pub has_free_text: bool,
    /// Whether it meets a map, or looks a name up in a list.
    searches: bool,
}

pub(super) fn reach<'a>(steps: &[Step], methods: &'a [Method]) -> Reached<'a> {
    let mut walk = Walk { steps, reached: Reached::default() };
    methods.iter().for_each(|method| walk.shape(method.root(), 0));
    walk.reached
}

/// Whether a use of the path may visit every element of a collection.
///
/// Check the event before that, because pointers that overlap can make a small one look huge.
pub(super) fn walks(steps: &[Step], method: &Method) -> bool {
    let reached = reach(steps, std::slice::from_ref(method));
    reached.searches || reached.types.overlaps(Types::LIST)
}

struct Walk<'a, 's> {
    steps: &'s [Step],
    reached: Reached<'a>,
}

impl<'a, 's> Walk<'a, 's> {
    /// Arrives at a value of `types` after `taken` steps, and returns the next.
    fn arrive(
        &mut self,
        types: Types,
        taken: usize,
        names: impl IntoIterator<Item = &'a str>,
    ) -> Option<&'s Step> {
        let reached = &mut self.reached;
        if taken > reached.steps {
            reached.steps = taken;
            reached.names.clear();
        }
        if taken == reached.steps {
            reached.names.extend(names);
        }
        if taken == self.steps.len() {
            reached.types = reached.types | types;
        }
        self.steps.get(taken)
    }

    fn leaf(&mut self, types: Types, taken: usize) {
        self.reached.has_free_text |= taken == self.steps.len() && types.overlaps(Types::TEXT);
        self.arrive(types, taken, []);
    }

    /// Arrives at a list, and returns the position that the next step asks for.
    fn list(&mut self, taken: usize) -> Option<usize> {
        match self.arrive(Types::LIST, taken, [])? {
            Step::Index(at) | Step::Position(at) => return Some(*at),
            Step::Length => self.leaf(Types::NUMBER, taken + 1),
            // Which element it finds depends on the event.
            Step::Lookup(_) => {
                self.reached.searches = true;
                self.leaf(Types::ANY, self.steps.len());
            }
            Step::Name(_) => {}
        }
        None
    }

    fn shape(&mut self, shape: &'a Shape, taken: usize) {
        self.reached.searches |= matches!(shape.kind, Kind::Map(_));
        match &shape.kind {
            Kind::Scalar(Scalar::Bool) => self.leaf(Types::BOOL, taken),
            Kind::Scalar(Scalar::Char) | Kind::String => self.leaf(Types::TEXT, taken),
            Kind::Scalar(Scalar::U128) => self.leaf(Types::NUMBER | Types::TEXT, taken),
            Kind::Scalar(_) => self.leaf(Types::NUMBER, taken),
            Kind::Duration => match self.arrive(Types::MAP, taken, ["secs", "nanos"]) {
                Some(Step::Name(name) | Step::Lookup(name)) if matches!(&**name, "secs" | "nanos") => {
                    self.leaf(Types::NUMBER, taken + 1)
                }
                Some(Step::Position(0 | 1)) => self.leaf(Types::NUMBER, taken + 1),
                _ => {}
            },
            Kind::Option(inner) | Kind::Box(inner) => self.shape(inner, taken),
            Kind::List(item) => self.list(taken).into_iter().for_each(|_| self.shape(item, taken + 1)),
            Kind::Array(item, len) => {
                self.list(taken).filter(|at| at < len).into_iter().for_each(|_| self.shape(item, taken + 1))
            }
            Kind::Map(map) if map.key.is_name() => {
                if let Some(Step::Name(_) | Step::Lookup(_) | Step::Position(_)) =
                    self.arrive(Types::MAP, taken, [])
                {
                    self.shape(&map.value, taken + 1);
                }
            }
            Kind::Map(map) => match self.list(taken).and_then(|_| self.list(taken + 1)) {
                Some(0) => self.shape(&map.key, taken + 2),
                Some(1) => self.shape(&map.value, taken + 2),
                _ => {}
            },
            Kind::Struct { record, .. } => self.record(record, taken),
            Kind::Enum { variants, .. } => {
                for variant in variants {
                    if variant.record.style == Style::Unit {
                        if self.arrive(Types::TEXT, taken, []).is_none() {
                            self.reached.variants.push(&variant.name);
                        }
                        continue;
                    }
                    match self.arrive(Types::MAP, taken, [&*variant.name]) {
                        Some(Step::Name(name) | Step::Lookup(name)) if *name == variant.name => {
                            self.record(&variant.record, taken + 1)
                        }
                        Some(Step::Position(0)) => self.record(&variant.record, taken + 1),
                        _ => {}
                    }
                }
            }
        }
    }

    fn record(&mut self, record: &'a Record, taken: usize) {
        let field = match record.style {
            Style::Unit => return self.leaf(Types::NULL, taken),
            Style::Newtype => return self.shape(&record.fields[0].shape, taken),
            Style::Tuple => self.list(taken).and_then(|at| record.fields.get(at)),
            Style::Named => {
                match self.arrive(Types::MAP, taken, record.fields.iter().map(|field| &*field.name)) {
                    Some(Step::Name(name) | Step::Lookup(name)) => record.field(name),
                    Some(Step::Position(at)) => record.fields.get(*at),
                    _ => None,
                }
            }
        };
        field.into_iter().for_each(|field| self.shape(&field.shape, taken + 1));
    }
}
