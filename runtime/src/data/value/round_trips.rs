//! Takes serde's whole data model through [`Value`] and back.

use std::collections::BTreeMap;
use std::ffi::CString;

use fastrand::Rng;
use serde::{Deserialize, Serialize};

use super::Value;

macro_rules! types {
    ($($item:item)*) => { $(#[derive(Debug, PartialEq, Serialize, Deserialize)] $item)* };
}

types! {
    struct Unit;
    struct Newtype(Box<Model>);
    struct Tuple(u8, Box<Model>);
    struct Blob { bytes: Vec<u8>, raw: CString, ratio: f32 }
    struct Flattened { name: String, #[serde(flatten)] blob: Blob }

    #[serde(untagged)]
    enum Untagged { Text(String), Bytes(Vec<u8>), Blob(Blob) }

    #[serde(tag = "kind")]
    enum Internal { Blob(Blob), Fields { bytes: Vec<u8> }, Nothing }

    #[serde(tag = "kind", content = "content")]
    enum Adjacent { Bytes(Vec<u8>), Pair(Vec<u8>, i64) }

    enum Model {
        UnitVariant,
        Signed(i8, i16, i32, i64, i128),
        Unsigned(u8, u16, u32, u64, u128),
        Floats { single: f32, double: f64 },
        Others((bool, char, String, CString, Vec<u8>, [u8; 2], (), Unit)),
        Untagged(Untagged),
        Internal(Internal),
        Adjacent(Adjacent),
        Flattened(Flattened),
        Option(Option<Box<Model>>),
        Newtype(Newtype),
        Tuple(Tuple),
        List(Vec<Model>),
        ByText(BTreeMap<String, Model>),
        ByNumber(BTreeMap<u128, Model>),
        ByFlag(BTreeMap<bool, Model>),
        ByPair(BTreeMap<(u8, String), Model>),
        ByOption(BTreeMap<Option<i8>, Model>),
    }
}

fn several<T, C: FromIterator<T>>(rng: &mut Rng, mut one: impl FnMut(&mut Rng) -> T) -> C {
    (0..rng.u8(..4)).map(|_| one(rng)).collect()
}

fn text(rng: &mut Rng) -> String {
    several(rng, |rng| rng.char('0'..='é'))
}

/// They are valid text, which a careless reading would take them for.
fn bytes(rng: &mut Rng) -> Vec<u8> {
    several(rng, |rng| rng.u8(b'a'..=b'z'))
}

fn single(rng: &mut Rng) -> f32 {
    Some(f32::from_bits(rng.u32(..))).filter(|float| !float.is_nan()).unwrap_or(7.038531e-26)
}

fn blob(rng: &mut Rng) -> Blob {
    Blob { bytes: bytes(rng), raw: CString::new(bytes(rng)).unwrap(), ratio: single(rng) }
}

fn model(rng: &mut Rng, depth: u8) -> Model {
    let inner = |rng: &mut Rng| model(rng, depth - 1);
    match rng.u8(..if depth == 0 { 14 } else { 23 }) {
        0 => Model::UnitVariant,
        1 => Model::Signed(rng.i8(..), rng.i16(..), rng.i32(..), rng.i64(..), rng.i128(..)),
        2 => Model::Unsigned(rng.u8(..), rng.u16(..), rng.u32(..), rng.u64(..), rng.u128(..)),
        3 => Model::Floats {
            single: single(rng),
            double: rng.f64() * f64::from(single(rng)).clamp(-1e30, 1e30),
        },
        4 => Model::Others((
            rng.bool(),
            rng.char(..),
            text(rng),
            blob(rng).raw,
            bytes(rng),
            [rng.u8(..), 0],
            (),
            Unit,
        )),
        5 => Model::Untagged(Untagged::Text(text(rng))),
        6 => Model::Untagged(Untagged::Bytes(bytes(rng))),
        7 => Model::Untagged(Untagged::Blob(blob(rng))),
        8 => Model::Internal(Internal::Blob(blob(rng))),
        9 => Model::Internal(Internal::Fields { bytes: bytes(rng) }),
        10 => Model::Internal(Internal::Nothing),
        11 => Model::Adjacent(Adjacent::Bytes(bytes(rng))),
        12 => Model::Adjacent(Adjacent::Pair(bytes(rng), rng.i64(..))),
        13 => Model::Flattened(Flattened { name: text(rng), blob: blob(rng) }),
        14 => Model::Option(rng.bool().then(|| inner(rng).into())),
        15 => Model::Newtype(Newtype(inner(rng).into())),
        16 => Model::Tuple(Tuple(rng.u8(..), inner(rng).into())),
        17 => Model::List(several(rng, inner)),
        18 => Model::ByText(several(rng, |rng| (text(rng), inner(rng)))),
        19 => Model::ByNumber(several(rng, |rng| (rng.u128(..), inner(rng)))),
        20 => Model::ByFlag(several(rng, |rng| (rng.bool(), inner(rng)))),
        21 => Model::ByPair(several(rng, |rng| ((rng.u8(..), text(rng)), inner(rng)))),
        _ => Model::ByOption(several(rng, |rng| (rng.bool().then(|| rng.i8(..)), inner(rng)))),
    }
}

#[test]
fn the_data_model_survives_the_trip() {
    for seed in 0..5000 {
        let model = model(&mut Rng::with_seed(seed), 4);
        let value = Value::from_serde(&model).unwrap();
        assert_eq!(value.to_serde::<Model>().as_ref(), Ok(&model), "seed {seed}");
        assert_eq!(value.to_serde::<Value>().as_ref(), Ok(&value), "seed {seed}");
    }
}

#[test]
fn an_f32_is_the_same_value_by_every_path() {
    let through_serde = serde::de::value::F32Deserializer::<super::ValueError>::new(0.1);
    for value in [Ok(Value::from(0.1_f32)), Value::from_serde(&0.1_f32), Value::deserialize(through_serde)] {
        assert_eq!(value, Ok(Value::Float(0.1)));
    }
    assert_eq!(Value::from(7.038531e-26_f32).to_serde(), Ok(7.038531e-26_f32));
}

#[test]
fn a_number_of_arbitrary_precision_is_a_number() {
    for (text, number) in [("1.5", Value::Float(1.5)), ("-7", Value::Int(-7))] {
        let private = BTreeMap::from([("$serde_json::private::Number", text)]);
        assert_eq!(Value::from_serde(&private).unwrap(), number);
        assert_eq!(serde_json::from_str::<Value>(&serde_json::to_string(&private).unwrap()).unwrap(), number);
    }
}
