//! The structure of an archived type, with the size, alignment and offsets that follow from it.
//!
//! rkyv's archived structs are `repr(C)` and its enums `repr(u8)`, so the language fixes these rules.

use super::SchemaError;
use super::description::{Scalar, Style};
use super::format::Format;
use super::tree::NodeLayout;
use crate::limits;

/// No type is larger than an event. This also keeps all arithmetic on sizes far from overflow.
const LARGEST: usize = limits::EVENT_BYTES + limits::EVENT_FIXED_BYTES;

/// One archived type.
#[derive(Debug, Clone)]
pub(crate) struct Shape {
    pub(crate) kind: Kind,
    pub(crate) size: usize,
    pub(super) align: usize,
    /// The largest alignment in it or behind its pointers.
    pub(super) deep_align: usize,
    /// Whether any bytes at all are a valid value, so that checking can skip it.
    pub(super) plain: bool,
}

#[derive(Debug, Clone)]
pub(crate) enum Kind {
    Scalar(Scalar),
    String,
    Duration,
    Option(Box<Shape>),
    Box(Box<Shape>),
    List(Box<Shape>),
    Array(Box<Shape>, usize),
    Map(Box<Map>),
    /// A struct, or under an empty name a tuple, `()` or a method's parameters.
    Struct {
        name: Box<str>,
        record: Record,
    },
    /// Its variants are in the order of their tags.
    Enum {
        name: Box<str>,
        variants: Vec<Variant>,
    },
}

#[derive(Debug, Clone)]
pub(crate) struct Map {
    pub(crate) key: Shape,
    pub(crate) value: Shape,
    pub(super) node: NodeLayout,
}

#[derive(Debug, Clone)]
pub(crate) struct Record {
    pub(crate) style: Style,
    pub(crate) fields: Vec<Field>,
}

#[derive(Debug, Clone)]
pub(crate) struct Field {
    pub(crate) name: Box<str>,
    pub(crate) key: bool,
    /// The archive of the value to use when a supplier's version of the method lacks it.
    pub(super) default: Option<Box<[u8]>>,
    /// From the start of the struct or enum. [`Shape::new`] sets it.
    pub(crate) offset: usize,
    pub(crate) shape: Shape,
}

#[derive(Debug, Clone)]
pub(crate) struct Variant {
    pub(crate) name: Box<str>,
    pub(crate) tag: u8,
    pub(crate) record: Record,
}

impl Shape {
    /// Lays out a type whose parts are laid out already.
    pub(super) fn new(mut kind: Kind, format: Format) -> Result<Self, SchemaError> {
        let (word, word_align) = (format.word as u64, format.align(format.word));
        let (end, align) = match &mut kind {
            Kind::Scalar(scalar) => (scalar.size() as u64, format.align(scalar.size())),
            Kind::Duration => (12, format.align(8)),
            Kind::Option(some) => ((some.align + some.size) as u64, some.align),
            Kind::Box(_) => (word, word_align),
            Kind::List(item) | Kind::Array(item, _) if item.size == 0 => {
                return Err(SchemaError::ZeroSizedElements);
            }
            Kind::Map(map) if map.key.size + map.value.size == 0 => {
                return Err(SchemaError::ZeroSizedElements);
            }
            Kind::String | Kind::List(_) | Kind::Map(_) => (2 * word, word_align),
            Kind::Array(item, len) => (item.size as u64 * *len as u64, item.align),
            Kind::Struct { record, .. } => record.place(0),
            Kind::Enum { variants, .. } => variants
                .iter_mut()
                .map(|variant| variant.record.place(1))
                .fold((1, 1), |all, one| (all.0.max(one.0), all.1.max(one.1))),
        };
        let size = end.next_multiple_of(align as u64);
        if size > LARGEST as u64 {
            return Err(SchemaError::OversizedType { size, limit: LARGEST });
        }
        let deep_align = align.max(kind.inner_align());
        Ok(Self { size: size as usize, align, deep_align, plain: kind.is_plain(), kind })
    }

    /// Whether every value reads as a string, an integer or a bool, and so can name an entry of a map.
    pub(crate) fn is_name(&self) -> bool {
        match &self.kind {
            Kind::Scalar(scalar) => !matches!(scalar, Scalar::F32 | Scalar::F64),
            Kind::String => true,
            Kind::Box(inner) => inner.is_name(),
            Kind::Struct { record, .. } => record.style == Style::Newtype && record.fields[0].shape.is_name(),
            Kind::Enum { variants, .. } => variants.iter().all(|variant| variant.record.style == Style::Unit),
            _ => false,
        }
    }

    pub(super) fn is_byte(&self) -> bool {
        matches!(self.kind, Kind::Scalar(Scalar::U8))
    }
}

impl Kind {
    fn inner_align(&self) -> usize {
        match self {
            Self::Scalar(_) | Self::String | Self::Duration => 1,
            Self::Option(inner) | Self::Box(inner) | Self::List(inner) | Self::Array(inner, _) => {
                inner.deep_align
            }
            Self::Map(map) => map.key.deep_align.max(map.value.deep_align),
            Self::Struct { record, .. } => record.deep_align(),
            Self::Enum { variants, .. } => variants.iter().map(|v| v.record.deep_align()).fold(1, usize::max),
        }
    }

    fn is_plain(&self) -> bool {
        match self {
            Self::Scalar(scalar) => !matches!(scalar, Scalar::Bool | Scalar::Char),
            Self::Array(item, _) => item.plain,
            Self::Struct { record, .. } => record.fields.iter().all(|field| field.shape.plain),
            _ => false,
        }
    }
}

impl Record {
    /// The field here that is `other`, which is at `index` in another version of this record.
    pub(super) fn counterpart(&self, other: &Field, index: usize) -> Option<&Field> {
        let in_place = self.fields.get(index).filter(|field| field.name == other.name);
        in_place.or_else(|| self.field(&other.name).filter(|_| self.style == Style::Named))
    }

    pub(crate) fn field(&self, name: &str) -> Option<&Field> {
        self.fields.iter().find(|field| *field.name == *name)
    }

    /// Places the fields in order from `start`, and returns their end and their largest alignment.
    fn place(&mut self, start: u64) -> (u64, usize) {
        let (mut end, mut align) = (start, 1);
        for field in &mut self.fields {
            let offset = end.next_multiple_of(field.shape.align as u64);
            field.offset = offset as usize;
            end = offset + field.shape.size as u64;
            align = align.max(field.shape.align);
        }
        (end, align)
    }

    fn deep_align(&self) -> usize {
        self.fields.iter().map(|field| field.shape.deep_align).fold(1, usize::max)
    }
}
