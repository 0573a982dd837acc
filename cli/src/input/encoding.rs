//! Turns the input into UTF-8, going by its byte order mark.

use std::io::{self, Read};

/// The most bytes in one read: what a pipe holds by default.
const CHUNK_BYTES: usize = 64 * 1024;

#[derive(Clone, Copy)]
enum Encoding {
    Utf8,
    /// With the function that makes a code unit of two bytes.
    Utf16(fn([u8; 2]) -> u16),
    Refused(&'static str),
}

/// How an input can start. The first match counts. A UTF-8 mark stays in the text, where it is skipped
/// between any two objects.
const SIGNATURES: [(&[u8], Encoding); 9] = [
    (b"\xff\xfe\0\0", Encoding::Refused("UTF-32")),
    (b"\0\0\xfe\xff", Encoding::Refused("UTF-32")),
    (b"\xff\xfe", Encoding::Utf16(u16::from_le_bytes)),
    (b"\xfe\xff", Encoding::Utf16(u16::from_be_bytes)),
    (b"{\0", UNMARKED_UTF16),
    (b"[\0", UNMARKED_UTF16),
    (b"\0{", UNMARKED_UTF16),
    (b"\0[", UNMARKED_UTF16),
    (b"\x1f\x8b", Encoding::Refused("compressed with gzip")),
];

const UNMARKED_UTF16: Encoding = Encoding::Refused("UTF-16 with no byte order mark");

/// A reader whose text comes out as UTF-8. UTF-8 itself passes unchecked: the parser checks it.
pub(super) struct Decoder<R> {
    reader: R,
    encoding: Option<Encoding>,
    chunk: Box<[u8]>,
    /// Read but not yet decoded: a part of a signature or of a character.
    pending: Vec<u8>,
    ended: bool,
}

impl<R: Read> Decoder<R> {
    pub(super) fn new(reader: R) -> Self {
        Self { reader, encoding: None, chunk: vec![0; CHUNK_BYTES].into(), pending: Vec::new(), ended: false }
    }

    /// Appends the text that is ready, and waits only while there is none. Returns false at the end.
    pub(super) fn read_into(&mut self, text: &mut Vec<u8>) -> io::Result<bool> {
        let before = text.len();
        loop {
            let decoded = self.decode(text);
            // A fault stays pending, and comes up again once the text before it has been used.
            if text.len() > before {
                return Ok(true);
            }
            decoded?;
            if self.ended {
                return Ok(false);
            }
            match self.reader.read(&mut self.chunk) {
                Ok(0) => self.ended = true,
                Ok(len) => self.pending.extend_from_slice(&self.chunk[..len]),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(io::Error::other(format!("cannot read the input: {error}"))),
            }
        }
    }

    fn decode(&mut self, text: &mut Vec<u8>) -> io::Result<()> {
        self.encoding = self.encoding.or_else(|| self.detect());
        match self.encoding {
            None => {}
            Some(Encoding::Utf8) => text.append(&mut self.pending),
            Some(Encoding::Utf16(unit)) => self.decode_utf16(unit, text)?,
            Some(Encoding::Refused(name)) => {
                return Err(io::Error::other(format!("the input is {name}; save it as plain UTF-8")));
            }
        }
        Ok(())
    }

    /// The encoding, as soon as the first bytes settle it.
    fn detect(&self) -> Option<Encoding> {
        for (signature, encoding) in SIGNATURES {
            if self.pending.starts_with(signature) {
                return Some(encoding);
            }
            if signature.starts_with(&self.pending) && !self.ended {
                return None;
            }
        }
        Some(Encoding::Utf8)
    }

    fn decode_utf16(&mut self, unit: fn([u8; 2]) -> u16, text: &mut Vec<u8>) -> io::Result<()> {
        let units = self.pending.as_chunks().0.iter().copied().map(unit);
        let mut used = 0;
        for character in char::decode_utf16(units).map_while(Result::ok) {
            text.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
            used += 2 * character.len_utf16();
        }
        self.pending.drain(..used);
        // Fewer than four bytes may yet become a character.
        if self.pending.len() >= 4 || (self.ended && !self.pending.is_empty()) {
            return Err(io::Error::other(
                "the input is UTF-16, but has half a character here; save it again",
            ));
        }
        Ok(())
    }
}
