//! The lowest layer: ids, limits, errors, subjects and text. It depends on nothing else in this crate.

pub(crate) mod error;
pub(crate) mod ids;
pub mod limits;
pub(crate) mod short;
pub(crate) mod subject;
pub(crate) mod sync;
pub(crate) mod text;
