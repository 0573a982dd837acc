//! The append and the close, between a supplier's thread and the engine.

use std::sync::Arc;

use loom::sync::atomic::AtomicBool;
use loom::sync::atomic::Ordering::Relaxed;
use loom::thread;

/// Whoever sees a record committed sees all that was written before. Loom cannot watch the bytes of a block, so a flag
/// is written with them.
macro_rules! append {
    ($sender:ident) => {
        loom::model(|| {
            use crate::copies::$sender::block::{Block, BlockWriter};
            let mut writer = BlockWriter::new(Block::new(8));
            let block = Arc::clone(writer.block());
            let is_written = Arc::new(AtomicBool::new(false));
            let flag = Arc::clone(&is_written);
            let supplier = thread::spawn(move || {
                writer.room().fill(7);
                flag.store(true, Relaxed);
                writer.commit(8);
            });
            assert!(block.committed().is_empty() || is_written.load(Relaxed), "a record is half written");
            supplier.join().unwrap();
        })
    };
}

/// A record that is committed during a shutdown is in the stream, or else its commit asks for the call in which the
/// send fails.
macro_rules! close {
    ($sender:ident) => {
        loom::model(|| {
            use crate::copies::$sender::appender::Appender;
            use crate::copies::$sender::block::{Block, BlockWriter};
            use crate::copies::$sender::limits::{AppendLimits, Limit};
            let limits = Arc::new(AppendLimits::default());
            limits.full.set(Limit::NONE);
            limits.due.set(Limit::NONE);
            let writer = BlockWriter::new(Block::new(8));
            let block = Arc::clone(writer.block());
            let mut appender = Appender::new(writer, Arc::clone(&limits));
            let engine = thread::spawn(move || {
                limits.interrupt();
                !block.committed().is_empty()
            });
            let has_succeeded = appender.is_open() && !appender.commit(8);
            let is_in_stream = engine.join().unwrap();
            assert!(is_in_stream || !has_succeeded, "a send has succeeded outside the stream");
        })
    };
}

#[test]
fn a_committed_record_is_whole() {
    append!(sender);
}

#[test]
#[should_panic(expected = "half written")]
fn the_append_needs_its_release() {
    append!(sender_without_release);
}

#[test]
fn a_send_that_succeeds_during_a_shutdown_is_in_the_stream() {
    close!(sender);
}

#[test]
#[should_panic(expected = "outside the stream")]
fn the_close_needs_its_barrier() {
    close!(sender_without_barrier);
}
