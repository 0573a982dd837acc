//! In steady state no event costs an allocation, on any thread.
//!
//! The allocator counts for the whole process, so this binary has a single test.

#![allow(unsafe_code, reason = "a global allocator cannot be written without it")]

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use fanfare::{Node, RawConsumer, StructuredEvent, StructuredSupplier};

const LONG: Duration = Duration::from_secs(20);

static ALLOCATIONS: AtomicU64 = AtomicU64::new(0);

struct Counting;

// SAFETY: every call is passed on to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.fetch_add(1, Relaxed);
        // SAFETY: the caller's promises are those that `System` needs.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: `pointer` came from `System`, with this layout.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[fanfare::interface]
trait Quotes {
    fn quote(&mut self, symbol: &str, price: f64);
}

struct Count(u64);

impl Quotes for Count {
    fn quote(&mut self, _: &str, _: f64) {
        self.0 += 1;
    }
}

/// Pools grow when timing makes a new peak, so this looks for one run of rounds that allocates nothing.
/// A cost for each event, datagram or round would show in every run.
fn assert_steady(what: &str, mut round: impl FnMut(u64)) {
    for (burst, rounds) in [(1, 500), (2000, 10)] {
        let mut counts = Vec::with_capacity(20);
        while counts.last() != Some(&0) {
            assert!(counts.len() < 20, "{what} in bursts of {burst} allocated {counts:?} times");
            let before = ALLOCATIONS.load(Relaxed);
            (0..rounds).for_each(|_| round(burst));
            counts.push(ALLOCATIONS.load(Relaxed) - before);
        }
    }
}

#[test]
fn events_in_steady_state_allocate_nothing() {
    let settings = Node::builder().domain(format!("allocation-{}", std::process::id()));
    let (a, b) = (settings.clone().open().unwrap(), settings.open().unwrap());
    let mut consumer = b.consumer("typed").open::<QuotesConsumer>().unwrap();
    let mut quotes = a.supplier("typed").open::<QuotesSupplier>().unwrap();
    let mut send = |burst| (0..burst).for_each(|_| quotes.quote("A LONGER SYMBOL", 1.5).unwrap());

    assert_steady("dispatch", |burst| {
        send(burst);
        let mut count = Count(0);
        while count.0 < burst {
            assert_ne!(consumer.dispatch(&mut count, LONG), Ok(0));
        }
    });
    assert_steady("recv", |burst| {
        send(burst);
        (0..burst).for_each(|_| drop(consumer.recv_timeout(LONG).unwrap()));
    });

    let filter = "symbol LIKE '%LONG_R%' AND price * 2 IN (3, 4) AND $source <> ''";
    let mut filtered = b.consumer("filtered").filter(filter).open::<QuotesConsumer>().unwrap();
    let mut quotes = a.supplier("filtered").open::<QuotesSupplier>().unwrap();
    assert_steady("a filter", |burst| {
        (0..2 * burst).for_each(|n| quotes.quote("A LONGER SYMBOL", 1.5 * (n % 2) as f64).unwrap());
        (0..burst).for_each(|_| drop(filtered.recv_timeout(LONG).unwrap()));
    });

    let mut raw = b.consumer("structured").open::<RawConsumer>().unwrap();
    let mut supplier = a.supplier("structured").open::<StructuredSupplier>().unwrap();
    let event = StructuredEvent::new("Quotes", "quote").with_field("symbol", "ACME").with_body(1.5);
    assert_steady("a structured send", |burst| {
        (0..burst).for_each(|_| supplier.send(&event).unwrap());
        (0..burst).for_each(|_| drop(raw.recv_timeout(LONG).unwrap()));
    });
}
