//! The datagrams of wire version 1. `docs/wire-format.md` gives their layout.
//!
//! - This file has the header that all frames share, [`Frame::parse`], and the buffer that frames are encoded
//!   in.
//! - `cursor` reads and writes single fields. The runtime uses it for its own messages too.
//! - `frames` has the frames of streams and links.
//! - `probe` has the frames that test a network path.
//! - `sealed` has the header of an encrypted frame, and the challenge that guards against replays.

mod cursor;
mod frames;
mod probe;
mod sealed;

pub use cursor::{Malformed, Put, Reader};
pub use frames::{Credit, Data, Heartbeat, Layout, Naks, Segment, Status};
pub use probe::{Echo, Probe};
pub use sealed::{Challenge, KeyId, SEALED_HEADER, Sealed};

use crate::ids::{Domain, NodeId};

/// The first bytes of every datagram of Fanfare's, in any version.
const MAGIC: [u8; 2] = [0xfa, 0xfe];
/// The version of the wire format that this build speaks.
pub const VERSION: u8 = 1;
/// The size of the header that all frames share.
const HEADER: usize = 16;
/// Where that header has the frame's type, and where it has the frame's length.
const KIND_OFFSET: usize = 3;
const LENGTH_OFFSET: usize = 6;

/// The size of everything in a data datagram that precedes its records.
pub const DATA_HEADER: usize = 72;

/// No control frame is larger, so that even a sealed one gets through on any path that IPv4 allows.
pub const MAX_CONTROL_BYTES: usize = 488;

const NO_FLAGS: u8 = 0;
/// The sender wants a status or a link acknowledgement in return.
const FLAG_SOLICIT: u8 = 0x01;
/// A datagram with an unknown flag among these cannot be understood. Other unknown flags are ignored.
const FLAGS_CRITICAL: u8 = 0xf0;

/// The flags of a frame that may ask for an answer.
#[inline]
fn solicit_flags(solicit: bool) -> u8 {
    if solicit { FLAG_SOLICIT } else { NO_FLAGS }
}

/// The type byte of each frame.
mod kind {
    pub const DATA: u8 = 1;
    pub const HEARTBEAT: u8 = 2;
    pub const STATUS: u8 = 3;
    pub const HELLO: u8 = 4;
    pub const BYE: u8 = 5;
    pub const LINK: u8 = 6;
    pub const SEALED: u8 = 7;
    pub const CHALLENGE: u8 = 8;
    pub const ANSWER: u8 = 9;
    pub const PROBE: u8 = 10;
    pub const ECHO: u8 = 11;
}

/// What one datagram says.
#[derive(Debug, Clone, PartialEq)]
pub enum Frame<'a> {
    /// The header of a packet, and the offset in the datagram at which its records start.
    Data(Data, usize),
    /// How far a stream has got.
    Heartbeat(Heartbeat),
    /// What a receiver has of a stream, and the packets that it asks for.
    Status(Status, Naks<'a>),
    /// A node is alive.
    Hello(NodeId),
    /// A node has shut down.
    Bye(NodeId),
    /// A part of the messages from one node to another.
    Link(Segment<'a>),
    /// The header of an encrypted frame, and the offset in the datagram at which its authentication tag ends.
    Sealed(Sealed, usize),
    /// A challenge or its answer.
    Challenge(Challenge),
    /// A test of the path.
    Probe(Probe),
    /// The answer to a probe.
    Echo(Echo),
}

/// The version that a datagram of Fanfare's claims, if that is not this build's.
pub fn other_version(datagram: &[u8]) -> Option<u8> {
    let version = *datagram.strip_prefix(&MAGIC)?.first()?;
    if version == VERSION { None } else { Some(version) }
}

/// Why a datagram is dropped.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Rejected {
    /// It is not Fanfare's, or it is another domain's.
    Foreign,
    /// It has a version, a frame type or a critical flag that this build does not know.
    Unknown,
    /// It contradicts itself.
    Malformed,
}

impl From<Malformed> for Rejected {
    fn from(_: Malformed) -> Self {
        Self::Malformed
    }
}

