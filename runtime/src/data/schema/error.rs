//! Why a schema, or an event read by one, is refused.

use crate::base::limits::{NESTING, SCHEMA_BYTES};

/// Why a schema is refused.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum SchemaError {
    /// Its encoding is over [`SCHEMA_BYTES`].
    #[error("the schema takes at least {0} bytes, and the limit is {SCHEMA_BYTES}; use smaller types")]
    TooLarge(usize),
    /// Its types nest deeper than [`NESTING`].
    #[error("the schema nests deeper than the limit of {NESTING} levels; flatten its types")]
    TooDeep,
    /// It has a collection whose elements take no bytes, with which a tiny event could claim billions of
    /// elements.
    #[error("the schema has a collection of zero-sized elements; send a count instead")]
    ZeroSizedElements,
    /// One of its types could never fit in an event.
    #[error("the schema has a type of {size} bytes, and an event holds at most {limit}")]
    OversizedType {
        /// The size of the type.
        size: u64,
        /// The size of the largest event.
        limit: usize,
    },
    /// Two methods, fields or variants have one name.
    #[error("the name `{0}` is used twice; rename one of them")]
    DuplicateName(String),
    /// It uses something that a later version of Fanfare added.
    #[error("the schema uses {what} {number}, which this version of Fanfare does not know; upgrade it")]
    Unsupported {
        /// What is unknown.
        what: &'static str,
        /// Its number in the encoding.
        number: u32,
    },
    /// The bytes are not a schema.
    #[error("the schema is malformed at byte {at}: {why}")]
    Malformed {
        /// How far decoding got.
        at: usize,
        /// What was wrong there.
        why: &'static str,
    },
    /// rkyv lays the method's parameters out otherwise than the schema says.
    #[error("rkyv's layout of `{0}` is not the one that Fanfare knows; report this with rkyv's version")]
    UnknownLayout(String),
    /// A schema of one of this program's own methods is refused.
    #[error("`{method}` cannot be an event: {cause}")]
    InMethod {
        /// The family and the name of the method.
        method: String,
        /// What is wrong with its schema.
        cause: Box<SchemaError>,
    },
}

/// Why bytes are not an event of a given schema.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ReadError {
    /// A value lies outside the event, is misaligned, or overlaps another.
    #[error("the value at byte {0} is out of bounds, misaligned or overlaps another")]
    Misplaced(usize),
    /// The bytes of a value are not one of its type.
    #[error("the {what} at byte {at} is invalid")]
    Invalid {
        /// The kind of value.
        what: &'static str,
        /// Where it starts.
        at: usize,
    },
    /// Pointers nest deeper than any real event's.
    #[error("the event's pointers nest deeper than {}", super::MAX_POINTER_DEPTH)]
    TooDeep,
    /// The work or the memory to read it is out of proportion to its size.
    #[error("reading the event would take more than its budget of {0} steps or bytes")]
    TooCostly(usize),
}
