//! Events of one version of a method, read by another.

use std::collections::BTreeMap;

use fanfare::__support::rkyv::util::AlignedVec;
use fanfare::__support::{Dispatch, Interface, Wrapper};
use fanfare::Meta;
use fastrand::Rng;

use crate::port::RecordingPort;
use crate::random::{Everything, everything, mutate, text};
use crate::schema;

mod old {
    #[fanfare::data]
    #[derive(Debug, Clone, PartialEq)]
    pub struct Level {
        pub maker: String,
        pub size: u8,
    }

    #[fanfare::interface]
    pub trait Books {
        fn book(&mut self, all: super::Everything, levels: super::BTreeMap<u16, Vec<Option<Box<Level>>>>);
    }
}

mod new {
    #[fanfare::data]
    #[derive(Debug, Clone, PartialEq)]
    pub struct Venue(pub Vec<String>);

    impl Default for Venue {
        fn default() -> Self {
            Self(vec!["a venue with a long name".into()])
        }
    }

    #[fanfare::data]
    #[derive(Debug, Clone, PartialEq)]
    pub struct Level {
        #[fanfare(default)]
        pub venue: Venue,
        pub size: u8,
        pub wide: Option<u128>,
        pub maker: String,
    }

    #[fanfare::interface]
    pub trait Books {
        fn book(
            &mut self,
            levels: super::BTreeMap<u16, Vec<Option<Box<Level>>>>,
            #[fanfare(default)] note: &str,
            all: super::Everything,
        );
    }
}

type Levels<T> = BTreeMap<u16, Vec<Option<Box<T>>>>;

impl old::Books for Option<(Everything, Levels<old::Level>)> {
    fn book(&mut self, all: Everything, levels: Levels<old::Level>) {
        *self = Some((all, levels));
    }
}

impl new::Books for Option<(Everything, Levels<new::Level>)> {
    fn book(&mut self, levels: Levels<new::Level>, note: &str, all: Everything) {
        assert_eq!(note, "");
        *self = Some((all, levels));
    }
}

/// The arguments of one call. With the same seed, both versions of `Level` get the same makers and sizes.
fn sample<T>(seed: u64, level: impl Fn(String, u8) -> T) -> (Everything, Levels<T>) {
    let rng = &mut Rng::with_seed(seed);
    let entry = |_| {
        (
            rng.u16(..),
            (0..rng.usize(..3)).map(|_| rng.bool().then(|| level(text(rng), rng.u8(..)).into())).collect(),
        )
    };
    let levels = (0..seed % 50).map(entry).collect();
    (everything(rng), levels)
}

/// What a consumer of `To` gets of `bytes`, which `From` sent.
fn read<From, To, T>(bytes: &[u8]) -> Option<T>
where
    From: Wrapper<Interface: Interface>,
    To: Wrapper<Interface: Dispatch<Option<T>>>,
{
    let mut adapted = Vec::new();
    schema::<To>().adapt(&schema::<From>(), bytes, &mut adapted).ok()?;
    let mut aligned = AlignedVec::<16>::new();
    aligned.extend_from_slice(&adapted);
    let mut got = None;
    assert!(To::Interface::dispatch(&mut got, 0, &aligned, &Meta::default()), "what is rewritten is valid");
    got
}

#[test]
fn added_reordered_and_optional_fields_are_read_in_both_directions() {
    let ours = schema::<old::BooksSupplier>();
    let theirs = schema::<new::BooksSupplier>();
    assert!(ours.difference(&theirs).is_some());
    assert_eq!(ours.conflict(&theirs), None);
    assert_eq!(theirs.conflict(&ours), None);
    for seed in 0..150 {
        let older = sample(seed, |maker, size| old::Level { maker, size });
        let newer =
            sample(seed, |maker, size| new::Level { venue: new::Venue::default(), size, wide: None, maker });
        let mut old_supplier = <old::BooksSupplier>::wrap(RecordingPort::default());
        old_supplier.book(&older.0, &older.1).unwrap();
        let (_, mut old) = old_supplier.into_port().0.remove(0);
        let mut new_supplier = <new::BooksSupplier>::wrap(RecordingPort::default());
        new_supplier.book(&newer.1, "ignored", &newer.0).unwrap();
        let (_, new) = new_supplier.into_port().0.remove(0);
        assert_eq!(read::<old::BooksSupplier, new::BooksSupplier, _>(&old), Some(newer), "seed {seed}");
        assert_eq!(read::<new::BooksSupplier, old::BooksSupplier, _>(&new), Some(older), "seed {seed}");
        mutate(&mut Rng::with_seed(seed), &mut old);
        let damaged = read::<old::BooksSupplier, new::BooksSupplier, (Everything, Levels<new::Level>)>(&old);
        assert_eq!(damaged.is_some(), ours.check(&old).is_ok(), "seed {seed}");
    }
}

#[test]
fn anything_else_stays_a_named_mismatch() {
    macro_rules! method {
        ($($signature:tt)*) => {{
            #[fanfare::interface]
            trait One {
                $($signature)*;
            }
            schema::<OneSupplier>()
        }};
    }
    let ours = method!(#[request] fn one(&mut self, a: u8, b: Option<u8>) -> u8);
    for (theirs, cause) in [
        (
            method!(#[request] fn one(&mut self, b: Option<u8>) -> u8),
            "at `a`: it exists here but not there; make it an `Option`",
        ),
        (method!(#[request] fn one(&mut self, a: u8, b: u8) -> u8), "at `b`"),
        (
            method!(#[request] fn one(&mut self, a: u8, b: Option<u8>) -> u16),
            "at `reply`: it is `u8` here and `u16` there",
        ),
        (method!(fn one(&mut self, a: u8, b: Option<u8>)), "a request here and a plain event there"),
    ] {
        let conflict = ours.conflict(&theirs).unwrap().to_string();
        assert!(conflict.contains(cause) && ours.fingerprint() != theirs.fingerprint(), "{conflict}");
    }
}
