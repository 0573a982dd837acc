//! Finds, and puts into words, the first place where two schemas of a method differ.

use std::fmt;

use super::decode::Decoded;
use super::description::Style;
use super::shape::{Kind, Record, Shape, Variant};

/// Why a consumer cannot read a supplier's method. "Here" is the consumer, and "there" the supplier.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Mismatch {
    method: String,
    path: String,
    how: String,
}

impl Mismatch {
    /// The family and the name of the method, as in `Quotes.book`.
    pub fn method(&self) -> &str {
        &self.method
    }

    /// The first field that differs, as in `book.bids[].price`. Empty if the difference is in no field.
    pub fn path(&self) -> &str {
        &self.path
    }
}

impl fmt::Display for Mismatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { method, path, how } = self;
        match path.as_str() {
            "" => write!(f, "`{method}` differs: {how}"),
            _ => write!(f, "`{method}` differs at `{path}`: {how}"),
        }
    }
}

impl std::error::Error for Mismatch {}

/// What counts as a difference.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Rule {
    Exact,
    /// Named fields may be added and reordered, and may be missing if they have a value to fall back on.
    Adaptable,
}

pub(super) fn difference(ours: &Decoded, theirs: &Decoded, rule: Rule) -> Option<Mismatch> {
    let Found { path, how } = if (&ours.family, &ours.name) != (&theirs.family, &theirs.name) {
        Found::new(format!("it is `{}.{}` there", theirs.family, theirs.name))
    } else if ours.format != theirs.format {
        Found::new(format!(
            "rkyv's format is {} here and {} there; build both with the same rkyv features",
            ours.format, theirs.format
        ))
    } else {
        shapes(&ours.root, &theirs.root, rule)
            .or_else(|| replies(ours.reply.as_ref(), theirs.reply.as_ref()))?
    };
    let path = path.strip_prefix('.').unwrap_or(&path).to_owned();
    Some(Mismatch { method: format!("{}.{}", ours.family, ours.name), path, how })
}

/// A difference, whose path grows at the front on the way out of the recursion.
struct Found {
    path: String,
    how: String,
}

impl Found {
    fn new(how: impl Into<String>) -> Self {
        Self { path: String::new(), how: how.into() }
    }

    fn between(ours: impl fmt::Display, theirs: impl fmt::Display) -> Self {
        Self::new(format!("it is {ours} here and {theirs} there"))
    }

    fn inside(mut self, step: &str) -> Self {
        self.path.insert_str(0, step);
        self
    }

    fn at(self, member: impl fmt::Display) -> Self {
        self.inside(&format!(".{member}"))
    }
}

const ONLY_HERE: &str = "it exists here but not there";
const ONLY_THERE: &str = "it exists there but not here";

fn replies(ours: Option<&Shape>, theirs: Option<&Shape>) -> Option<Found> {
    match (ours, theirs) {
        (None, None) => None,
        (Some(ours), Some(theirs)) => Some(shapes(ours, theirs, Rule::Exact)?.inside("reply")),
        (Some(_), None) => Some(Found::between("a request", "a plain event")),
        (None, Some(_)) => Some(Found::between("a plain event", "a request")),
    }
}

fn shapes(ours: &Shape, theirs: &Shape, rule: Rule) -> Option<Found> {
    match (&ours.kind, &theirs.kind) {
        (Kind::Scalar(a), Kind::Scalar(b)) if a == b => None,
        (Kind::String, Kind::String) | (Kind::Duration, Kind::Duration) => None,
        (Kind::Option(a), Kind::Option(b)) | (Kind::Box(a), Kind::Box(b)) => shapes(a, b, rule),
        (Kind::List(a), Kind::List(b)) => Some(shapes(a, b, rule)?.inside("[]")),
        (Kind::Array(a, m), Kind::Array(b, n)) if m == n => Some(shapes(a, b, rule)?.inside("[]")),
        (Kind::Map(a), Kind::Map(b)) => match shapes(&a.key, &b.key, Rule::Exact) {
            Some(found) => Some(found.inside("[key]")),
            None => Some(shapes(&a.value, &b.value, rule)?.inside("[]")),
        },
        (Kind::Struct { record: a, .. }, Kind::Struct { record: b, .. }) => records(a, b, rule),
        (Kind::Enum { variants: a, .. }, Kind::Enum { variants: b, .. }) => variants(a, b, rule),
        _ => Some(Found::between(format_args!("`{ours}`"), format_args!("`{theirs}`"))),
    }
}

