//! The header of a datagram.
//!
//! The magic, the version and the domain have their places in every version of the wire. So a node can tell
//! that another of its domain speaks a version that it cannot read.

use super::{DATAGRAM_HEADER, FRAME_ALIGN, Malformed, Reader};
use crate::ids::{Domain, NodeId};

/// The first bytes of every datagram of Fanfare's, in any version.
const MAGIC: [u8; 2] = [0xfa, 0xfe];
/// The version of the wire format that this build speaks.
pub const VERSION: u8 = 2;
/// The size of what plain and sealed datagrams both begin with.
pub(super) const PREFIX: usize = 16;

/// The datagram holds another one, which is encrypted.
pub(super) const FLAG_SEALED: u8 = 0x10;
/// The datagram holds a piece of another one.
pub(super) const FLAG_PIECE: u8 = 0x20;
/// A datagram or a frame with an unknown flag among these cannot be understood. Other unknown flags are
/// ignored.
pub(super) const FLAGS_MUST_UNDERSTAND: u8 = 0xf0;

/// Why a datagram is dropped, or the rest of one.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Rejected {
    /// It is not Fanfare's, or it is another domain's.
    Foreign,
    /// It is of this domain, and has this other version of the wire.
    OtherVersion(u8),
    /// It has a frame type or a flag that must be understood, and that this build does not know.
    Unknown,
    /// It contradicts itself.
    Malformed,
}

impl From<Malformed> for Rejected {
    fn from(_: Malformed) -> Self {
        Self::Malformed
    }
}

/// The node that a datagram comes from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Source {
    /// The node's domain.
    pub domain: Domain,
    /// The node's id.
    pub node: NodeId,
}

impl Source {
    /// The header of a datagram of `len` bytes in all.
    #[inline]
    pub fn header(self, len: usize) -> [u8; DATAGRAM_HEADER] {
        let mut header = [0; DATAGRAM_HEADER];
        header[..PREFIX].copy_from_slice(&prefix(self.domain, 0, len));
        header[PREFIX..].copy_from_slice(&self.node.0.to_le_bytes());
        header
    }

    /// A whole datagram with these encoded `frames`. It allocates, so it is for tests and tools.
    pub fn datagram(self, frames: &[&[u8]]) -> Vec<u8> {
        let mut datagram = vec![0; DATAGRAM_HEADER];
        for frame in frames {
            datagram.resize(datagram.len().next_multiple_of(FRAME_ALIGN), 0);
            datagram.extend_from_slice(frame);
        }
        let header = self.header(datagram.len());
        datagram[..DATAGRAM_HEADER].copy_from_slice(&header);
        datagram
    }
}

/// The first bytes of a datagram of `len` bytes in all.
#[inline]
pub(super) fn prefix(domain: Domain, flags: u8, len: usize) -> [u8; PREFIX] {
    let [len_low, len_high] = (len as u16).to_le_bytes();
    let mut prefix = [0; PREFIX];
    prefix[..8].copy_from_slice(&[MAGIC[0], MAGIC[1], VERSION, flags, 0, 0, len_low, len_high]);
    prefix[8..].copy_from_slice(&domain.0.to_le_bytes());
    prefix
}

/// What the first bytes of a datagram say.
pub(super) struct Prefix {
    pub is_sealed: bool,
    /// The size of the datagram. Later bytes are the padding of a burst.
    pub len: usize,
}

impl Prefix {
    #[inline]
    pub fn read(datagram: &[u8], domain: Domain) -> Result<Self, Rejected> {
        let mut header = Reader::new(datagram);
        if header.array() != Ok(MAGIC) {
            return Err(Rejected::Foreign);
        }
        let [version, flags, _reserved, _] = header.array()?;
        let len = usize::from(header.u16()?);
        if header.u64()? != domain.0 {
            return Err(Rejected::Foreign);
        }
        if version != VERSION {
            return Err(Rejected::OtherVersion(version));
        }
        if flags & FLAGS_MUST_UNDERSTAND & !FLAG_SEALED != 0 {
            return Err(Rejected::Unknown);
        }
        Ok(Self { is_sealed: flags & FLAG_SEALED != 0, len })
    }
}
