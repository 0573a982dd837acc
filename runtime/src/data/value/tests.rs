//! What values and fields promise.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Fields, Value};
use crate::base::limits::NESTING;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
enum Reason {
    News,
    Code(u8),
    Range(u8, u8),
    Limit { percent: f32 },
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Order<'a> {
    venue: &'a str,
    id: u128,
    blob: Vec<u8>,
    empty: Vec<u8>,
    gaps: Vec<Option<u8>>,
    levels: BTreeMap<i32, (char, bool)>,
    reasons: Vec<Reason>,
}

fn json(text: &str) -> Value {
    serde_json::from_str(text).unwrap()
}

fn nested(levels: usize) -> Value {
    (0..levels).fold(Value::Null, |inner, _| Value::List(vec![inner]))
}

#[test]
fn fields_keep_the_order_of_first_insertion() {
    let mut fields = Fields::from([("z", 1), ("a", 2), ("z", 3), ("m", 4), ("z", 5)]);
    assert_eq!(fields.insert("a", 6), Some(Value::Int(2)));
    assert_eq!(format!("{fields:?}"), r#"{"z": Int(5), "a": Int(6), "m": Int(4)}"#);
    assert_eq!(fields.remove("z"), Some(Value::Int(5)));
    assert_eq!(fields, Fields::from([("a", 6), ("m", 4)]));
}

#[test]
fn a_large_map_collects_with_the_last_value_of_each_name() {
    // Comparing every pair of these names would take minutes.
    let fields: Fields = (0..200_000).map(|n| ((n % 150_000).to_string(), n)).collect();
    assert_eq!(fields.len(), 150_000);
    assert_eq!(fields["0"], 150_000);
    assert_eq!(fields["149999"], 149_999);
}

#[test]
fn values_equal_primitives_of_their_own_kind_only() {
    assert_eq!(Value::from(2u8), 2i64);
    assert_ne!(Value::from(2), 2.0);
    assert_ne!(Value::from("2"), 2);
    assert_eq!(Value::from(u64::MAX).as_i64(), None);
    assert_eq!(Value::from(vec![1u8, 2]), Value::Bytes(vec![1, 2]));
    assert_eq!(Value::from([1, 2]), json("[1,2]"));
}

#[test]
fn a_serde_type_survives_the_trip_in_its_json_shape() {
    let order = Order {
        venue: "nyse",
        id: 1 << 100,
        blob: vec![0, 255],
        empty: vec![],
        gaps: vec![Some(1), None],
        levels: BTreeMap::from([(-1, ('x', true))]),
        reasons: vec![Reason::News, Reason::Code(1), Reason::Range(2, 3), Reason::Limit { percent: 0.5 }],
    };
    let fields = Fields::from_serde(&order).unwrap();
    assert_eq!(fields["blob"], Value::Bytes(vec![0, 255]));
    assert_eq!(fields.to_serde::<Order>().unwrap(), order);
    assert_eq!(serde_json::to_string(&fields).unwrap(), serde_json::to_string(&order).unwrap());

    let value = Value::Map(fields);
    assert_eq!(Value::from_serde(&value).unwrap(), value);
    assert_eq!(value.to_serde::<Value>().unwrap(), value);
}

#[test]
fn bytes_and_lists_of_small_integers_read_as_each_other() {
    assert_eq!(Value::Bytes(vec![1, 2]).to_serde::<[u8; 2]>().unwrap(), [1, 2]);
    assert_eq!(Value::Bytes(vec![1, 2]).to_serde::<&[u8]>().unwrap(), [1, 2]);
    assert_eq!(json("[1,2]").to_serde::<Vec<u8>>().unwrap(), [1, 2]);
}

#[test]
fn an_error_names_the_place_and_the_cause() {
    let error = json(r#"{"a":[{"Code":1},{"Code":300}]}"#).to_serde::<BTreeMap<String, Vec<Reason>>>();
    assert_eq!(error.unwrap_err().to_string(), "at `a[1].Code`: invalid value: integer `300`, expected u8");
    let error = json("[1,2,3]").to_serde::<(u8, u8)>().unwrap_err();
    assert_eq!(error.to_string(), "invalid length 3, expected 2 elements");
    let error = json("[[[1,2],3],4]").to_serde::<BTreeMap<(u8, u8), u8>>().unwrap_err();
    assert_eq!(error.to_string(), "at `[1]`: expected a pair of a key and a value");
    assert!(Fields::from_serde(&7).unwrap_err().to_string().contains("this is an integer"));
}

#[test]
fn a_repeated_key_is_refused() {
    let error = serde_json::from_str::<Fields>(r#"{"a":1,"b":2,"a":3}"#).unwrap_err();
    assert!(error.to_string().contains(r#""a" appears twice"#), "{error}");
}

#[test]
fn every_conversion_stops_at_the_nesting_limit() {
    for (levels, fits) in [(NESTING, true), (NESTING + 1, false)] {
        let value = nested(levels);
        assert_eq!(Value::from_serde(&value).is_ok(), fits);
        assert_eq!(value.to_serde::<serde_json::Value>().is_ok(), fits);
        assert_eq!(serde_json::from_str::<Value>(&serde_json::to_string(&value).unwrap()).is_ok(), fits);
    }
}

#[test]
fn a_type_that_recurses_through_options_alone_is_refused() {
    #[derive(Debug, Serialize, Deserialize)]
    struct Chain(Option<Box<Chain>>);
    assert!(Value::Int(1).to_serde::<Chain>().unwrap_err().to_string().contains("limit of 64"));
}
