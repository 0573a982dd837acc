//! The header of a sealed frame, and the two frames that travel only inside one.

use super::{Encoded, Frame, Malformed, Put, Reader, kind};
use crate::Domain;
use crate::seal::{HEADER, KeyId};

/// What a sealed frame shows in the clear.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Sealed {
    /// The run of the sending node.
    pub run: u64,
    /// Rises with every datagram of that run.
    pub counter: u64,
    /// The key that it is sealed with.
    pub key: KeyId,
}

impl Sealed {
    /// The bytes that precede `len` bytes of ciphertext and tag.
    #[inline]
    pub fn encode(&self, domain: Domain, len: usize) -> [u8; HEADER] {
        Encoded::new(domain, kind::SEALED, false, len, |out| {
            _ = out.u64(self.run).u64(self.counter).u64(self.key.0)
        })
        .bytes
    }

    #[inline]
    pub(super) fn read(body: &mut Reader<'_>) -> Result<Self, Malformed> {
        Ok(Self { run: body.u64()?, counter: body.count()?, key: KeyId(body.u64()?) })
    }
}

/// Asks a sender to show that it is running now, or does show that.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Challenge {
    /// Random in a challenge, and the same in its answer.
    pub nonce: [u8; 16],
    /// Which of the two it is.
    pub is_answer: bool,
}

impl Challenge {
    /// The frame.
    pub fn encode(&self, domain: Domain) -> Encoded {
        Encoded::new(domain, if self.is_answer { kind::ANSWER } else { kind::CHALLENGE }, false, 0, |out| {
            _ = out.put(&self.nonce)
        })
    }

    /// Reads `frame` if it is one of these, and is quick if it is not.
    #[inline]
    pub fn parse(frame: &[u8], domain: Domain) -> Option<Self> {
        let is_one = matches!(frame.get(3), Some(&(kind::CHALLENGE | kind::ANSWER)));
        if let Ok(Frame::Challenge(challenge)) = is_one.then(|| Frame::parse(frame, domain))? {
            Some(challenge)
        } else {
            None
        }
    }
}