impl<'a> Frame<'a> {
    /// Reads a datagram of `domain`.
    #[inline]
    pub fn parse(datagram: &'a [u8], domain: Domain) -> Result<Self, Rejected> {
        let mut header = Reader::new(datagram);
        if header.array() != Ok(MAGIC) {
            return Err(Rejected::Foreign);
        }
        let [version, kind, flags, extension_words] = header.array()?;
        let len = usize::from(header.u16()?);
        if header.u64()? != domain.0 {
            return Err(Rejected::Foreign);
        }
        if version != VERSION || flags & FLAGS_CRITICAL != 0 {
            return Err(Rejected::Unknown);
        }
        // This version skips all header extensions. Bytes after `len` are the padding of a burst.
        let start = HEADER + usize::from(extension_words) * 8;
        let mut body = Reader::new(datagram.get(start..len).ok_or(Malformed)?);
        let solicit = flags & FLAG_SOLICIT != 0;
        Ok(match kind {
            kind::DATA => {
                let data = Data::read(&mut body, solicit)?;
                let records_start = len - body.rest().len();
                Self::Data(data, records_start)
            }
            kind::HEARTBEAT => Self::Heartbeat(Heartbeat::read(&mut body, solicit)?),
            kind::STATUS => Self::Status(Status::read(&mut body)?, Naks::read(&mut body)?),
            kind::HELLO => Self::Hello(NodeId(body.u64()?)),
            kind::BYE => Self::Bye(NodeId(body.u64()?)),
            kind::LINK => Self::Link(Segment::read(&mut body, solicit)?),
            // Decryption expects the ciphertext at a fixed offset.
            kind::SEALED if extension_words == 0 => Self::Sealed(Sealed::read(&mut body)?, len),
            kind::CHALLENGE | kind::ANSWER => {
                Self::Challenge(Challenge { nonce: body.array()?, is_answer: kind == kind::ANSWER })
            }
            kind::PROBE => Self::Probe(Probe::read(&mut body)?),
            kind::ECHO => Self::Echo(Echo::read(&mut body)?),
            _ => return Err(Rejected::Unknown),
        })
    }
}

/// An encoded frame of at most `N` bytes, on the stack.
#[derive(Debug)]
pub struct Encoded<const N: usize = MAX_CONTROL_BYTES> {
    bytes: [u8; N],
    len: usize,
}

impl<const N: usize> Encoded<N> {
    /// Encodes a whole frame, whose fields `write_body` appends.
    ///
    /// The frame's length counts `attached` more bytes, which the caller sends after the encoded ones.
    #[inline]
    fn new(domain: Domain, kind: u8, flags: u8, attached: usize, write_body: impl FnOnce(&mut Self)) -> Self {
        const EXTENSION_WORDS: u8 = 0;
        const UNKNOWN_LENGTH: u16 = 0;

        let mut frame = Self { bytes: [0; N], len: 0 };
        frame.put(&MAGIC).put(&[VERSION, kind, flags, EXTENSION_WORDS]).u16(UNKNOWN_LENGTH).u64(domain.0);
        write_body(&mut frame);
        let len = (frame.len + attached) as u16;
        frame.bytes[LENGTH_OFFSET..][..2].copy_from_slice(&len.to_le_bytes());
        frame
    }
}

impl Encoded {
    /// The frame that says that `node` is alive.
    pub fn hello(domain: Domain, node: NodeId) -> Self {
        Self::new(domain, kind::HELLO, NO_FLAGS, 0, |out| {
            out.u64(node.0);
        })
    }

    /// The frame that says that `node` has shut down.
    pub fn bye(domain: Domain, node: NodeId) -> Self {
        Self::new(domain, kind::BYE, NO_FLAGS, 0, |out| {
            out.u64(node.0);
        })
    }
}

impl<const N: usize> Put for Encoded<N> {
    #[inline]
    fn put(&mut self, bytes: &[u8]) -> &mut Self {
        self.bytes[self.len..][..bytes.len()].copy_from_slice(bytes);
        self.len += bytes.len();
        self
    }
}

impl<const N: usize> std::ops::Deref for Encoded<N> {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes[..self.len]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const DOMAIN: Domain = Domain(7);
    const HELLO: Result<Frame<'_>, Rejected> = Ok(Frame::Hello(NodeId(9)));

    fn hello_with(change: impl FnOnce(&mut Vec<u8>)) -> Vec<u8> {
        let mut bytes = Encoded::hello(DOMAIN, NodeId(9)).to_vec();
        change(&mut bytes);
        bytes
    }

    #[test]
    fn what_a_later_version_may_add_is_skipped() {
        let flagged = hello_with(|bytes| bytes[4] = 0x0e);
        let extended = hello_with(|bytes| {
            bytes.splice(HEADER..HEADER, [0xaa; 16]);
            bytes[5] = 2;
            bytes[LENGTH_OFFSET] += 16;
        });
        let longer = hello_with(|bytes| {
            bytes.extend([1, 2, 3]);
            bytes[LENGTH_OFFSET] += 3;
        });
        for bytes in [flagged, extended, longer] {
            assert_eq!(Frame::parse(&bytes, DOMAIN), HELLO);
        }
    }

    #[test]
    fn what_cannot_be_understood_is_rejected_with_the_reason() {
        let cases = [
            (0, 0, Rejected::Foreign),
            (8, 8, Rejected::Foreign),
            (2, 2, Rejected::Unknown),
            (3, 99, Rejected::Unknown),
            (4, 0x10, Rejected::Unknown),
            (5, 200, Rejected::Malformed),
            (6, 200, Rejected::Malformed),
            (6, 20, Rejected::Malformed),
        ];
        for (at, value, reason) in cases {
            assert_eq!(
                Frame::parse(&hello_with(|bytes| bytes[at] = value), DOMAIN),
                Err(reason),
                "byte {at}"
            );
        }
    }
}
