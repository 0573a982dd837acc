//! The two frames with which a path is tested.

use super::frame::{NO_FLAGS, kind};
use super::{DATAGRAM_HEADER, Encoded, Malformed, Put, Reader};

/// Asks whoever gets it for an [`Echo`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Probe {
    /// Comes back in the echo, so that the echo can be matched to its probe.
    pub token: u64,
    /// How large the echo should be.
    pub echo_size: u16,
    /// Whether the echo should go to the multicast group for discovery, and not to the probe's sender.
    pub to_group: bool,
}

/// The answer to a [`Probe`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Echo {
    /// The token of the probe that is answered.
    pub token: u64,
    /// The largest datagram that the answering node sends.
    pub datagram: u16,
}

/// A frame that is padded with zeros, so that a datagram with only this frame has at least `size` bytes.
fn padded(kind: u8, size: u16, write_body: impl Fn(&mut Encoded)) -> Vec<u8> {
    let unpadded_len = Encoded::new(kind, NO_FLAGS, 0, &write_body).len();
    let padding = usize::from(size).saturating_sub(DATAGRAM_HEADER + unpadded_len);
    let mut frame = Encoded::new(kind, NO_FLAGS, padding, write_body).to_vec();
    frame.resize(unpadded_len + padding, 0);
    frame
}

impl Probe {
    /// The frame, for a datagram of at least `size` bytes.
    pub fn encode(&self, size: u16) -> Vec<u8> {
        padded(kind::PROBE, size, |out| {
            out.u64(self.token).u16(self.echo_size).u8(self.to_group.into());
        })
    }

    pub(super) fn read(body: &mut Reader<'_>) -> Result<Self, Malformed> {
        Ok(Self { token: body.u64()?, echo_size: body.u16()?, to_group: body.u8()? & 1 != 0 })
    }
}

impl Echo {
    /// The frame, for a datagram of at least `size` bytes.
    pub fn encode(&self, size: u16) -> Vec<u8> {
        padded(kind::ECHO, size, |out| {
            out.u64(self.token).u16(self.datagram);
        })
    }

    pub(super) fn read(body: &mut Reader<'_>) -> Result<Self, Malformed> {
        Ok(Self { token: body.u64()?, datagram: body.u16()? })
    }
}
