//! Turns events into bytes and back.

mod access;
mod convert;
mod encoder;
pub(crate) mod guard;
pub mod parameter;
pub(crate) mod show;

pub use access::{Proof, Validator, access};
pub(crate) use convert::archive_bytes;
pub use convert::{ArchiveBuf, Deserializer, HeapSerializer, archive, unarchive};
pub use encoder::{Encode, EncodeError, Encoder, Scratch, Serializer};
