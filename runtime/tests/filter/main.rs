//! The filter languages, without a network.

mod cases;
mod costs;
mod languages;
#[path = "../macros/port.rs"]
mod port;
#[allow(dead_code, reason = "its other users need more of it")]
#[path = "../schema/random.rs"]
mod random;
mod twins;
