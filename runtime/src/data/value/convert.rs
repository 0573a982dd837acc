//! Makes a [`Value`] from Rust's own types, and compares it with them.

use std::any::Any;

use super::{Fields, Value};
use crate::base::short::Short;

macro_rules! from {
    ($($source:ty),+ => $variant:ident) => {$(
        impl From<$source> for Value {
            fn from(value: $source) -> Self {
                Self::$variant(value.into())
            }
        }
    )+};
}

from!(bool => Bool);
from!(i8, i16, i32, i64, i128, u8, u16, u32, u64 => Int);
from!(f64 => Float);
from!(char, &str, &String, String => String);
from!(&[u8] => Bytes);
from!(Fields => Map);

/// It becomes the `f64` that prints the same, as it does in a typed event: 0.1 rather than 0.10000000149011612.
impl From<f32> for Value {
    fn from(value: f32) -> Self {
        Self::Float(widen(value))
    }
}

/// The `f64` that prints as `float` does. It is the one way in which the library makes an `f64` of an `f32`.
pub(crate) fn widen(float: f32) -> f64 {
    let printed = Short::of(format_args!("{float:e}")).as_str().parse::<f64>().ok();
    // Rounding twice takes 7.038531e-26 to its neighbour.
    printed.filter(|wide| *wide as f32 == float).unwrap_or(float.into())
}

impl From<usize> for Value {
    fn from(value: usize) -> Self {
        Self::Int(value as i128)
    }
}

/// One beyond `i128::MAX` becomes its text, as it does in a typed event.
pub(super) fn from_u128(value: u128) -> Value {
    value.try_into().map_or_else(|_| Value::String(value.to_string()), Value::Int)
}

impl From<isize> for Value {
    fn from(value: isize) -> Self {
        Self::Int(value as i128)
    }
}

impl<const N: usize> From<&[u8; N]> for Value {
    fn from(value: &[u8; N]) -> Self {
        Self::Bytes(value.to_vec())
    }
}

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

/// A `Vec<u8>` becomes [`Value::Bytes`], and any other vector a [`Value::List`].
impl<T: Into<Value> + 'static> From<Vec<T>> for Value {
    fn from(mut items: Vec<T>) -> Self {
        match (&mut items as &mut dyn Any).downcast_mut::<Vec<u8>>() {
            Some(bytes) => Self::Bytes(std::mem::take(bytes)),
            None => items.into_iter().collect(),
        }
    }
}

/// Converts as the vector of the same elements does.
impl<T: Into<Value> + 'static, const N: usize> From<[T; N]> for Value {
    fn from(items: [T; N]) -> Self {
        Vec::from(items).into()
    }
}

impl<T: Into<Value>> FromIterator<T> for Value {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        Self::List(items.into_iter().map(Into::into).collect())
    }
}

// Only `Value == primitive`: the mirrored impls would break type inference in the user's own
// comparisons, such as `assert_eq!(bytes, [])`.
macro_rules! equals {
    ($($other:ty),+ => |$value:ident, $that:ident| $test:expr) => {$(
        impl PartialEq<$other> for Value {
            fn eq(&self, $that: &$other) -> bool {
                let $value = self;
                $test
            }
        }
    )+};
}

equals!(bool, i8, i16, i32, i64, i128, isize, u8, u16, u32, u64, usize, f32, f64
    => |value, other| value.eq(&Value::from(*other)));
equals!(str, &str, String => |value, other| value.as_str() == Some(other));
