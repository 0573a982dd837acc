//! Memory that one thread appends to while others read what it has committed, without a lock.
//!
//! One atomic length divides a block. Readers see only the bytes before it, and the block's single writer
//! touches only the bytes from it on, so the two never alias. The writer raises the length with a release
//! store after it has written the bytes, and a reader loads it with acquire, so a reader sees all that it
//! covers.

#![allow(unsafe_code)]

use std::cell::UnsafeCell;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

/// A part of a send buffer, of fixed capacity.
pub(super) struct Block {
    bytes: Box<[UnsafeCell<u8>]>,
    /// How many bytes readers may see. Those bytes are never written again while the block is shared.
    committed: AtomicUsize,
}

// SAFETY: readers see only the committed bytes, and the one `BlockWriter` touches only the others.
unsafe impl Sync for Block {}

impl Block {
    pub fn new(capacity: usize) -> Arc<Self> {
        // Zeroed memory comes from the system untouched, so a block is resident only as it fills.
        let zeroed = Box::into_raw(vec![0_u8; capacity].into_boxed_slice());
        // SAFETY: `UnsafeCell<u8>` has the layout of `u8`, and the pointer comes from a box.
        let bytes = unsafe { Box::from_raw(zeroed as *mut [UnsafeCell<u8>]) };
        Arc::new(Self { bytes, committed: AtomicUsize::new(0) })
    }

    pub fn capacity(&self) -> usize {
        self.bytes.len()
    }

    /// The bytes that the writer has committed so far.
    #[inline]
    pub fn committed(&self) -> &[u8] {
        let len = self.committed.load(Ordering::Acquire);
        // SAFETY: `commit` keeps `len` in bounds, and its release store follows the last write to
        // these bytes. Only `BlockWriter::new` makes them writable again, and it needs the sole reference.
        unsafe { std::slice::from_raw_parts(self.bytes.as_ptr().cast(), len) }
    }
}

impl fmt::Debug for Block {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Block({} of {} bytes)", self.committed().len(), self.capacity())
    }
}

/// The sole right to append to a block.
#[derive(Debug)]
pub(super) struct BlockWriter {
    block: Arc<Block>,
    /// The writer's own copy of the block's committed length, which saves it an atomic load.
    len: usize,
}

impl BlockWriter {
    /// Empties `block` and becomes its writer.
    ///
    /// Panics if anybody else refers to the block. That check is what rules out a second writer, and a reader
    /// of the old bytes.
    pub fn new(mut block: Arc<Block>) -> Self {
        let unshared = Arc::get_mut(&mut block).expect("a block is reused only when nobody reads it");
        *unshared.committed.get_mut() = 0;
        Self { block, len: 0 }
    }

    pub fn block(&self) -> &Arc<Block> {
        &self.block
    }

    /// The bytes that are not committed.
    #[inline]
    pub fn room(&mut self) -> &mut [u8] {
        let room = &self.block.bytes[self.len..];
        // SAFETY: a block has one writer, which is borrowed for as long as the result, and readers
        // stop at `len`.
        unsafe { std::slice::from_raw_parts_mut(UnsafeCell::raw_get(room.as_ptr()), room.len()) }
    }

    /// Shows the first `len` bytes of the room to readers.
    #[inline]
    pub fn commit(&mut self, len: usize) {
        // Readers rely on this bound for memory safety, so it is checked in every build.
        assert!(len <= self.block.capacity() - self.len);
        self.len += len;
        self.block.committed.store(self.len, Ordering::Release);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reader_sees_whole_records_while_the_writer_goes_on() {
        let mut writer = BlockWriter::new(Block::new(64));
        let block = Arc::clone(writer.block());
        let reader = std::thread::spawn(move || {
            while block.committed().len() < 64 {
                assert!(
                    block.committed().iter().enumerate().all(|(at, byte)| usize::from(*byte) == at / 8 + 1)
                );
                std::thread::yield_now();
            }
        });
        for record in 1..=8 {
            writer.room().fill(record);
            writer.commit(8);
        }
        reader.join().unwrap();
    }
}
