//! Holds the text that has been read and not yet used, and knows where it stands in the input.

use std::io::{self, Read};

use super::encoding::Decoder;
use super::{InputError, Position};

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// The part of the input that is in memory. It grows only when the parser needs more text.
pub(super) struct Window<R> {
    decoder: Decoder<R>,
    buffer: Vec<u8>,
    /// How many bytes of `buffer` have been consumed.
    start: usize,
    /// Where in the input the first byte that is not consumed lies.
    position: Position,
}

impl<R: Read> Window<R> {
    pub(super) fn new(reader: R) -> Self {
        Self { decoder: Decoder::new(reader), buffer: Vec::new(), start: 0, position: Position::START }
    }

    /// The text that has been read and not consumed. It ends with a whole character.
    pub(super) fn text(&self) -> &[u8] {
        &self.buffer[self.start..]
    }

    /// Where [`text`](Self::text) starts.
    pub(super) fn position(&self) -> Position {
        self.position
    }

    /// An error at byte `offset` of [`text`](Self::text).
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
            let blanks = self.text().iter().take_while(|byte| b" \t\r\n".contains(byte)).count();
            self.consume(blanks);
            if self.text().starts_with(BYTE_ORDER_MARK) {
                // An editor gives the mark no column, so the position stays.
                self.start += BYTE_ORDER_MARK.len();
            } else if let Some(&byte) = self.text().first() {
                return Ok(Some(byte));
            } else if !self.grow()? {
                return Ok(None);
            }
        }
    }

    /// Lets `scan` read at most `limit` bytes of the text without consuming them. The window waits for input
    /// only when `scan` reads beyond what has arrived. Returns how many bytes `scan` read.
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

/// The reader that [`Window::look_ahead`] lends.
struct LookAhead<'a, R> {
    window: &'a mut Window<R>,
    /// How many bytes of the window's text have been read.
    seen: usize,
    /// Why the window could not grow. The scan sees only that the input ends.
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
