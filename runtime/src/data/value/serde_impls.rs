//! Lets any self-describing serde format write and read [`Value`] and [`Fields`].

use std::fmt;

use serde::de::{DeserializeSeed, Error, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::convert::from_u128;
use super::depth::Depth;
use super::json_number::number_or_map;
use super::{Fields, Value, ValueError};

impl Serialize for Value {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Null => out.serialize_unit(),
            Self::Bool(value) => out.serialize_bool(*value),
            // Many formats have no 128-bit integers.
            Self::Int(value) => match (i64::try_from(*value), u64::try_from(*value)) {
                (Ok(value), _) => out.serialize_i64(value),
                (_, Ok(value)) => out.serialize_u64(value),
                _ => out.serialize_i128(*value),
            },
            Self::Float(value) => out.serialize_f64(*value),
            Self::String(value) => out.serialize_str(value),
            Self::Bytes(value) => out.serialize_bytes(value),
            Self::List(items) => out.collect_seq(items),
            Self::Map(fields) => fields.serialize(out),
        }
    }
}

impl Serialize for Fields {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_map(self)
    }
}

/// Refuses a name that repeats in a map, and nesting beyond [`NESTING`](crate::limits::NESTING).
impl<'de> Deserialize<'de> for Value {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        AnyValue(Depth::default()).deserialize(input)
    }
}

/// Refuses a name that repeats in a map, and nesting beyond [`NESTING`](crate::limits::NESTING).
impl<'de> Deserialize<'de> for Fields {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_map(AnyMap(Depth::default()))
    }
}

/// Deserializes a [`Value`] of any kind, at this depth.
#[derive(Clone, Copy)]
struct AnyValue(Depth);

impl<'de> DeserializeSeed<'de> for AnyValue {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<Value, D::Error> {
        input.deserialize_any(self)
    }
}

macro_rules! visit {
    ($($method:ident($type:ty)),+) => {$(
        fn $method<E: Error>(self, value: $type) -> Result<Value, E> {
            Ok(value.into())
        }
    )+};
}

impl<'de> Visitor<'de> for AnyValue {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("null, a boolean, a number, a string, bytes, a list or a map")
    }

    visit!(
        visit_bool(bool),
        visit_i64(i64),
        visit_u64(u64),
        visit_i128(i128),
        visit_f32(f32),
        visit_f64(f64)
    );
    visit!(visit_str(&str), visit_string(String), visit_bytes(&[u8]), visit_byte_buf(Vec<u8>));

    fn visit_u128<E: Error>(self, value: u128) -> Result<Value, E> {
        Ok(from_u128(value))
    }

    fn visit_unit<E: Error>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_none<E: Error>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_some<D: Deserializer<'de>>(self, input: D) -> Result<Value, D::Error> {
        Self(self.0.enter_wrapper().map_err(Error::custom)?).deserialize(input)
    }

    fn visit_newtype_struct<D: Deserializer<'de>>(self, input: D) -> Result<Value, D::Error> {
        self.visit_some(input)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut input: A) -> Result<Value, A::Error> {
        let inner = Self(self.0.enter().map_err(Error::custom)?);
        let mut items = Vec::new();
        while let Some(item) = input.next_element_seed(inner)? {
            items.push(item);
        }
        Ok(Value::List(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, input: A) -> Result<Value, A::Error> {
        number_or_map(AnyMap(self.0).visit_map(input)?).map_err(Error::custom)
    }
}

/// Deserializes [`Fields`], at this depth.
struct AnyMap(Depth);

impl<'de> Visitor<'de> for AnyMap {
    type Value = Fields;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map with string keys")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut input: A) -> Result<Fields, A::Error> {
        let inner = AnyValue(self.0.enter().map_err(Error::custom)?);
        let mut fields = Fields::new();
        while let Some(name) = input.next_key::<String>()? {
            fields.push(name, input.next_value_seed(inner)?);
        }
        match fields.repeated_name() {
            Some(name) => Err(Error::custom(ValueError::repeated(name))),
            None => Ok(fields),
        }
    }
}
