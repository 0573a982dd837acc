//! Reads a stream of JSON objects, from files as people save them and from slow pipes.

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
