//! A type that uses every kind of shape, and seeded values of it.

use std::collections::BTreeMap;
use std::time::Duration;

use fastrand::Rng;
use serde::Serialize;

#[fanfare::data]
#[derive(Debug, PartialEq, Serialize)]
pub struct Everything {
    small: (u8, i64, bool, i8, char, u16),
    wide: Option<(i128, u128)>,
    floats: [f64; 2],
    text: String,
    bytes: Vec<u8>,
    time: Duration,
    shapes: Vec<Shape>,
    levels: Box<[Level]>,
    outcome: Result<Box<Option<i16>>, Name>,
    by_name: BTreeMap<String, Vec<Name>>,
    by_number: BTreeMap<i32, BTreeMap<u8, Option<u64>>>,
    nothing: ((), Unit, Box<()>),
}

#[fanfare::data]
#[derive(Debug, PartialEq, Serialize)]
enum Shape {
    Empty,
    One(u8),
    Two(u8, u32),
    Named { flag: bool, name: Name, big: u64 },
}

#[fanfare::data]
#[derive(Debug, PartialEq, Serialize)]
enum Level {
    High = 200,
    Low = 3,
    Middle,
}

#[fanfare::data]
#[derive(Debug, PartialEq, Serialize)]
struct Name(String);

#[fanfare::data]
#[derive(Debug, PartialEq, Serialize)]
struct Unit;

/// Short and long text, on both sides of rkyv's inline limit and of its 6-bit split of the length.
pub fn text(rng: &mut Rng) -> String {
    let len = if rng.u8(..8) == 0 { rng.usize(..90) } else { rng.usize(..11) };
    (0..len).map(|_| if rng.u8(..8) == 0 { rng.char(..) } else { rng.alphanumeric() }).collect()
}

/// A collection of a random number of elements, up to `max_len`.
fn some<T, C: FromIterator<T>>(rng: &mut Rng, max_len: usize, mut make: impl FnMut(&mut Rng) -> T) -> C {
    (0..rng.usize(..=max_len)).map(|_| make(rng)).collect()
}

pub fn everything(rng: &mut Rng) -> Everything {
    Everything {
        small: (rng.u8(..), rng.i64(..), rng.bool(), rng.i8(..), rng.char(..), rng.u16(..)),
        wide: rng.bool().then(|| (rng.i64(..).into(), rng.u64(..).into())),
        floats: [rng.f64(), -rng.f64() * 1e200],
        text: text(rng),
        bytes: some(rng, 9, |rng| rng.u8(..)),
        time: Duration::new(rng.u64(..), rng.u32(..1_000_000_000)),
        shapes: some(rng, 4, |rng| match rng.u8(..4) {
            0 => Shape::Empty,
            1 => Shape::One(rng.u8(..)),
            2 => Shape::Two(rng.u8(..), rng.u32(..)),
            _ => Shape::Named { flag: rng.bool(), name: Name(text(rng)), big: rng.u64(..) },
        }),
        levels: some(rng, 3, |rng| rng.choice([Level::High, Level::Low, Level::Middle]).unwrap()),
        outcome: if rng.bool() {
            Ok(Box::new(rng.bool().then(|| rng.i16(..))))
        } else {
            Err(Name(text(rng)))
        },
        by_name: some(rng, 9, |rng| (text(rng), some(rng, 2, |rng| Name(text(rng))))),
        by_number: some(rng, 2, |rng| {
            (rng.i32(..), some(rng, 7, |rng| (rng.u8(..), rng.bool().then(|| rng.u64(..)))))
        }),
        nothing: ((), Unit, Box::new(())),
    }
}

/// Changes a few bytes, often by a little, so that many results are nearly valid.
pub fn mutate(rng: &mut Rng, bytes: &mut [u8]) {
    for _ in 0..rng.usize(1..=3) {
        let byte = &mut bytes[rng.usize(..bytes.len())];
        *byte = match rng.u8(..4) {
            0 => rng.u8(..),
            1 => rng.u8(..3),
            2 => byte.wrapping_add_signed(4 * rng.i8(-4..=4)),
            _ => *byte ^ (1 << rng.u8(..8)),
        };
    }
}
