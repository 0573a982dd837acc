//! Filters: two languages that parse to one tree, which is evaluated on an event's bytes in place.
//!
//! - `sql` and `etcl` parse text, through `scanner`, into the `expression` tree, with its `path`s and `pattern`s.
//! - `compose` is the public [`Filter`], and `wire` its encoding.
//! - `program` binds a filter to one layout, and `evaluate` runs an expression on the `datum`s of an `event`.
//!   `probes` is a quicker form for the commonest filters.
//! - `check` refuses, with `reach`, what can never match a typed consumer, and `key` reads the keys of events.

mod check;
mod compose;
mod datum;
mod error;
mod etcl;
mod evaluate;
mod event;
mod expression;
mod key;
mod path;
mod pattern;
mod probes;
mod program;
mod reach;
mod scanner;
mod sql;
#[cfg(test)]
mod tests;
mod wire;

pub use compose::{Filter, IntoFilter};
pub use error::FilterError;
pub(crate) use event::FilterContext;
pub(crate) use key::{FieldPath, KeyReader, key_of};
pub(crate) use program::{Program, Verdict};
