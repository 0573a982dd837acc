//! Carries counters out of the process.
//!
//! - `names` makes metrics of them.
//! - `prometheus` writes a survey as text, and `facade` gives a node's own to the `metrics` crate.

#[cfg(feature = "metrics")]
mod facade;
mod names;
mod prometheus;
