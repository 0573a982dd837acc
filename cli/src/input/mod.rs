//! Reads a stream of JSON objects, from files as people save them and from slow pipes.
//!
//! Each layer uses the one before it:
//!
//! - `encoding` turns the bytes into UTF-8.
//! - `window` holds the text that has not been parsed yet, and `position` counts its lines and columns.
//! - `json` parses one object, without rounding a number or dropping a key.
//! - `objects` finds the objects in the text. Its [`Objects`] is what the commands use.
//!
//! `stoppable` stands apart. It wraps a reader so that a signal can end a read that blocks.

mod encoding;
mod json;
mod objects;
mod position;
mod stoppable;
#[cfg(test)]
mod tests;
mod window;

pub use objects::Objects;
pub use position::Position;
pub use stoppable::Stoppable;

/// The most bytes to ask for in one read. It is what a pipe holds by default.
const MAX_READ_BYTES: usize = 64 * 1024;

/// Where the input stopped making sense, and why.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{at}: {cause}")]
pub struct InputError {
    at: Position,
    cause: String,
}

impl InputError {
    pub fn new(at: Position, cause: impl std::fmt::Display) -> Self {
        Self { at, cause: cause.to_string() }
    }
}
