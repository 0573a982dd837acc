//! The envelope: a whole event as one JSON object.

mod parse;
mod print;

pub use parse::{Envelope, parse};
pub use print::{print_event, print_fields};
