//! What the encoding promises, on fixed and on seeded random events.

use fastrand::Rng;

use super::cursor::ValueRef;
use super::wire::{Malformed, tag};
use super::{StructuredEvent, View, priority};
use crate::base::limits::{EVENT_BYTES, NESTING};
use crate::data::codec::{Encode, EncodeError, Encoder, Scratch};
use crate::data::value::{Fields, Value};

/// The bytes of `event` and the size of its fixed part. There is so little room that many events spill.
fn try_encode(event: &StructuredEvent) -> Result<(Vec<u8>, usize), EncodeError> {
    let (mut room, mut scratch) = ([0; 100], Scratch::default());
    let mut out = Encoder::new(&mut room, &mut scratch);
    let fixed = event.encode(&mut out)?;
    let len = out.written();
    Ok((room.get(..len).map_or(scratch.spill, <[u8]>::to_vec), fixed))
}

fn encode(event: &StructuredEvent) -> Vec<u8> {
    try_encode(event).unwrap().0
}

/// An untyped event whose body is encoded as `body`.
fn with_raw_body(body: &[u8]) -> Vec<u8> {
    [&[0; 7], body].concat()
}

fn any_text(rng: &mut Rng) -> String {
    (0..rng.usize(..5)).map(|_| if rng.bool() { rng.lowercase() } else { rng.char(..) }).collect()
}

fn any_fields(rng: &mut Rng, levels: usize) -> Fields {
    (0..rng.usize(..5)).map(|_| (any_text(rng), any_value(rng, levels))).collect()
}

fn any_value(rng: &mut Rng, levels: usize) -> Value {
    match rng.u8(..if levels == 0 { 7 } else { 10 }) {
        0 => Value::Null,
        1 => rng.bool().into(),
        2 => (rng.i128(..) >> rng.u32(..128)).into(),
        3 => [i128::MIN, i128::MAX, 0, -64, 64][rng.usize(..5)].into(),
        4 => Some(f64::from_bits(rng.u64(..))).filter(|float| !float.is_nan()).into(),
        5 => any_text(rng).into(),
        6 => vec![rng.u8(..); rng.usize(..140)].into(),
        7 => any_fields(rng, levels - 1).into(),
        _ => (0..rng.usize(..5)).map(|_| any_value(rng, levels - 1)).collect(),
    }
}

fn any_event(rng: &mut Rng) -> StructuredEvent {
    let mut event = StructuredEvent::new(any_text(rng), any_text(rng))
        .with_name(any_text(rng))
        .with_priority(rng.i16(..))
        .with_fields(any_fields(rng, 3));
    *event.header_mut() = any_fields(rng, 0);
    *event.body_mut() = rng.bool().then(|| any_value(rng, 3));
    event
}

fn assert_look_ups_find(cursor: ValueRef<'_>, value: &Value) {
    match (cursor, value) {
        (ValueRef::List(list), Value::List(items)) => {
            assert_eq!(list.len(), items.len());
            assert!(list.at(items.len()).is_none() && list.at(usize::MAX).is_none());
            for (position, item) in items.iter().enumerate() {
                assert_look_ups_find(list.at(position).unwrap(), item);
            }
        }
        (ValueRef::Map(map), Value::Map(fields)) => {
            assert_eq!(map.iter().count(), fields.len());
            assert!(map.get("no such name").is_none());
            for (position, (name, value)) in fields.iter().enumerate() {
                assert_eq!(map.iter().nth(position).unwrap().0, name);
                assert_look_ups_find(map.get(name).unwrap(), value);
            }
        }
        _ => assert_eq!(cursor.to_value(), *value),
    }
}

#[test]
fn the_documented_example_has_the_documented_bytes() {
    let event = StructuredEvent::new("Q", "q").with_priority(5).with_field("n", -2);
    assert_eq!(encode(&event), b"\x05\0\x01Q\x01q\0\0\x01\x04\0\0\0\x01n\x03\x03\xff");
}

#[test]
fn random_events_survive_the_trip_and_can_be_read_in_place() {
    for seed in 0..1000 {
        let event = any_event(&mut Rng::with_seed(seed));
        let bytes = encode(&event);
        let view = View::parse(&bytes).unwrap_or_else(|error| panic!("seed {seed}: {error}"));
        assert_eq!(view.to_event(), event, "seed {seed}");
        assert_eq!(priority(&bytes), event.priority(), "seed {seed}");
        assert_look_ups_find(ValueRef::Map(view.fields()), &event.into_fields().into());
    }
}

