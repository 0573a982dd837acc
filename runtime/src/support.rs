//! What generated code refers to. Nothing here is public API.

pub use rkyv;

pub use crate::codec::{Encode, EncodeError, Encoder, Scratch, Serializer};
pub use crate::supplier::port::Port;
