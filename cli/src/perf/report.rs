//! Prints what a measurement found.

use std::io::{self, Write};

use fanfare::{Fields, Value};
use hdrhistogram::Histogram;

use crate::exit::Failure;

/// Latencies from a nanosecond to a minute, to three digits.
#[derive(Debug)]
pub struct Latencies(Histogram<u64>);

impl Default for Latencies {
    fn default() -> Self {
        Self(Histogram::new_with_bounds(1, 60_000_000_000, 3).expect("the bounds are valid"))
    }
}

impl Latencies {
    #[inline]
    pub fn record(&mut self, nanos: u64) {
        self.0.saturating_record(nanos);
    }

    /// Adds the percentiles to `report`, if anything was recorded.
    pub fn add_to(&self, report: &mut Fields) {
        for (name, quantile) in [("p50_us", 0.5), ("p99_us", 0.99), ("p999_us", 0.999), ("max_us", 1.0)] {
            if !self.0.is_empty() {
                report.insert(name, self.0.value_at_quantile(quantile) as f64 / 1000.0);
            }
        }
    }
}

/// Prints `report` as one JSON object, or as a line for each figure.
pub fn print(report: &Fields, json: bool) -> Result<(), Failure> {
    let text = |value: &Value| serde_json::to_string(value).map_err(io::Error::from);
    let mut out = io::stdout().lock();
    let printed = if json {
        crate::envelope::print_fields(&mut out, report)
    } else {
        report.iter().try_for_each(|(name, value)| writeln!(out, "{name:<12} {}", text(value)?))
    };
    printed.map_err(Failure::output)
}
