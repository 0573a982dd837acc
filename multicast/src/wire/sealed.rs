//! The header of a sealed datagram, and the two frames that travel only inside one.

use std::fmt;

use super::frame::{NO_FLAGS, kind};
use super::header::{FLAG_SEALED, PREFIX, prefix};
use super::{DATAGRAM_HEADER, Encoded, Frame, Frames, Malformed, Put, Reader};
use crate::ids::Domain;

/// The size of what precedes the ciphertext: the first bytes of any datagram, and the fields of [`Sealed`].
pub const SEALED_HEADER: usize = 40;

/// Names a key in the clear, so that a receiver knows which key to decrypt with. It is not zero.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct KeyId(pub u64);

impl fmt::Display for KeyId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

/// What a sealed datagram shows in the clear.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Sealed {
    /// The sender's *run*: a random number that a node draws when it starts. Its ciphers are derived from it.
    pub run: u64,
    /// Rises with every datagram of that run. It is the nonce, and it shows replays.
    pub counter: u64,
    /// The key that the datagram is sealed with.
    pub key: KeyId,
}

impl Sealed {
    /// The bytes that precede `len` bytes of ciphertext and tag.
    #[inline]
    pub fn encode(&self, domain: Domain, len: usize) -> [u8; SEALED_HEADER] {
        let mut header = [0; SEALED_HEADER];
        header[..PREFIX].copy_from_slice(&prefix(domain, FLAG_SEALED, SEALED_HEADER + len));
        let fields = [self.run, self.counter, self.key.0].map(u64::to_le_bytes);
        header[PREFIX..].copy_from_slice(fields.as_flattened());
        header
    }

    /// The number of the cipher that seals the datagram. A run takes a new one after 2^23 datagrams, which is
    /// the limit that QUIC sets for one key of AES-GCM.
    #[inline]
    pub fn epoch(&self) -> u64 {
        self.counter >> 23
    }

    #[inline]
    pub(super) fn read(body: &mut Reader<'_>) -> Result<Self, Malformed> {
        Ok(Self { run: body.u64()?, counter: body.count()?, key: KeyId(body.u64()?) })
    }
}

/// A challenge, which asks a sender to prove that it is running and not a recording, or the answer to one.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Challenge {
    /// Random in a challenge, and the same in its answer.
    pub nonce: [u8; 16],
    /// Whether this is the answer.
    pub is_answer: bool,
}

impl Challenge {
    /// Encodes the frame.
    pub fn encode(&self) -> Encoded {
        let kind = if self.is_answer { kind::ANSWER } else { kind::CHALLENGE };
        Encoded::new(kind, NO_FLAGS, 0, |out| {
            out.put(&self.nonce);
        })
    }

    /// Reads `datagram` if it begins with a challenge or an answer, which always travel alone.
    ///
    /// Every decrypted datagram passes through here, so others are turned away by one type byte.
    #[inline]
    pub fn parse(datagram: &[u8], domain: Domain) -> Option<Self> {
        if !matches!(datagram.get(DATAGRAM_HEADER), Some(&(kind::CHALLENGE | kind::ANSWER))) {
            return None;
        }
        match Frames::new(datagram, domain).next()? {
            Ok(Frame::Challenge(challenge)) => Some(challenge),
            _ => None,
        }
    }
}
