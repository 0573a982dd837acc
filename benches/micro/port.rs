//! A stand-in for a send buffer, so that a generated supplier runs without a node.

use std::hint::black_box;

use fanfare::__support::rkyv::util::AlignedVec;
use fanfare::__support::{Encode, Encoder, Port, Scratch};
use fanfare::SendError;

/// Larger than any benchmarked event, so that each is encoded in place.
const ROOM: usize = 64 * 1024;

/// Encodes each event over the one before, and allocates nothing to do so.
#[derive(Debug)]
pub struct Overwriter {
    room: AlignedVec,
    scratch: Scratch,
    method: u16,
    len: usize,
}

impl Overwriter {
    pub fn new() -> Self {
        let mut room = AlignedVec::new();
        room.resize(ROOM, 0);
        Self { room, scratch: Scratch::default(), method: 0, len: 0 }
    }

    /// The method and the bytes of the latest event.
    pub fn latest(&self) -> (u16, &[u8]) {
        (self.method, &self.room[..self.len])
    }
}

impl Port for Overwriter {
    #[inline]
    fn send(&mut self, method: u16, event: &impl Encode) -> Result<(), SendError> {
        let mut encoder = Encoder::new(&mut self.room, &mut self.scratch);
        event.encode(&mut encoder).expect("a small event encodes");
        (self.method, self.len) = (method, encoder.written());
        black_box(self.room.as_slice());
        Ok(())
    }

    async fn send_async(&mut self, method: u16, event: &impl Encode) -> Result<(), SendError> {
        self.send(method, event)
    }
}
