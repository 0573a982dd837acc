//! Copies a checked event out as dynamic values, in the forms that serde gives the same types in JSON.

use super::ReadError;
use super::check::Budget;
use super::cursor::{Cursor, Items, View};
use super::description::Style;
use super::shape::Record;
use super::tree::Tree;
use crate::base::short::Short;
use crate::{Fields, Value, limits};

/// The memory that the values may take for each byte of the event, and in all. Names are copied for each
/// element of a list, so a hostile schema could otherwise multiply an event by its own size.
const MEMORY_PER_BYTE: usize = 512;
const MEMORY: usize = 64 * limits::EVENT_BYTES;

/// Enough for any schema's fields once over, even if they take no bytes.
const MEMORY_FLOOR: usize = size_of::<Value>() * limits::SCHEMA_BYTES;

pub(super) fn read_fields(root: Cursor<'_>) -> Result<Fields, ReadError> {
    let memory = root.archive.bytes.len().saturating_mul(MEMORY_PER_BYTE).saturating_add(MEMORY_FLOOR);
    match root.view()? {
        View::Struct(parameters) => Reader(Budget::new(memory.min(MEMORY))).named(root, parameters),
        _ => Err(ReadError::Invalid { what: "parameter list", at: root.at }),
    }
}

struct Reader(Budget);

impl Reader {
    fn value(&mut self, value: Cursor<'_>) -> Result<Value, ReadError> {
        self.0.spend(size_of::<Value>())?;
        Ok(match value.view()? {
            View::Bool(bool) => Value::Bool(bool),
            View::Char(char) => Value::String(self.text(char.encode_utf8(&mut [0; 4]))?),
            View::Int(int) => Value::Int(int),
            View::U128(int) => int.try_into().map_or_else(|_| Value::String(int.to_string()), Value::Int),
            View::F32(float) => Value::Float(widen(float)),
            View::F64(float) => Value::Float(float),
            View::Str(text, _) => Value::String(self.text(text)?),
            View::Duration(time) => {
                self.0.spend(2 * size_of::<Value>())?;
                let secs = (self.text("secs")?, Value::Int(time.as_secs().into()));
                let nanos = (self.text("nanos")?, Value::Int(time.subsec_nanos().into()));
                Value::Map(Fields::from_iter([secs, nanos]))
            }
            View::Option(None) => Value::Null,
            View::Option(Some(inner)) | View::Box(inner) => self.value(inner)?,
            View::List(items) | View::Array(items) => self.items(items)?,
            View::Map(tree) => self.map(tree)?,
            View::Struct(record) => self.record(value, record)?,
            View::Variant(variant) => match (self.text(&variant.name)?, &variant.record) {
                (name, Record { style: Style::Unit, .. }) => Value::String(name),
                (name, record) => Value::Map(Fields::from_iter([(name, self.record(value, record)?)])),
            },
        })
    }

    fn text(&mut self, text: &str) -> Result<String, ReadError> {
        self.0.spend(size_of::<String>() + text.len())?;
        Ok(text.to_owned())
    }

    fn items(&mut self, items: Items<'_>) -> Result<Value, ReadError> {
        if let Some(bytes) = items.as_bytes() {
            self.0.spend(bytes.len())?;
            return Ok(Value::Bytes(bytes.to_vec()));
        }
        // The elements are known to be there, so this is no mere claim.
        let mut list = Vec::with_capacity(items.len());
        for item in items.iter() {
            list.push(self.value(item)?);
        }
        Ok(Value::List(list))
    }

    fn record<'a>(&mut self, value: Cursor<'a>, record: &'a Record) -> Result<Value, ReadError> {
        if record.style == Style::Named {
            return self.named(value, record).map(Value::Map);
        }
        let mut fields = record.fields.iter().map(|field| self.value(value.field(field)));
        match record.style {
            Style::Tuple => fields.collect::<Result<_, _>>().map(Value::List),
            _ => fields.next().unwrap_or(Ok(Value::Null)),
        }
    }

    fn named<'a>(&mut self, value: Cursor<'a>, record: &'a Record) -> Result<Fields, ReadError> {
        let mut fields = Vec::with_capacity(record.fields.len());
        for field in &record.fields {
            fields.push((self.text(&field.name)?, self.value(value.field(field))?));
        }
        Ok(Fields::from_iter(fields))
    }

    fn map(&mut self, tree: Tree<'_>) -> Result<Value, ReadError> {
        let mut entries = Vec::with_capacity(tree.len);
        tree.for_each(|key, value| {
            entries.push((self.value(key)?, self.value(value)?));
            Ok(())
        })?;
        let entries = entries.into_iter();
        Ok(if tree.has_names() {
            Value::Map(entries.map(|(key, value)| (into_name(key), value)).collect())
        } else {
            self.0.spend(tree.len * size_of::<Value>())?;
            Value::List(entries.map(|(key, value)| Value::List(vec![key, value])).collect())
        })
    }
}

/// The `f64` that prints as `float` does: 0.1 rather than 0.10000000149011612.
pub(crate) fn widen(float: f32) -> f64 {
    Short::of(format_args!("{float:e}")).as_str().parse().unwrap_or(float.into())
}

fn into_name(key: Value) -> String {
    match key {
        Value::String(text) => text,
        Value::Int(int) => int.to_string(),
        key => matches!(key, Value::Bool(true)).to_string(),
    }
}
