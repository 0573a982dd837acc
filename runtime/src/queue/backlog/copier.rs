//! Copies chunks into small buffers, so that a few queued bytes do not keep a whole receive buffer alive.

use fanfare_multicast::buffer::Pool;
use fanfare_multicast::receiver::Chunk;

/// Copying a chunk that keeps no more bytes alive than this would save next to nothing.
const MAX_HARMLESS_FOOTPRINT: usize = 512;

/// The pool gives back its spare buffers after this many copies.
const COPIES_PER_TRIM: u32 = 1 << 18;

/// Whether `chunk` keeps much more memory alive than its records need.
#[inline]
pub(super) fn is_wasteful(chunk: &Chunk) -> bool {
    chunk.footprint > (2 * chunk.bytes.len()).max(MAX_HARMLESS_FOOTPRINT)
}

#[derive(Debug, Default)]
pub(super) struct Copier {
    pool: Pool,
    copies_since_trim: u32,
}

impl Copier {
    /// Copies `chunk` if it fills under half of its buffer. Either way, the chunk is charged for a whole
    /// buffer.
    pub fn isolate(&mut self, chunk: &mut Chunk) {
        if chunk.bytes.len() * 2 < chunk.bytes.capacity() {
            chunk.bytes = self.pool.copy(&chunk.bytes);
            self.copies_since_trim += 1;
            if self.copies_since_trim == COPIES_PER_TRIM {
                self.copies_since_trim = 0;
                self.pool.trim();
            }
        }
        chunk.footprint = chunk.bytes.capacity();
    }
}
