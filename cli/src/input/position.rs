//! Counts lines and columns as an editor does.

use std::fmt;

/// A place in the input. LF, CRLF and a lone CR each end a line, and a column is a character.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Position {
    line: u64,
    column: u64,
    /// Whether the last byte was a CR, so that an LF after it does not end a second line.
    after_cr: bool,
}

impl Position {
    pub(super) const START: Self = Self { line: 1, column: 1, after_cr: false };

    /// The position just after `text`, given that `text` starts at `self`.
    pub(super) fn after(mut self, text: &[u8]) -> Self {
        // Most objects are ASCII on one line. With no early exit, this check is vectorised.
        let is_plain = text.iter().fold(true, |is_plain, byte| is_plain & (b' '..0x80).contains(byte));
        if is_plain && !text.is_empty() {
            return Self { column: self.column + text.len() as u64, after_cr: false, ..self };
        }
        for &byte in text {
            match byte {
                b'\n' if self.after_cr => {}
                b'\n' | b'\r' => {
                    self.line += 1;
                    self.column = 1;
                }
                // In UTF-8 these bytes continue a character that has been counted.
                0x80..0xc0 => {}
                _ => self.column += 1,
            }
            self.after_cr = byte == b'\r';
        }
        self
    }
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "line {}, column {}", self.line, self.column)
    }
}