fn records(ours: &Record, theirs: &Record, rule: Rule) -> Option<Found> {
    if ours.style != theirs.style {
        return Some(Found::between(ours, theirs));
    }
    let named = ours.style == Style::Named;
    if named && rule == Rule::Adaptable {
        return ours.fields.iter().enumerate().find_map(|(index, field)| {
            let found = match theirs.counterpart(field, index) {
                Some(sent) => shapes(&field.shape, &sent.shape, rule)?,
                None if field.default.is_some() || matches!(field.shape.kind, Kind::Option(_)) => {
                    return None;
                }
                None => {
                    Found::new(format!("{ONLY_HERE}; make it an `Option`, or mark it `#[fanfare(default)]`"))
                }
            };
            Some(found.at(&field.name))
        });
    }
    let has = |record: &Record, name: &str| named && record.fields.iter().any(|field| *field.name == *name);
    (0..ours.fields.len().max(theirs.fields.len())).find_map(|index| {
        let (field, found) = match (ours.fields.get(index), theirs.fields.get(index)) {
            (Some(a), Some(b)) if a.name == b.name => (a, shapes(&a.shape, &b.shape, rule)?),
            (Some(a), Some(b)) => match (has(theirs, &a.name), has(ours, &b.name)) {
                (false, true) => (a, Found::new(ONLY_HERE)),
                (true, false) => (b, Found::new(ONLY_THERE)),
                _ => (a, Found::new(format!("`{}` is in its place there", b.name))),
            },
            (Some(a), None) => (a, Found::new(ONLY_HERE)),
            (None, b) => (b?, Found::new(ONLY_THERE)),
        };
        Some(if named { found.at(&field.name) } else { found.at(index) })
    })
}

fn variants(ours: &[Variant], theirs: &[Variant], rule: Rule) -> Option<Found> {
    if let Some(added) = theirs.iter().find(|b| ours.iter().all(|a| a.name != b.name)) {
        return Some(Found::new(ONLY_THERE).at(&added.name));
    }
    ours.iter().find_map(|a| {
        let found = match theirs.iter().find(|b| a.name == b.name) {
            Some(b) if a.tag == b.tag => records(&a.record, &b.record, rule)?,
            Some(b) => Found::between(format_args!("variant {}", a.tag), format_args!("variant {}", b.tag)),
            None => Found::new(ONLY_HERE),
        };
        Some(found.at(&a.name))
    })
}

impl fmt::Display for Record {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.style {
            Style::Unit => f.write_str("a unit"),
            Style::Newtype => f.write_str("a newtype"),
            Style::Tuple => write!(f, "a tuple of {}", self.fields.len()),
            Style::Named => f.write_str("a struct with named fields"),
        }
    }
}

/// The type as Rust spells it.
impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.kind {
            Kind::Scalar(scalar) => f.write_str(&format!("{scalar:?}").to_lowercase()),
            Kind::String => f.write_str("String"),
            Kind::Duration => f.write_str("Duration"),
            Kind::Option(some) => write!(f, "Option<{some}>"),
            Kind::Box(inner) => write!(f, "Box<{inner}>"),
            Kind::List(item) => write!(f, "Vec<{item}>"),
            Kind::Array(item, len) => write!(f, "[{item}; {len}]"),
            Kind::Map(map) => write!(f, "BTreeMap<{}, {}>", map.key, map.value),
            Kind::Struct { name, record } if name.is_empty() => {
                let fields: Vec<_> = record.fields.iter().map(|field| field.shape.to_string()).collect();
                write!(f, "({}{})", fields.join(", "), if fields.len() == 1 { "," } else { "" })
            }
            Kind::Struct { name, .. } => write!(f, "struct {name}"),
            Kind::Enum { name, .. } => write!(f, "enum {name}"),
        }
    }
}
