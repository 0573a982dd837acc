//! Seeded comparisons of the reader with rkyv and serde.

use std::collections::BTreeMap;

use fanfare::__support::Bytes;
use fanfare::__support::rkyv::util::AlignedVec;
use fanfare::__support::{Interface, Method, Wrapper};
use fastrand::Rng;
use serde_json::json;

use crate::port::RecordingPort;
use crate::random::{Everything, everything, mutate, text};
use crate::{schema, sent, to_json};

#[fanfare::interface]
trait Samples {
    fn sample(&mut self, label: &str, value: Everything);
}

type Marker = <SamplesSupplier as Wrapper>::Interface;

fn encode(value: &Everything) -> AlignedVec {
    let mut samples = <SamplesSupplier>::wrap(RecordingPort::default());
    samples.sample("a label that is not inline", value).unwrap();
    samples.into_port().0.remove(0).1
}

#[test]
fn the_reader_gives_what_serde_gives_for_the_value_that_was_sent() {
    let method = Method::decode(&schema::<SamplesSupplier>().encode()).unwrap();
    for seed in 0..500 {
        let value = everything(&mut Rng::with_seed(seed));
        let bytes = encode(&value);
        assert_eq!(to_json(&method.read_fields(&bytes).unwrap())["value"], json!(value), "seed {seed}");
        let meta = fanfare::Meta::default();
        let validated = Marker::check(0, Bytes::copy_of(&bytes)).unwrap();
        let SamplesEvent::Sample { value: typed, .. } = Marker::event(0, &validated, &meta);
        assert_eq!(typed, value, "seed {seed}");
    }
}

#[test]
fn the_reader_needs_no_alignment() {
    let method = schema::<SamplesSupplier>();
    let bytes = encode(&everything(&mut Rng::with_seed(1)));
    let mut shifted = AlignedVec::<16>::new();
    shifted.push(0);
    shifted.extend_from_slice(&bytes);
    assert_eq!(method.read_fields(&shifted[1..]).unwrap(), method.read_fields(&bytes).unwrap());
}

#[test]
fn the_reader_and_rkyv_accept_the_same_mutated_events() {
    let method = schema::<SamplesSupplier>();
    let (mut accepted, mut refused) = (0, 0);
    for seed in 0..200 {
        let mut rng = Rng::with_seed(seed);
        let original = encode(&everything(&mut rng));
        for round in 0..100 {
            let mut bytes = original.clone();
            mutate(&mut rng, &mut bytes);
            let len = if round % 20 == 0 { rng.usize(..bytes.len()) } else { bytes.len() };
            let valid = Marker::check(0, Bytes::copy_of(&bytes[..len])).is_some();
            assert_eq!(method.check(&bytes[..len]).is_ok(), valid, "seed {seed}, round {round}");
            assert_eq!(method.read_fields(&bytes[..len]).is_ok(), valid, "seed {seed}, round {round}");
            if valid {
                accepted += 1;
            } else {
                refused += 1;
            }
        }
    }
    assert!(accepted > 2_000 && refused > 2_000, "{accepted} accepted, {refused} refused");
}

#[test]
fn maps_of_every_size_are_read_whole_and_in_order() {
    let mut rng = Rng::with_seed(7);
    for len in (0..=230).chain([1295, 1296, 1297, 3000]) {
        let map: BTreeMap<u16, String> = (0..len).map(|key| (key * 3, text(&mut rng))).collect();
        let (method, bytes) = sent!(BTreeMap<u16, String>, &map);
        let expected = map.into_iter().map(|(key, value)| (key.to_string(), value)).collect();
        assert_eq!(
            method.read_fields(&bytes).unwrap()["value"],
            fanfare::Value::Map(expected),
            "{len} entries"
        );
    }
}

#[test]
fn a_mutated_schema_is_refused_or_safe_and_its_fingerprint_tells_whether_it_differs() {
    let original = schema::<SamplesSupplier>();
    let (mut same, mut different, mut refused) = (0, 0, 0);
    for seed in 0..5_000 {
        let mut rng = Rng::with_seed(seed);
        let mut encoded = original.encode();
        mutate(&mut rng, &mut encoded);
        let Ok(mutant) = Method::decode(&encoded) else {
            refused += 1;
            continue;
        };
        let bytes = encode(&everything(&mut Rng::with_seed(seed % 8)));
        let read = mutant.read_fields(&bytes);
        assert_eq!(read.is_ok(), mutant.check(&bytes).is_ok(), "seed {seed}");
        let compatible = original.difference(&mutant).is_none();
        assert_eq!(compatible, mutant.difference(&original).is_none(), "seed {seed}");
        assert_eq!(compatible, mutant.fingerprint() == original.fingerprint(), "seed {seed}");
        if compatible {
            assert_eq!(read, original.read_fields(&bytes), "seed {seed}");
            same += 1;
        } else {
            different += 1;
        }
    }
    assert!(
        same > 50 && different > 50 && refused > 50,
        "{same} same, {different} different, {refused} refused"
    );
}
