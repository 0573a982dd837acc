//! Counters by name, for whatever carries them out of the process.
//!
//! - `counters` lists the fields of each struct of counters, and `names` makes metrics of them.
//! - `prometheus` writes a survey as text, and `facade` gives a node's own to the `metrics` crate.

mod counters;
#[cfg(feature = "metrics")]
mod facade;
mod names;
pub(crate) mod prometheus;

pub(crate) use self::counters::{Counter, Counters, Number, counters};
