//! Any crate of a program can turn on the feature `arbitrary_precision` of `serde_json`. That crate then passes a
//! number as a map with one private name, under which it has the number's text.

use super::{Fields, Value, ValueError};

const PRIVATE_NAME: &str = "$serde_json::private::Number";

/// The number that `fields` stand for, or else `fields` as a map.
pub(super) fn number_or_map(fields: Fields) -> Result<Value, ValueError> {
    let text = match fields.iter().next() {
        Some((PRIVATE_NAME, Value::String(text))) if fields.len() == 1 => text,
        _ => return Ok(Value::Map(fields)),
    };
    let float = || text.parse().ok().filter(|float: &f64| float.is_finite()).map(Value::Float);
    let number = text.parse().ok().map(Value::Int).or_else(float);
    number.ok_or_else(|| ValueError::new(format_args!("the number {text:?} is out of range")))
}
