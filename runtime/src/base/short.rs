//! A short string on the stack, for paths that must not allocate.

use std::fmt::{self, Display, Write};

/// Enough for any integer, and for any `f32` in exponent form.
const CAPACITY: usize = 40;

#[derive(Debug, Clone, Copy)]
pub(crate) struct Short {
    bytes: [u8; CAPACITY],
    len: u8,
}

impl Short {
    /// As much of `value` as fits.
    pub fn of(value: impl Display) -> Self {
        let mut short = Self { bytes: [0; CAPACITY], len: 0 };
        _ = write!(short, "{value}");
        short
    }

    pub fn as_str(&self) -> &str {
        str::from_utf8(&self.bytes[..self.len.into()]).unwrap_or_default()
    }
}

impl Write for Short {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        let room = self.bytes[self.len.into()..].get_mut(..text.len()).ok_or(fmt::Error)?;
        room.copy_from_slice(text.as_bytes());
        self.len += text.len() as u8;
        Ok(())
    }
}
