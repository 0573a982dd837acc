//! Feeds the input to `encoding_rs`, which reads UTF-8, or UTF-16 that starts with a byte order mark.
//!
//! The ready-made reader of `encoding_rs_io` would replace broken text with U+FFFD, and so alter events
//! silently. The decoder that is used here stops at broken text instead.

use std::io::{self, Read};

use encoding_rs::{DecoderResult, UTF_8};

use super::MAX_READ_BYTES;

/// How far back a malformed character can start, from the last byte that the decoder has consumed.
const MAX_LOOKBACK_BYTES: usize = 6;

/// Reads bytes, and gives valid UTF-8 in whole characters.
pub(super) struct Decoder<R> {
    reader: R,
    decoder: encoding_rs::Decoder,
    /// The latest read, after the last bytes of earlier reads. An error may have to name one of those.
    buffer: Box<[u8]>,
    /// How much of `buffer` is in use.
    filled: usize,
    state: State,
}

enum State {
    Reading,
    Ended,
    /// The input is malformed, for this reason. The error waits until the text before it has been used.
    Malformed(String),
}

impl<R: Read> Decoder<R> {
    pub(super) fn new(reader: R) -> Self {
        Self {
            reader,
            // A byte order mark switches this decoder to the encoding that the mark stands for.
            decoder: UTF_8.new_decoder(),
            buffer: vec![0; MAX_LOOKBACK_BYTES + MAX_READ_BYTES].into(),
            filled: 0,
            state: State::Reading,
        }
    }

    /// Appends the text that is ready, and waits only while there is none. Returns false at the end.
    pub(super) fn read_into(&mut self, text: &mut Vec<u8>) -> io::Result<bool> {
        let old_len = text.len();
        while text.len() == old_len {
            match &self.state {
                State::Reading => self.decode_one_read(text)?,
                State::Ended => return Ok(false),
                State::Malformed(cause) => return Err(io::Error::other(cause.clone())),
            }
        }
        Ok(true)
    }

    fn decode_one_read(&mut self, text: &mut Vec<u8>) -> io::Result<()> {
        let kept = self.filled.min(MAX_LOOKBACK_BYTES);
        self.buffer.copy_within(self.filled - kept..self.filled, 0);
        self.filled = kept;
        let len = match self.reader.read(&mut self.buffer[kept..]) {
            Ok(len) => len,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => return Ok(()),
            Err(error) => return Err(io::Error::other(format!("cannot read the input: {error}"))),
        };
        self.filled += len;

        let is_end = len == 0;
        let old_len = text.len();
        let room = self.decoder.max_utf8_buffer_length_without_replacement(len).expect("a read is small");
        text.resize(old_len + room, 0);
        let bytes = &self.buffer[kept..self.filled];
        let (result, consumed, written) =
            self.decoder.decode_to_utf8_without_replacement(bytes, &mut text[old_len..], is_end);
        text.truncate(old_len + written);

        self.state = match result {
            DecoderResult::InputEmpty if is_end => State::Ended,
            DecoderResult::InputEmpty => State::Reading,
            DecoderResult::OutputFull => unreachable!("the decoder got all the room that it asked for"),
            DecoderResult::Malformed(bad_len, consumed_after) => {
                let start = (kept + consumed).saturating_sub(usize::from(bad_len + consumed_after));
                State::Malformed(self.describe_malformed(self.buffer[start], is_end))
            }
        };
        Ok(())
    }

    fn describe_malformed(&self, first_byte: u8, is_end: bool) -> String {
        if self.decoder.encoding() != UTF_8 {
            "the input is UTF-16, but has half a character here; save it again".to_owned()
        } else if is_end {
            "the input ends inside a character; it may have been cut short".to_owned()
        } else {
            format!("the byte {first_byte:#04x} is not UTF-8; save the input as UTF-8")
        }
    }
}
