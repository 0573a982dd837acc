//! One view of the values in typed and structured events, so that a filter cannot tell them apart.
//!
//! A typed value looks as `schema::read` would copy it out. Nothing here allocates.

use std::time::Duration;

use super::path::Step;
use crate::base::short::Short;
use crate::data::schema::description::Style;
use crate::data::schema::{Cursor, Items, ReadError, Record, Tree, Variant, View, widen};
use crate::data::structured::{ListRef, MapRef, ValueRef};

/// The bytes of a typed event are not checked before a filter reads them.
#[derive(Debug, Clone, Copy)]
pub(super) struct Unreadable;

impl From<ReadError> for Unreadable {
    fn from(_: ReadError) -> Self {
        Self
    }
}

pub(super) type Read<T> = Result<T, Unreadable>;

#[derive(Debug, Clone, Copy)]
pub(super) enum Datum<'a> {
    /// Null, or nothing at all.
    Null,
    Bool(bool),
    Int(i128),
    Float(f64),
    Str(&'a str),
    /// A string that the event does not hold as such.
    Short(Short),
    List(List<'a>),
    Map(Map<'a>),
}

#[derive(Debug, Clone, Copy)]
pub(super) enum List<'a> {
    Bytes(&'a [u8]),
    Encoded(ListRef<'a>),
    Items(Items<'a>),
    Tuple(Cursor<'a>, &'a Record),
    /// The entries of a map whose keys are not names, and one of them.
    Entries(Tree<'a>),
    Entry(Tree<'a>, usize),
}

#[derive(Debug, Clone, Copy)]
pub(super) enum Map<'a> {
    Encoded(MapRef<'a>),
    Struct(Cursor<'a>, &'a Record),
    /// Its one entry has the variant's name.
    Variant(Cursor<'a>, &'a Variant),
    Duration(Duration),
    Tree(Tree<'a>),
}

impl<'a> From<ValueRef<'a>> for Datum<'a> {
    fn from(value: ValueRef<'a>) -> Self {
        match value {
            ValueRef::Null => Self::Null,
            ValueRef::Bool(bool) => Self::Bool(bool),
            ValueRef::Int(int) => Self::Int(int),
            ValueRef::Float(float) => Self::Float(float),
            ValueRef::String(text) => Self::Str(text),
            ValueRef::Bytes(bytes) => Self::List(List::Bytes(bytes)),
            ValueRef::List(list) => Self::List(List::Encoded(list)),
            ValueRef::Map(map) => Self::Map(Map::Encoded(map)),
        }
    }
}

impl<'a> Datum<'a> {
    pub fn at(cursor: Cursor<'a>) -> Read<Self> {
        Ok(match cursor.view()? {
            View::Bool(bool) => Self::Bool(bool),
            View::Char(char) => Self::Short(Short::of(char)),
            View::Int(int) => Self::Int(int),
            View::U128(int) => int.try_into().map_or_else(|_| Self::Short(Short::of(int)), Self::Int),
            View::F32(float) => Self::Float(widen(float)),
            View::F64(float) => Self::Float(float),
            View::Str(text, _) => Self::Str(text),
            View::Duration(duration) => Self::Map(Map::Duration(duration)),
            View::Option(None) => Self::Null,
            View::Option(Some(inner)) | View::Box(inner) => Self::at(inner)?,
            View::List(items) | View::Array(items) => Self::List(List::Items(items)),
            View::Map(tree) if tree.has_names() => Self::Map(Map::Tree(tree)),
            View::Map(tree) => Self::List(List::Entries(tree)),
            View::Struct(record) => Self::record(cursor, record)?,
            View::Variant(variant) if variant.record.style == Style::Unit => Self::Str(&variant.name),
            View::Variant(variant) => Self::Map(Map::Variant(cursor, variant)),
        })
    }

    fn record(cursor: Cursor<'a>, record: &'a Record) -> Read<Self> {
        match (record.style, record.fields.first()) {
            (Style::Named, _) => Ok(Self::Map(Map::Struct(cursor, record))),
            (Style::Tuple, _) => Ok(Self::List(List::Tuple(cursor, record))),
            (_, only) => only.map_or(Ok(Self::Null), |field| Self::at(cursor.field(field))),
        }
    }

    #[inline]
    pub fn text(&self) -> Option<&str> {
        match self {
            Self::Str(text) => Some(text),
            Self::Short(short) => Some(short.as_str()),
            _ => None,
        }
    }

    /// What `steps` lead to from here, or else null.
    pub fn follow(self, steps: &[Step]) -> Read<Self> {
        steps.iter().try_fold(self, |datum, step| Ok(datum.step(step)?.unwrap_or(Self::Null)))
    }

    pub fn step(self, step: &Step) -> Read<Option<Self>> {
        match (self, step) {
            (Self::Map(map), Step::Name(name) | Step::Lookup(name)) => map.get(name),
            (Self::Map(Map::Struct(cursor, record)), Step::Position(position)) => {
                record.fields.get(*position).map(|field| Self::at(cursor.field(field))).transpose()
            }
            (Self::Map(map), Step::Position(position)) => {
                let mut positions = 0..;
                map.find(|_, value| Ok((positions.next() == Some(*position)).then_some(value)))
            }
            (Self::List(list), Step::Position(index) | Step::Index(index)) => list.get(*index),
            (Self::List(list), Step::Length) => Ok(Some(Self::Int(list.len() as i128))),
            (Self::List(List::Entries(tree)), Step::Lookup(name)) => {
                find_pair(tree, |key, value| Ok((key.text() == Some(name)).then_some(value)))
            }
            (Self::List(list), Step::Lookup(name)) => list.find(|pair| {
                let (key, value) = match pair {
                    Self::Map(pair) => (pair.get("name")?, pair.get("value")?),
                    Self::List(pair) if pair.len() == 2 => (pair.get(0)?, pair.get(1)?),
                    _ => (None, None),
                };
                Ok(value.filter(|_| key.is_some_and(|key| key.text() == Some(name))))
            }),
            _ => Ok(None),
        }
    }
}

/// The first thing that `test` makes of `items`.
fn first<I, T>(
    mut items: impl Iterator<Item = I>,
    mut test: impl FnMut(I) -> Read<Option<T>>,
) -> Read<Option<T>> {
    items.find_map(|item| test(item).transpose()).transpose()
}

/// Likewise for the entries of a tree.
fn first_entry<'a, T>(
    tree: Tree<'a>,
    mut test: impl FnMut(Cursor<'a>, Cursor<'a>) -> Read<Option<T>>,
) -> Read<Option<T>> {
    let mut found = Ok(None);
    tree.for_each(|key, value| {
        if matches!(found, Ok(None)) {
            found = test(key, value);
        }
        Ok(())
    })?;
    found
}

/// Likewise for their keys and values. Reading each [`List::Entry`] would walk the tree again.
pub(super) fn find_pair<'a, T>(
    tree: Tree<'a>,
    mut test: impl FnMut(Datum<'a>, Datum<'a>) -> Read<Option<T>>,
) -> Read<Option<T>> {
    first_entry(tree, |key, value| test(Datum::at(key)?, Datum::at(value)?))
}

impl<'a> List<'a> {
    pub fn len(self) -> usize {
        match self {
            Self::Bytes(bytes) => bytes.len(),
            Self::Encoded(list) => list.len(),
            Self::Items(items) => items.len(),
            Self::Tuple(_, record) => record.fields.len(),
            Self::Entries(tree) => tree.len(),
            Self::Entry(..) => 2,
        }
    }

    fn get(self, index: usize) -> Read<Option<Datum<'a>>> {
        let cursor = match self {
            _ if index >= self.len() => None,
            Self::Bytes(bytes) => return Ok(Some(Datum::Int(bytes[index].into()))),
            Self::Encoded(list) => return Ok(list.at(index).map(Datum::from)),
            Self::Items(items) => items.get(index),
            Self::Tuple(cursor, record) => Some(cursor.field(&record.fields[index])),
            Self::Entries(tree) => return Ok(Some(Datum::List(Self::Entry(tree, index)))),
            Self::Entry(tree, position) => {
                let mut positions = 0..;
                first_entry(tree, |key, value| {
                    Ok((positions.next() == Some(position)).then_some([key, value][index]))
                })?
            }
        };
        cursor.map(Datum::at).transpose()
    }

    /// The first thing that `test` makes of an element.
    pub fn find<T>(self, mut test: impl FnMut(Datum<'a>) -> Read<Option<T>>) -> Read<Option<T>> {
        match self {
            Self::Encoded(list) => first(list.iter().map(Datum::from), test),
            // A tree may claim more entries than it has.
            Self::Entries(tree) => {
                let mut index = 0;
                first_entry(tree, |_, _| {
                    index += 1;
                    test(Datum::List(Self::Entry(tree, index - 1)))
                })
            }
            _ => first(0..self.len(), |index| test(self.get(index)?.ok_or(Unreadable)?)),
        }
    }
}

impl<'a> Map<'a> {
    fn get(self, name: &str) -> Read<Option<Datum<'a>>> {
        match self {
            Self::Encoded(map) => Ok(map.get(name).map(Datum::from)),
            Self::Struct(cursor, record) => {
                record.field(name).map(|field| Datum::at(cursor.field(field))).transpose()
            }
            _ => self.find(|key, value| Ok((key == name).then_some(value))),
        }
    }

    /// The first thing that `test` makes of an entry's name and value.
    pub fn find<T>(self, mut test: impl FnMut(&str, Datum<'a>) -> Read<Option<T>>) -> Read<Option<T>> {
        match self {
            Self::Encoded(map) => first(map.iter(), |(name, value)| test(name, value.into())),
            Self::Struct(cursor, record) => {
                first(record.fields.iter(), |field| test(&field.name, Datum::at(cursor.field(field))?))
            }
            Self::Variant(cursor, variant) => test(&variant.name, Datum::record(cursor, &variant.record)?),
            Self::Duration(duration) => {
                let entries = [("secs", duration.as_secs()), ("nanos", duration.subsec_nanos().into())];
                first(entries.into_iter(), |(name, value)| test(name, Datum::Int(value.into())))
            }
            Self::Tree(tree) => first_entry(tree, |key, value| {
                let key = match Datum::at(key)? {
                    Datum::Int(int) => Datum::Short(Short::of(int)),
                    Datum::Bool(bool) => Datum::Short(Short::of(bool)),
                    text => text,
                };
                test(key.text().ok_or(Unreadable)?, Datum::at(value)?)
            }),
        }
    }
}
