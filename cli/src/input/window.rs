//! Holds the text that has been read and not yet used, and knows where it stands in the input.

use std::io::{self, Read};

use super::encoding::Decoder;
use super::{InputError, Position};

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

pub(super) struct Window<R> {
    decoder: Decoder<R>,
    buffer: Vec<u8>,
    /// How much of the buffer has been used.
    start: usize,
    position: Position,
}

impl<R: Read> Window<R> {
    pub(super) fn new(reader: R) -> Self {
        Self { decoder: Decoder::new(reader), buffer: Vec::new(), start: 0, position: Position::START }
    }

    pub(super) fn text(&self) -> &[u8] {
        &self.buffer[self.start..]
    }

    /// Where the text starts.
    pub(super) fn position(&self) -> Position {
        self.position
    }

    pub(super) fn error_at(&self, offset: usize, cause: impl std::fmt::Display) -> InputError {
        InputError::new(self.position.after(&self.text()[..offset]), cause)
    }

    pub(super) fn consume(&mut self, len: usize) {
        self.position = self.position.after(&self.text()[..len]);
        self.start += len;
    }

    /// Waits for more text. Returns false at the end of the input.
    fn grow(&mut self) -> Result<bool, InputError> {
        self.buffer.drain(..self.start);
        self.start = 0;
        self.decoder.read_into(&mut self.buffer).map_err(|error| self.error_at(self.text().len(), error))
    }

    /// Drops white space and byte order marks, which joined files have in the middle too, and returns
    /// the byte after them.
    pub(super) fn skip_blanks(&mut self) -> Result<Option<u8>, InputError> {
        loop {
            self.consume(self.text().iter().take_while(|byte| b" \t\r\n".contains(byte)).count());
            if self.text().starts_with(BYTE_ORDER_MARK) {
                self.start += BYTE_ORDER_MARK.len();
            } else if !BYTE_ORDER_MARK.starts_with(self.text()) || !self.grow()? {
                return Ok(self.text().first().copied());
            }
        }
    }

    /// Shows `scan` at most `limit` bytes of the text, consuming none, and waits for more only when it
    /// reads beyond what is here. Returns how many bytes it read.
    pub(super) fn look_ahead(
        &mut self,
        limit: usize,
        scan: impl FnOnce(&mut dyn Read),
    ) -> Result<usize, InputError> {
        let mut reader = LookAhead { window: self, seen: 0, error: None };
        scan(&mut reader.by_ref().take(limit as u64));
        reader.error.map_or(Ok(reader.seen), Err)
    }
}

struct LookAhead<'a, R> {
    window: &'a mut Window<R>,
    seen: usize,
    error: Option<InputError>,
}

impl<R: Read> Read for LookAhead<'_, R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        if self.seen == self.window.text().len() && self.error.is_none() {
            self.error = self.window.grow().err();
        }
        let len = (&self.window.text()[self.seen..]).read(out)?;
        self.seen += len;
        Ok(len)
    }
}
