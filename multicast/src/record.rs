//! The framing of one record in a stream: an 8-byte header, extensions, the payload and padding.

/// Records, and the payloads in them, start at multiples of this.
pub const ALIGN: usize = 8;

/// The size of a record's header.
pub const HEADER: usize = 8;

/// What precedes a record's payload.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Header {
    /// The exact size of the payload.
    pub len: u32,
    /// Says what the payload is. The transport does not interpret it.
    pub tag: u16,
    /// Not interpreted by the transport.
    pub flags: u8,
    /// How many 8-byte words of extensions lie between the header and the payload.
    pub extension_words: u8,
}

impl Header {
    /// Reads the header at the start of `bytes`.
    #[inline]
    pub fn read(bytes: &[u8]) -> Option<Self> {
        let word = u64::from_le_bytes(*bytes.first_chunk()?);
        Some(Self {
            len: word as u32,
            tag: (word >> 32) as u16,
            flags: (word >> 48) as u8,
            extension_words: (word >> 56) as u8,
        })
    }

    /// The encoded header.
    #[inline]
    pub fn to_bytes(self) -> [u8; HEADER] {
        let high = u64::from(self.tag) | u64::from(self.flags) << 16 | u64::from(self.extension_words) << 24;
        (u64::from(self.len) | high << 32).to_le_bytes()
    }

    /// How far into the record the payload starts.
    #[inline]
    pub fn payload_offset(self) -> usize {
        HEADER + usize::from(self.extension_words) * ALIGN
    }

    /// The size of the whole record, padding included.
    #[inline]
    pub fn record_len(self) -> usize {
        (self.len as usize).saturating_add(self.payload_offset() + ALIGN - 1) & !(ALIGN - 1)
    }
}

/// A record, in place.
#[derive(Debug, Clone, Copy)]
pub struct Record<'a> {
    /// Its header.
    pub header: Header,
    /// Its extensions.
    pub extensions: &'a [u8],
    /// Its payload.
    pub payload: &'a [u8],
}

/// Splits the first record off `bytes`, if all of it is there.
#[inline]
pub fn split(bytes: &[u8]) -> Option<(Record<'_>, &[u8])> {
    let header = Header::read(bytes)?;
    let (record, rest) = bytes.split_at_checked(header.record_len())?;
    let (extensions, padded) = record.get(HEADER..)?.split_at_checked(header.payload_offset() - HEADER)?;
    Some((Record { header, extensions, payload: padded.get(..header.len as usize)? }, rest))
}

/// How many records in a row, up to `most`, have the same header as the first, and their size.
///
/// Records mostly repeat their size. Guessing so lets the processor run ahead of the loads.
#[inline]
pub fn alike(bytes: &[u8], most: u64) -> (u64, usize) {
    let Some(len) = Header::read(bytes).map(Header::record_len) else { return (0, 0) };
    let is_alike = |record: &&[u8]| record.first_chunk::<HEADER>() == bytes.first_chunk();
    let count = bytes.chunks_exact(len).take(most as usize).take_while(is_alike).count();
    (count as u64, count * len)
}

/// The size of the first `count` records of `bytes`, or of all the bytes if they hold fewer.
pub fn span(bytes: &[u8], mut count: u64) -> usize {
    let mut end = 0;
    while count > 0 {
        let (records @ 1.., len) = alike(&bytes[end..], count) else { return bytes.len() };
        (count, end) = (count - records, end + len);
    }
    end
}
