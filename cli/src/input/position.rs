//! Counts lines and columns as an editor does.

use std::fmt;

/// A place in the input. LF, CRLF and a lone CR each end a line, and a column is a character.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Position {
    line: u64,
    column: u64,
    after_cr: bool,
}

impl Position {
    pub(super) const START: Self = Self { line: 1, column: 1, after_cr: false };

    /// The place that follows `text`, if that starts here.
    pub(super) fn after(mut self, text: &[u8]) -> Self {
        let starts_character = |byte: u8| byte & 0xc0 != 0x80;
        // Most objects are ASCII on one line. With no early exit, this check is vectorised.
        if text.iter().fold(!text.is_empty(), |plain, byte| plain & (b' '..0x80).contains(byte)) {
            return Self { column: self.column + text.len() as u64, after_cr: false, ..self };
        }
        for &byte in text {
            match byte {
                b'\n' if self.after_cr => {}
                b'\n' | b'\r' => (self.line, self.column) = (self.line + 1, 1),
                _ => self.column += u64::from(starts_character(byte)),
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
