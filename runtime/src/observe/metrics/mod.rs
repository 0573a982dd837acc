//! Carries counters out of the process.
//!
//! - `names` gives each counter its name, kind and help as a metric. Both the Prometheus export and the
//!   node's reports to the `metrics` facade use it, so the two agree.
//! - `prometheus` writes a survey in Prometheus's text format.

pub(crate) mod names;
mod prometheus;
