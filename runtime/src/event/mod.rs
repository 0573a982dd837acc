//! What a consumer gets with an event.

mod meta;

pub use meta::Meta;
