//! Copies chunks into small buffers, so that a few queued bytes do not keep a whole receive buffer alive.

use fanfare_multicast::buffer::{BufferId, Pool};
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

/// Counts the memory that a queue keeps alive and is not charged for.
///
/// A chunk is charged for its share of a buffer. The other shares may belong to streams that the queue does
/// not take, and yet the one chunk keeps them all alive.
#[derive(Debug, Default)]
pub(super) struct UnchargedBytes {
    latest_buffer: Option<BufferId>,
    bytes: u64,
}

impl UnchargedBytes {
    /// Counts `chunk` as queued, unless it lies in a further buffer and more than `limit` is uncharged already.
    #[inline]
    pub fn admit(&mut self, chunk: &Chunk, limit: u64) -> bool {
        let buffer = Some(chunk.bytes.buffer_id());
        if buffer != self.latest_buffer {
            if self.bytes > limit {
                return false;
            }
            self.latest_buffer = buffer;
            self.bytes += chunk.bytes.capacity() as u64;
        }
        self.bytes = self.bytes.saturating_sub(chunk.footprint as u64);
        true
    }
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
