//! The values that the reader gives where JSON leaves a choice.

use std::collections::BTreeMap;

use fanfare::Value;
use serde_json::json;

use crate::{sent, value_to_json};

macro_rules! read {
    ($ty:ty, $value:expr) => {{
        let (method, bytes) = sent!($ty, $value);
        method.read_fields(&bytes).unwrap()["value"].clone()
    }};
}

#[test]
fn an_f32_keeps_its_shortest_decimal() {
    assert_eq!(read!(f32, 0.1), Value::Float(0.1));
    assert_eq!(read!(f32, f32::NEG_INFINITY), Value::Float(f64::NEG_INFINITY));
    assert!(matches!(read!(f32, f32::NAN), Value::Float(float) if float.is_nan()));
}

#[test]
fn the_widest_integers_are_exact() {
    assert_eq!(read!(i128, i128::MIN), Value::Int(i128::MIN));
    assert_eq!(read!(u128, u128::MAX / 2), Value::Int(i128::MAX));
    assert_eq!(read!(u128, u128::MAX), Value::String(u128::MAX.to_string()));
}

#[test]
fn every_collection_of_u8_is_bytes() {
    for value in [read!(&[u8], b"ab"), read!(Vec<u8>, b"ab".to_vec()), read!([u8; 2], b"ab")] {
        assert_eq!(value, Value::Bytes(b"ab".to_vec()));
    }
}

#[test]
fn a_map_whose_keys_cannot_be_names_is_a_list_of_pairs() {
    let map = BTreeMap::from([((1, 2), 'a'), ((3, 4), 'b')]);
    assert_eq!(value_to_json(&read!(BTreeMap<(u8, u8), char>, map)), json!([[[1, 2], "a"], [[3, 4], "b"]]));
}

#[test]
fn renamed_fields_and_variants_go_by_their_new_names() {
    #[fanfare::data]
    #[derive(PartialEq, Eq, PartialOrd, Ord)]
    enum Side {
        #[fanfare(rename = "B")]
        Buy,
    }
    #[fanfare::data]
    struct Order {
        #[fanfare(rename = "sides")]
        by_side: BTreeMap<Side, BTreeMap<bool, (u16,)>>,
    }
    let order = Order { by_side: [(Side::Buy, [(true, (5,))].into())].into() };
    assert_eq!(value_to_json(&read!(Order, order)), json!({"sides": {"B": {"true": [5]}}}));
}
