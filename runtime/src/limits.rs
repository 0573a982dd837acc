//! Every limit on what a node accepts or stores, with what happens at it.

const KIB: usize = 1024;
const MIB: usize = 1024 * KIB;

/// The most bytes in one event. A larger one is refused with `SendError::TooLarge`.
///
/// An event's fixed-size part (its numbers, and the pointers to its strings and collections) comes
/// on top, up to [`EVENT_FIXED_BYTES`], so that a byte slice of exactly this size fits.
pub const EVENT_BYTES: usize = 16 * MIB;

/// How much of an event's fixed-size part does not count towards [`EVENT_BYTES`].
pub const EVENT_FIXED_BYTES: usize = 64 * KIB;

/// The most characters in a subject, a pattern or a domain. A longer one is refused on opening.
pub const SUBJECT_CHARS: usize = 256;

/// The deepest nesting of a value or a schema. Deeper ones are refused, from peers too.
pub const NESTING: usize = 64;

/// The most bytes in the encoded schema of one method. A larger one is refused, from peers too.
pub const SCHEMA_BYTES: usize = 64 * KIB;
