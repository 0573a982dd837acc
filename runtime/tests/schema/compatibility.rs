//! Which changes to a method keep its fingerprint, and how the others are named.

use std::collections::BTreeMap;

use fanfare::__support::Method;
use fanfare::{Archived, Meta};

use crate::schema;

/// The schema of `Quotes.book` with these parameters, beside these data types.
macro_rules! book {
    (($($parameters:tt)*) $($types:item)*) => {{
        $(#[fanfare::data] $types)*
        #[fanfare::interface]
        trait Quotes {
            fn book(&mut self, $($parameters)*);
        }
        schema::<QuotesSupplier>()
    }};
}

#[track_caller]
fn assert_compatible(ours: Method, theirs: Method) {
    assert_eq!(ours.difference(&theirs), None);
    assert_eq!(ours.fingerprint(), theirs.fingerprint());
}

#[track_caller]
fn assert_differs(ours: Method, theirs: Method, expected: &str) {
    assert_eq!(ours.difference(&theirs).unwrap().to_string(), format!("`Quotes.book` differs {expected}"));
    assert_ne!(ours.fingerprint(), theirs.fingerprint());
}

#[test]
fn borrowed_and_owned_forms_are_compatible() {
    assert_compatible(
        book!((meta: &Meta, a: &str, b: &[u8], c: &[Archived<f64>], d: &Archived<(u8, u8)>)),
        book!((a: String, b: Vec<u8>, c: Box<[f64]>, d: (u8, u8))),
    );
}

#[test]
fn type_names_keys_and_priority_are_kept_but_are_not_in_the_fingerprint() {
    #[fanfare::interface(rename = "Quotes")]
    trait Prices {
        fn earlier(&mut self);
        #[event(rename = "book", priority = 5)]
        fn depth(&mut self, #[fanfare(rename = "book")] depth: Depth);
    }
    #[fanfare::data]
    struct Depth {
        #[key]
        #[fanfare(rename = "venue")]
        exchange: String,
    }
    let renamed = <__PricesInterface as fanfare::__support::Interface>::methods().unwrap().remove(1);
    let plain = book!((book: Book) struct Book { venue: String });
    assert_eq!((renamed.keys(), plain.keys()), (vec!["book.venue".to_owned()], vec![]));
    assert_ne!(renamed, plain);
    assert_compatible(renamed, plain);
}

#[test]
fn a_changed_type_is_named_by_its_path() {
    assert_differs(
        book!((book: Book) struct Book { bids: Vec<Level> } struct Level { size: u8, price: f64 }),
        book!((book: Book) struct Book { bids: Vec<Level> } struct Level { size: u8, price: f32 }),
        "at `book.bids[].price`: it is `f64` here and `f32` there",
    );
    assert_differs(
        book!((a: [u8; 2])),
        book!((a: [u8; 3])),
        "at `a`: it is `[u8; 2]` here and `[u8; 3]` there",
    );
    assert_differs(
        book!((a: BTreeMap<(u8, u8), u8>)),
        book!((a: BTreeMap<(u8, i8), u8>)),
        "at `a[key].1`: it is `u8` here and `i8` there",
    );
}

#[test]
fn added_removed_and_moved_fields_are_named() {
    let ours = || book!((a: u8, b: u8));
    assert_differs(ours(), book!((a: u8, new: u8, b: u8)), "at `new`: it exists there but not here");
    assert_differs(ours(), book!((b: u8)), "at `a`: it exists here but not there");
    assert_differs(ours(), book!((b: u8, a: u8)), "at `a`: `b` is in its place there");
}

#[test]
fn changed_variants_are_named() {
    let ours = || book!((side: Side) enum Side { Buy, Sell });
    assert_differs(
        ours(),
        book!((side: Side) enum Side { Buy, Sell, Hold }),
        "at `side.Hold`: it exists there but not here",
    );
    assert_differs(
        ours(),
        book!((side: Side) enum Side { Sell, Buy }),
        "at `side.Buy`: it is variant 0 here and variant 1 there",
    );
    assert_differs(
        ours(),
        book!((side: Side) enum Side { Buy, Sell(u8) }),
        "at `side.Sell`: it is a unit here and a newtype there",
    );
}

#[test]
fn another_rkyv_format_is_a_mismatch() {
    let ours = book!((a: u8));
    let mut encoded = ours.encode();
    encoded[1] = 0x38;
    let mismatch = ours.difference(&Method::decode(&encoded).unwrap()).unwrap();
    assert!(
        mismatch.to_string().contains("big-endian and unaligned with 64-bit pointers there"),
        "{mismatch}"
    );
    assert_ne!(ours.fingerprint(), Method::decode(&encoded).unwrap().fingerprint());
}

#[test]
fn alignment_covers_what_is_behind_pointers() {
    assert_eq!(book!((a: u8)).alignment(), 1);
    assert_eq!(book!((a: &str, b: f64)).alignment(), 8);
    assert_eq!(book!((a: Vec<Option<Box<u128>>>)).alignment(), 16);
}
