//! The header of a sealed frame, and the two frames that travel only inside one.

use std::fmt;

use super::{Encoded, Frame, KIND_OFFSET, Malformed, NO_FLAGS, Put, Reader, kind};
use crate::ids::Domain;

/// The size of what precedes the ciphertext: the common header and the fields of [`Sealed`].
pub const SEALED_HEADER: usize = 40;

/// Names a key in the clear, so that a receiver knows which key to decrypt with. It is not zero.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct KeyId(pub u64);

impl fmt::Display for KeyId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

/// What a sealed frame shows in the clear.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Sealed {
    /// The sender's *run*: a random number that a node draws when it starts. Its ciphers are derived from it.
    pub run: u64,
    /// Rises with every datagram of that run. It is the nonce, and it shows replays.
    pub counter: u64,
    /// The key that the frame is sealed with.
    pub key: KeyId,
}

impl Sealed {
    /// The bytes that precede `len` bytes of ciphertext and tag.
    #[inline]
    pub fn encode(&self, domain: Domain, len: usize) -> [u8; SEALED_HEADER] {
        let header = Encoded::new(domain, kind::SEALED, NO_FLAGS, len, |out| {
            out.u64(self.run).u64(self.counter).u64(self.key.0);
        });
        header.bytes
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
    pub fn encode(&self, domain: Domain) -> Encoded {
        let kind = if self.is_answer { kind::ANSWER } else { kind::CHALLENGE };
        Encoded::new(domain, kind, NO_FLAGS, 0, |out| {
            out.put(&self.nonce);
        })
    }

    /// Reads `frame` if it is a challenge or an answer.
    ///
    /// Every decrypted frame passes through here, so other frames are turned away by their type byte alone.
    #[inline]
    pub fn parse(frame: &[u8], domain: Domain) -> Option<Self> {
        if !matches!(frame.get(KIND_OFFSET), Some(&(kind::CHALLENGE | kind::ANSWER))) {
            return None;
        }
        match Frame::parse(frame, domain) {
            Ok(Frame::Challenge(challenge)) => Some(challenge),
            _ => None,
        }
    }
}
