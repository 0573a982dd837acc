//! Describes the archived layout of each method, and reads events by that description alone.
//!
//! The macros emit a constant description of each type. It is encoded, and a [`Method`] is always
//! decoded from that encoding, so local schemas and a peer's pass the same checks. Offsets are computed
//! from the structure and rkyv's format and never travel, so they cannot be inconsistent.

mod adapt;
mod check;
mod cursor;
mod data;
mod decode;
pub mod description;
mod difference;
mod encode;
mod error;
mod fingerprint;
mod format;
mod method;
mod read;
mod shape;
mod source;
mod tree;
mod wire;

pub(crate) use check::POINTER_DEPTH;
pub(crate) use cursor::{Cursor, Items, View};
pub use data::{Archived, Data};
pub use difference::Mismatch;
pub use error::{ReadError, SchemaError};
pub use method::Method;
pub(crate) use read::widen;
pub(crate) use shape::{Kind, Record, Shape, Variant};
pub(crate) use source::to_rust;
pub(crate) use tree::Tree;
