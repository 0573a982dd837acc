//! Watches this process's memory over a long run.

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

/// How far the last third of a run may be above the first, in KiB: a few receive buffers.
const HEAP_GROWTH: usize = 256;
/// A node's receive buffers take about 3 MiB, which become resident only as their pages are touched.
const RESIDENT_GROWTH: usize = 4096;

static HEAP_BYTES: AtomicUsize = AtomicUsize::new(0);

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: every call is passed to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        HEAP_BYTES.fetch_add(layout.size(), Relaxed);
        // SAFETY: the caller makes the same promises that the system's allocator needs.
        unsafe { System.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        HEAP_BYTES.fetch_add(layout.size(), Relaxed);
        // SAFETY: the caller makes the same promises that the system's allocator needs.
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        HEAP_BYTES.fetch_sub(layout.size(), Relaxed);
        // SAFETY: the caller makes the same promises that the system's allocator needs.
        unsafe { System.dealloc(pointer, layout) }
    }
}

/// Samples of allocated and resident memory in KiB, taken at most once a second.
pub struct Memory {
    heap: Vec<usize>,
    resident: Vec<usize>,
    sampled: Instant,
}

impl Memory {
    pub fn new() -> Self {
        Self { heap: Vec::new(), resident: Vec::new(), sampled: Instant::now() }
    }

    pub fn sample(&mut self) {
        if self.sampled.elapsed() >= Duration::from_secs(1) {
            self.heap.push(HEAP_BYTES.load(Relaxed) / 1024);
            let status = std::fs::read_to_string("/proc/self/status").expect("Linux has /proc");
            let resident =
                status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.split_whitespace().next());
            self.resident.push(resident.and_then(|kib| kib.parse().ok()).expect("a resident size"));
            self.sampled = Instant::now();
        }
    }

    /// Returns the median of each third of the run, and asserts that the last is not far above the first.
    pub fn thirds(self) -> Value {
        let [heap, resident] = [self.heap, self.resident].map(|mut samples| {
            let third = samples.len() / 3;
            assert!(third > 0, "the run is too short to judge its memory");
            [0, 1, 2].map(|part| *samples[part * third..][..third].select_nth_unstable(third / 2).1)
        });
        let report = json!({"heap_kib": heap, "resident_kib": resident});
        assert!(
            heap[2] <= heap[0] + HEAP_GROWTH && resident[2] <= resident[0] + RESIDENT_GROWTH,
            "memory grows: {report}"
        );
        report
    }
}
