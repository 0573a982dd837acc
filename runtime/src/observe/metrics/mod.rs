//! Carries counters out of the process.
//!
//! - `names` makes metrics of them.
//! - `prometheus` writes a survey as text.

pub(crate) mod names;
mod prometheus;
