//! Tests of the filter languages, which need no network.
//!
//! - `languages`: what each language means, and what it refuses.
//! - `slips`: texts that cannot be what their writer meant.
//! - `cases`: results that the test suites of other implementations state.
//! - `equivalence`: random filters give one answer on typed and structured events.
//! - `costs`: large collections, and invalid ones.

mod cases;
mod costs;
mod equivalence;
mod languages;
#[path = "../macros/port.rs"]
mod port;
#[allow(dead_code, reason = "the schema tests use the rest of this module")]
#[path = "../schema/random.rs"]
mod random;
mod slips;
