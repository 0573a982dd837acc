//! Filters on large collections, and on collections that invalid bytes make look large.
//!
//! The tests that count the entries which a filter walks past are in `src/filter/tests.rs`, because the
//! counter exists only in unit tests.

use std::collections::BTreeMap;

use fanfare::__support::{BoundFilter, Interface, Wrapper};
use fanfare::Filter;

use crate::port::RecordingPort;

#[fanfare::interface]
trait Bulk {
    fn words(&mut self, words: Vec<String>);
    fn table(&mut self, table: BTreeMap<Option<String>, u32>);
}

/// Whether `constraint` matches `bytes` as an event of the method called `method`.
fn matches(constraint: &str, method: &str, bytes: &[u8]) -> bool {
    let methods = <BulkSupplier as Wrapper>::Interface::methods().unwrap();
    let method = methods.iter().find(|known| known.name() == method).unwrap();
    BoundFilter::new(&Filter::etcl(constraint).unwrap(), method).matches(bytes)
}

#[test]
fn a_lookup_among_many_pairs_finds_only_a_key_that_is_there() {
    let mut supplier = <BulkSupplier>::wrap(RecordingPort::default());
    supplier.table(BTreeMap::from_iter((0..10_000).map(|n| (Some(format!("k{n}")), n)))).unwrap();
    let bytes = supplier.into_port().0.remove(0).1;
    assert!(matches("$table(k9999) == 9999 and not exist $table(other)", "table", &bytes));
    // An event that cannot be read matches any filter, so only a mismatch shows that this one was read.
    assert!(!matches("$table(k9999) == 0", "table", &bytes));
}

#[test]
fn a_list_whose_strings_overlap_is_not_searched_and_goes_on_as_invalid() {
    let mut supplier = <BulkSupplier>::wrap(RecordingPort::default());
    supplier.words(vec!["a".repeat(16), "b".repeat(16)]).unwrap();
    let mut bytes = supplier.into_port().0.remove(0).1.to_vec();
    assert!(!matches("'c' in $words", "words", &bytes));
    // The second string's offset now leads to the text of the first.
    assert_eq!(bytes[44..48], (-24_i32).to_le_bytes());
    bytes[44..48].copy_from_slice(&(-40_i32).to_le_bytes());
    assert!(matches("'c' in $words", "words", &bytes));
}
