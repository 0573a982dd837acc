//! Paths of fields outside a filter: the key of an event, and the parts that a reader selects.

use fanfare_multicast::wire::Put;

use super::check::field_types;
use super::datum::{Datum, List, Read, Unreadable, find_pair};
use super::event::Content;
use super::path::Step;
use super::reach::walks;
use super::{FilterError, sql};
use crate::base::limits::KEY_BYTES;
use crate::data::Layout;
use crate::data::schema::Method;
use crate::data::structured::StructuredEvent;
use crate::data::value::{Fields, Value};

/// A path such as `book.bids[0]`.
#[derive(Debug, Clone)]
pub(crate) struct FieldPath {
    text: Box<str>,
    steps: Vec<Step>,
}

impl FieldPath {
    pub fn parse(text: &str) -> Result<Self, FilterError> {
        Ok(Self { text: text.into(), steps: sql::parse_field(text)? })
    }

    /// Refuses a field that none of `methods` has.
    pub fn check(&self, methods: &[Method]) -> Result<(), FilterError> {
        field_types(&self.steps, methods).map(drop).map_err(|cause| FilterError::at(&self.text, 0, cause))
    }
}

impl Fields {
    /// The value at a path such as `book.bids[0]`, written as in an SQL selector.
    pub fn select(&self, path: &str) -> Result<Option<&Value>, FilterError> {
        fn within<'a>(fields: &'a Fields, step: &Step) -> Option<&'a Value> {
            match step {
                Step::Name(name) => fields.get(name),
                Step::Position(at) => fields.iter().nth(*at).map(|(_, value)| value),
                _ => None,
            }
        }
        fn descend<'a>(value: &'a Value, step: &Step) -> Option<&'a Value> {
            match (value, step) {
                (Value::Map(fields), _) => within(fields, step),
                (Value::List(list), Step::Index(at) | Step::Position(at)) => list.get(*at),
                _ => None,
            }
        }
        let steps = sql::parse_field(path)?;
        Ok(steps.split_first().and_then(|(first, rest)| rest.iter().try_fold(within(self, first)?, descend)))
    }
}

/// Reads the keys of the events of one layout.
#[derive(Debug)]
pub(crate) struct KeyReader {
    layout: Layout,
    paths: Vec<Vec<Step>>,
    /// Whether a typed event must be checked first, to keep the work linear.
    checks: bool,
}

impl KeyReader {
    /// The key is `field`, or else what a typed event's method marks as its key.
    pub fn new(layout: &Layout, field: Option<&FieldPath>) -> Self {
        let paths = match (field, layout) {
            (Some(field), _) => vec![field.steps.clone()],
            (None, Layout::Typed(method)) => method
                .key_positions()
                .iter()
                .map(|path| path.iter().map(|at| Step::Position(*at)).collect())
                .collect(),
            (None, _) => Vec::new(),
        };
        let checks =
            matches!((field, layout), (Some(field), Layout::Typed(method)) if walks(&field.steps, method));
        Self { layout: layout.clone(), paths, checks }
    }

    /// Appends the event's family, type and key, in a form that is equal for equal values. Returns
    /// false if it has no key, or one over [`KEY_BYTES`].
    pub fn write(&self, payload: &[u8], out: &mut Vec<u8>) -> bool {
        self.write_parts(payload, out).is_some()
    }

    /// Likewise, and returns where in `out` the key itself starts.
    pub fn write_parts(&self, payload: &[u8], out: &mut Vec<u8>) -> Option<usize> {
        let mut write = || -> Read<Option<usize>> {
            let (content, end) = (Content::new(&self.layout, payload)?, out.len() + KEY_BYTES);
            let [family, name, _] = content.names();
            let (start, mut any) = (out.blob(family.as_bytes()).blob(name.as_bytes()).len(), false);
            // Several parts look like a list.
            out.extend((self.paths.len() > 1).then_some(LIST));
            for path in &self.paths {
                let part = content.fields()?.follow(path)?;
                any |= !matches!(part, Datum::Null);
                put(part, out, end)?;
            }
            out.extend((self.paths.len() > 1).then_some(END));
            Ok(any.then_some(start))
        };
        (!self.paths.is_empty() && (!self.checks || self.layout.accepts(payload))).then(|| write().ok()?)?
    }
}

const LIST: u8 = 6;
const END: u8 = 8;

/// `value` as [`KeyReader`] writes a key, or nothing if it cannot be one.
pub(crate) fn key_of(value: Value) -> Vec<u8> {
    let field = FieldPath { text: "".into(), steps: vec![Step::Position(0)] };
    let (event, mut key) = (StructuredEvent::default().with_field("", value), Vec::new());
    let start = event
        .to_bytes()
        .and_then(|bytes| KeyReader::new(&Layout::Structured, Some(&field)).write_parts(&bytes, &mut key));
    key.split_off(start.unwrap_or(key.len()))
}

/// Fails once `out` would grow past `end`, which also bounds the work on bytes that are not checked.
fn put(datum: Datum<'_>, out: &mut Vec<u8>, end: usize) -> Read<()> {
    if out.len() + datum.text().map_or(0, str::len) > end {
        return Err(Unreadable);
    }
    match datum {
        Datum::Null => out.u8(0),
        Datum::Bool(bool) => out.u8(1 + u8::from(bool)),
        Datum::Int(int) => out.u8(3).u64(int as u64).u64((int >> 64) as u64),
        Datum::Float(float) => out.u8(4).u64(float.to_bits()),
        Datum::Str(_) | Datum::Short(_) => out.u8(5).blob(datum.text().unwrap_or_default().as_bytes()),
        Datum::List(List::Entries(tree)) => {
            out.u8(LIST);
            find_pair(tree, |key, value| {
                put(key, out.u8(LIST), end)?;
                put(value, out, end)?;
                out.u8(END);
                Ok(None::<()>)
            })?;
            out.u8(END)
        }
        Datum::List(list) => {
            out.u8(LIST);
            list.find(|element| put(element, out, end).map(|()| None::<()>))?;
            out.u8(END)
        }
        Datum::Map(map) => {
            out.u8(7);
            map.find(|name, value| {
                put(Datum::Str(name), out, end).and_then(|()| put(value, out, end)).map(|()| None::<()>)
            })?;
            out.u8(END)
        }
    };
    Ok(())
}