#[test]
fn floats_keep_every_bit() {
    for bits in [(-0.0f64).to_bits(), f64::NAN.to_bits() | 5, f64::NEG_INFINITY.to_bits()] {
        let bytes = encode(&StructuredEvent::untyped(f64::from_bits(bits)));
        let event = View::parse(&bytes).unwrap().to_event();
        assert_eq!(event.body().and_then(Value::as_f64).map(f64::to_bits), Some(bits));
    }
}

#[test]
fn mutated_bytes_are_refused_or_read_as_an_event_that_can_be_sent_on() {
    let (mut accepted, mut refused) = (0, 0);
    for seed in 0..5000 {
        let rng = &mut Rng::with_seed(seed);
        let mut bytes = encode(&any_event(rng));
        for _ in 0..rng.usize(1..4) {
            let at = rng.usize(..bytes.len());
            match rng.u8(..4) {
                0 => bytes[at] = rng.u8(..),
                1 => bytes[at] = rng.u8(..=tag::MAP),
                2 => bytes.insert(at, rng.u8(..)),
                _ => drop(bytes.remove(at)),
            }
        }
        match View::parse(&bytes) {
            Ok(view) => {
                assert!(View::parse(&encode(&view.to_event())).is_ok(), "seed {seed}");
                accepted += 1;
            }
            Err(_) => refused += 1,
        }
    }
    assert!(accepted > 100 && refused > 100, "{accepted} accepted, {refused} refused");
}

#[test]
fn every_truncation_is_refused() {
    for seed in 0..50 {
        let bytes = encode(&any_event(&mut Rng::with_seed(seed)));
        assert!((0..bytes.len()).all(|len| View::parse(&bytes[..len]).is_err()), "seed {seed}");
    }
    assert_eq!(priority(&[9]), 0);
}

#[test]
fn each_fault_is_refused_by_name() {
    let cases: [(&[u8], Malformed); 6] = [
        (&[tag::LIST, 0xff, 0xff, 0xff, 0xff, 0x0f, 1, 0, 0, 0, tag::NULL], Malformed::Truncated),
        (&[tag::LIST, 1, 2, 0, 0, 0, tag::NULL, tag::NULL], Malformed::Trailing(1)),
        (&[tag::NO_BODY, 0], Malformed::Trailing(1)),
        (&[tag::LIST, 1, 1, 0, 0, 0, tag::NO_BODY], Malformed::UnknownTag(0xff)),
        (&[tag::MAP, 1, 3, 0, 0, 0, 1, 0xe9, tag::NULL], Malformed::NotUtf8),
        (&[&[tag::INT][..], &[0xff; 18], &[4]].concat(), Malformed::Overflow),
    ];
    for (body, fault) in cases {
        assert_eq!(View::parse(&with_raw_body(body)).unwrap_err(), fault);
    }
}

#[test]
fn the_first_entry_of_a_repeated_name_counts_everywhere() {
    let bytes = with_raw_body(&[tag::MAP, 2, 6, 0, 0, 0, 1, b'a', tag::TRUE, 1, b'a', tag::FALSE]);
    let Some(ValueRef::Map(map)) = View::parse(&bytes).unwrap().body() else { panic!("the body is a map") };
    assert_eq!(map.get("a").unwrap().to_value(), true);
    assert_eq!(map.to_fields(), Fields::from([("a", true)]));
}

#[test]
fn both_sides_stop_at_the_same_nesting() {
    let deepest = (0..NESTING).fold(Value::Null, |inner, _| Value::List(vec![inner]));
    let bytes = encode(&StructuredEvent::untyped(deepest.clone()));
    assert!(View::parse(&bytes).is_ok());
    assert_eq!(try_encode(&StructuredEvent::default().with_field("a", deepest)), Err(EncodeError::TooDeep));

    let inner = &bytes[with_raw_body(&[]).len()..];
    let deeper = [&[tag::LIST, 1][..], &(inner.len() as u32).to_le_bytes(), inner].concat();
    assert_eq!(View::parse(&with_raw_body(&deeper)).unwrap_err(), Malformed::TooDeep);
}

#[test]
fn an_untyped_event_counts_as_the_size_of_its_body() {
    for size in [0, EVENT_BYTES, EVENT_BYTES + 1] {
        let (bytes, fixed) = try_encode(&StructuredEvent::untyped(vec![7u8; size])).unwrap();
        assert_eq!(bytes.len() - fixed, size);
    }
}
