//! The envelope: a whole event as one JSON object.

mod parse;
mod print;

pub use parse::parse;
pub use print::{print, print_fields};
