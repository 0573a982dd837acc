//! Turns typed events into bytes and back, with rkyv and their Rust types.
//!
//! - `encoder` writes one event straight into a send buffer. Structured events are written through it too.
//! - `access` validates received bytes, and views them in place.
//! - `data` has [`Data`], the trait of the types that can be part of an event.
//! - `convert` archives and copies single values, outside any event.
//! - `parameter` has the forms that a method's parameter can take.
//! - `guard` and `show` help generated code to give one clear compiler error, and to print any event.

mod access;
mod convert;
mod data;
mod encoder;
pub(crate) mod guard;
pub mod parameter;
pub(crate) mod show;

pub use access::{Proof, access};
pub(crate) use convert::archive_bytes;
pub use convert::{ArchiveBuf, archive, archived_default, unarchive};
pub use data::{Archived, Data};
pub use encoder::{Encode, EncodeError, Encoder, Scratch, Serializer};
