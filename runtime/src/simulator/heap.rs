//! Counts the heap of each thread, so that a test can measure how much memory a node holds or allocates.

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

/// One thread's use of the heap. The counts are signed, because a thread can free what another allocated.
#[derive(Clone, Copy)]
struct Usage {
    /// The bytes that the thread has allocated and not freed.
    held: isize,
    /// The most that `held` has been.
    peak: isize,
}

thread_local! {
    static USAGE: Cell<Usage> = const { Cell::new(Usage { held: 0, peak: 0 }) };
}

/// The system's allocator, with counting. It serves all unit tests of this crate.
struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

fn count(bytes: isize) {
    let usage = USAGE.get();
    let held = usage.held + bytes;
    USAGE.set(Usage { held, peak: usage.peak.max(held) });
}

// SAFETY: every call goes to the system's allocator unchanged, and counting does not allocate.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        count(layout.size() as isize);
        // SAFETY: the caller's promises are the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        count(layout.size() as isize);
        // SAFETY: the caller's promises are the same.
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        count(-(layout.size() as isize));
        // SAFETY: the caller's promises are the same.
        unsafe { System.dealloc(pointer, layout) }
    }
}

/// Drops `value`, and returns the bytes that only it kept alive.
pub fn retained_heap<T>(value: T) -> usize {
    let before = USAGE.get().held;
    drop(value);
    (before - USAGE.get().held) as usize
}

/// The most that the heap grows by during `work`.
pub fn peak_during(work: impl FnOnce()) -> usize {
    let before = USAGE.get().held;
    USAGE.set(Usage { held: before, peak: before });
    work();
    (USAGE.get().peak - before) as usize
}
