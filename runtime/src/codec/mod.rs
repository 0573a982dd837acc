//! Turns events into bytes and back.

mod encoder;

pub use encoder::{Encode, EncodeError, Encoder, Scratch, Serializer};
