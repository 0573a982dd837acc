//! Formats a value on the stack, for paths that must not allocate.

use std::fmt::{Display, Write};

use arrayvec::ArrayString;

/// Enough bytes for any integer, and for any `f32` in exponent form.
const CAPACITY: usize = 40;

/// The text of a number, a character or an id.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Short(ArrayString<CAPACITY>);

impl Short {
    /// Formats `value`. If its text is longer than [`CAPACITY`], the end is left off.
    pub fn of(value: impl Display) -> Self {
        let mut text = ArrayString::new();
        _ = write!(text, "{value}");
        Self(text)
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}
