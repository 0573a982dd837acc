//! Schemas and events that are built to exhaust the stack, time or memory.

use fanfare::__support::{Interface, Method, ReadError, SchemaError, Wrapper};
use fanfare::limits::{NESTING, SCHEMA_BYTES};

// The codes of types in a schema's encoding.
const BOOL: u8 = 0;
const U8: u8 = 2;
const OPTION: u8 = 18;
const LIST: u8 = 20;
const ARRAY: u8 = 21;
const MAP: u8 = 22;
const STRUCT: u8 = 23;
const UNIT: &[u8] = &[STRUCT, 0, 0, 0];

/// Decodes a method with one parameter, whose type is `parts` joined.
fn method(parts: &[&[u8]]) -> Result<Method, SchemaError> {
    Method::decode(&[b"\x01\x04\x01Q\x01m\0\0\0\x03\x01\x01v\0", &*parts.concat()].concat())
}

/// The bytes of some 32-bit offsets and lengths.
fn numbers(values: &[i32]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_le_bytes()).collect()
}

/// An event that is a list of `len` zero bytes.
fn zeros(len: i32) -> Vec<u8> {
    [vec![0; len as usize], numbers(&[-len, len])].concat()
}

#[test]
fn nesting_is_accepted_up_to_the_limit_only() {
    let nested = |levels| method(&[&vec![OPTION; levels], &[U8]]);
    assert!(nested(NESTING - 1).is_ok());
    assert_eq!(nested(NESTING), Err(SchemaError::TooDeep));
    assert_eq!(nested(60_000), Err(SchemaError::TooDeep));
}

#[test]
fn a_schema_over_the_size_limit_is_refused() {
    assert_eq!(Method::decode(&vec![1; SCHEMA_BYTES + 1]), Err(SchemaError::TooLarge(SCHEMA_BYTES + 1)));
}

#[test]
fn a_local_type_that_unfolds_past_the_size_limit_is_refused_by_name() {
    #[fanfare::data]
    struct Eight<T>(T, T, T, T, T, T, T, T);
    type Cube<T> = Eight<Eight<Eight<T>>>;
    #[fanfare::interface]
    trait Big {
        fn big(&mut self, value: &fanfare::Archived<Cube<Cube<u8>>>);
    }
    let error = <BigSupplier as Wrapper>::Interface::methods().unwrap_err().to_string();
    assert!(error.starts_with("`Big.big` cannot be an event") && error.contains("limit is 65536"), "{error}");
}

#[test]
fn collections_of_zero_sized_elements_are_refused() {
    let empty_array: &[u8] = &[ARRAY, U8, 0];
    for parts in [[&[LIST], UNIT, &[]], [&[ARRAY], UNIT, &[9]], [&[MAP], UNIT, empty_array]] {
        assert_eq!(method(&parts), Err(SchemaError::ZeroSizedElements));
    }
}

#[test]
fn a_type_larger_than_any_event_is_refused() {
    let huge = method(&[&[ARRAY, ARRAY, U8, 0xff, 0xff, 0x7f], &[0xff, 0xff, 0xff, 0xff, 0x0f]]);
    assert!(matches!(huge, Err(SchemaError::OversizedType { .. })), "{huge:?}");
}

#[test]
fn a_claim_of_billions_of_fields_or_elements_is_refused() {
    let fields = method(&[&[STRUCT, 0, 2, 0xff, 0xff, 0xff, 0xff, 0x0f]]);
    assert!(matches!(fields, Err(SchemaError::Malformed { .. })), "{fields:?}");
    assert_eq!(
        method(&[&[LIST, BOOL]]).unwrap().read_fields(&numbers(&[0, -1])),
        Err(ReadError::Misplaced(0))
    );
}

#[test]
fn lists_that_share_their_elements_are_refused() {
    // Each level has two lists that both point at the level before: 2^40 elements in 650 bytes.
    let mut event = numbers(&[0, 0, 0, 0]);
    for _ in 0..40 {
        event.extend(numbers(&[-16, 2, -24, 2]));
    }
    event.extend(numbers(&[-16, 2]));
    let lists = method(&[&[LIST; 42], &[BOOL]]).unwrap();
    assert!(matches!(lists.read_fields(&event), Err(ReadError::Misplaced(_))));
}

#[test]
fn a_map_that_is_one_long_chain_is_refused() {
    // Inner nodes of 36 bytes, each with the one before as its first child.
    let node = |child| numbers(&[1, 0, 0, child, 1, 1, 1, 1, 1]);
    let event = [node(1), node(-48).repeat(99_999), numbers(&[-36, 500_000])].concat();
    assert_eq!(method(&[&[MAP, U8, U8]]).unwrap().check(&event), Err(ReadError::TooDeep));
}

#[test]
fn zero_sized_fields_cannot_multiply_the_work() {
    let units = [&[0], UNIT].concat().repeat(9_999);
    let padded = method(&[&[LIST, STRUCT, 0, 2, 0x90, 0x4e], &units, &[0, BOOL]]).unwrap();
    assert_eq!(padded.check(&zeros(4)), Ok(()));
    assert!(matches!(padded.check(&zeros(100_000)), Err(ReadError::TooCostly(_))));
}

#[test]
fn long_names_cannot_multiply_the_memory() {
    let named = method(&[&[LIST, STRUCT, 0, 3, 1, 0x80, 0x80, 0x02], &[b'x'; 1 << 15], &[0, U8]]).unwrap();
    assert!(named.read_fields(&zeros(4)).is_ok());
    assert!(matches!(named.read_fields(&zeros(10_000)), Err(ReadError::TooCostly(_))));
}
