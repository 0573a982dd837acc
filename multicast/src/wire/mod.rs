//! The datagrams of wire version 1. `docs/wire-format.md` gives their layout.

mod cursor;
mod frames;
mod probe;
mod sealed;

pub use cursor::{Malformed, Put, Reader};
pub use frames::{Credit, Data, Heartbeat, Layout, Naks, Segment, Status};
pub use probe::{Echo, Probe};
pub use sealed::{Challenge, Sealed};

use crate::{Domain, NodeId};

const MAGIC: [u8; 2] = [0xfa, 0xfe];
/// The version of the wire format that this build speaks.
pub const VERSION: u8 = 1;
const HEADER: usize = 16;

/// The size of everything in a data datagram that precedes its records.
pub const DATA_HEADER: usize = 72;

/// No control frame is larger, so that even a sealed one gets through on any path that IPv4 allows.
pub const CONTROL_BYTES: usize = 488;

/// The sender wants a status or a link acknowledgement in return.
const FLAG_SOLICIT: u8 = 0x01;
/// A datagram with an unknown flag among these cannot be understood. Other unknown flags are ignored.
const FLAGS_CRITICAL: u8 = 0xf0;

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
    /// Records, which start at the given offset in the datagram.
    Data(Data, usize),
    /// How far a stream has got.
    Heartbeat(Heartbeat),
    /// What a node has of a stream, and what it lacks.
    Status(Status, Naks<'a>),
    /// A node is alive.
    Hello(NodeId),
    /// A node has shut down.
    Bye(NodeId),
    /// A part of the messages from one node to another.
    Link(Segment<'a>),
    /// Another frame, encrypted, whose tag ends at the given offset in the datagram.
    Sealed(Sealed, usize),
    /// A challenge or its answer.
    Challenge(Challenge),
    /// A test of the path.
    Probe(Probe),
    /// Its answer.
    Echo(Echo),
}

/// The version that a datagram of Fanfare's claims, if that is not this build's.
pub fn other_version(datagram: &[u8]) -> Option<u8> {
    datagram.strip_prefix(&MAGIC)?.first().copied().filter(|version| *version != VERSION)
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
        let start = HEADER + usize::from(extension_words) * 8;
        let mut body = Reader::new(datagram.get(start..len).ok_or(Malformed)?);
        let solicit = flags & FLAG_SOLICIT != 0;
        Ok(match kind {
            kind::DATA => Self::Data(Data::read(&mut body, solicit)?, len - body.rest().len()),
            kind::HEARTBEAT => Self::Heartbeat(Heartbeat::read(&mut body, solicit)?),
            kind::STATUS => Self::Status(Status::read(&mut body)?, Naks::read(&mut body)?),
            kind::HELLO => Self::Hello(NodeId(body.u64()?)),
            kind::BYE => Self::Bye(NodeId(body.u64()?)),
            kind::LINK => Self::Link(Segment::read(&mut body, solicit)?),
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

/// An encoded frame, on the stack.
#[derive(Debug)]
pub struct Encoded<const N: usize = CONTROL_BYTES> {
    bytes: [u8; N],
    len: usize,
}

impl<const N: usize> Encoded<N> {
    /// Writes the common header, and then `body`. `attached` more bytes will follow on the wire.
    #[inline]
    fn new(domain: Domain, kind: u8, solicit: bool, attached: usize, body: impl FnOnce(&mut Self)) -> Self {
        let mut frame = Self { bytes: [0; N], len: 0 };
        frame
            .put(&MAGIC)
            .put(&[VERSION, kind, if solicit { FLAG_SOLICIT } else { 0 }, 0])
            .u16(0)
            .u64(domain.0);
        body(&mut frame);
        let len = (frame.len + attached) as u16;
        frame.bytes[6..8].copy_from_slice(&len.to_le_bytes());
        frame
    }
}

impl Encoded {
    /// Says that `node` is alive.
    pub fn hello(domain: Domain, node: NodeId) -> Self {
        Self::new(domain, kind::HELLO, false, 0, |out| _ = out.u64(node.0))
    }

    /// Says that `node` has shut down.
    pub fn bye(domain: Domain, node: NodeId) -> Self {
        Self::new(domain, kind::BYE, false, 0, |out| _ = out.u64(node.0))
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
            (bytes[5], bytes[6]) = (2, bytes[6] + 16);
        });
        let longer = hello_with(|bytes| {
            bytes.extend([1, 2, 3]);
            bytes[6] += 3;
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
