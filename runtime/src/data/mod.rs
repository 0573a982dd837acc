//! What the bytes of an event mean.

pub(crate) mod codec;
mod layout;
pub(crate) mod schema;
pub(crate) mod structured;
pub(crate) mod value;

pub(crate) use layout::Layout;
