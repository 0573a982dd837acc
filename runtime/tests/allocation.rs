//! In steady state no event costs an allocation, on any thread.
//!
//! The allocator counts for the whole process, so this binary has a single test.

#![allow(unsafe_code, reason = "a global allocator cannot be written without it")]

use std::alloc::{GlobalAlloc, Layout, System};
use std::fmt::Write;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::time::Duration;

use fanfare::{Node, RawConsumer, StructuredEvent, StructuredSupplier};

const LONG: Duration = Duration::from_secs(20);

static ALLOCATIONS: AtomicU64 = AtomicU64::new(0);
/// The bytes that are allocated and not freed.
static IN_USE: AtomicUsize = AtomicUsize::new(0);

struct Counting;

// SAFETY: every call is passed on to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.fetch_add(1, Relaxed);
        IN_USE.fetch_add(layout.size(), Relaxed);
        // SAFETY: the caller's promises are those that `System` needs.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        IN_USE.fetch_sub(layout.size(), Relaxed);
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

/// Sends once on each of a million subjects, to a consumer that wants them all and then to one that wants
/// few.
fn assert_subjects_take_no_memory(sending: &Node, receiving: &Node) {
    const BURST: u64 = 2000;
    let mut quotes = sending.supplier("market.#").open::<QuotesSupplier>().unwrap();
    let mut subject = String::with_capacity(64);
    let mut next = 0;
    let mut send_on_new_subjects = |count: u64| {
        for _ in 0..count {
            next += 1;
            subject.clear();
            write!(subject, "market.venue{}.S{next}", next % 7).unwrap();
            quotes.to(&subject).quote("A LONGER SYMBOL", 1.5).unwrap();
        }
        quotes.to_each(["market.halts"]).quote("A LONGER SYMBOL", 1.5).unwrap();
    };
    let receive = |consumer: &mut QuotesConsumer, expected: u64| {
        let mut count = Count(0);
        while count.0 < expected {
            assert_ne!(consumer.dispatch(&mut count, LONG), Ok(0));
        }
    };

    let mut all = receiving.consumer("market.#").open::<QuotesConsumer>().unwrap();
    let mut round = |burst| {
        send_on_new_subjects(burst);
        receive(&mut all, burst + 1);
    };
    assert_steady("a send on a new subject", &mut round);
    let before = IN_USE.load(Relaxed);
    (0..1_000_000 / BURST).for_each(|_| round(BURST));
    // Pools may reach a new peak. A table of the subjects would take more than 16 bytes for each.
    let growth = IN_USE.load(Relaxed).saturating_sub(before);
    assert!(growth < 4_000_000, "a million subjects took {growth} bytes");
    drop(all);

    let mut halts = receiving.consumer("market.halts").open::<QuotesConsumer>().unwrap();
    assert_steady("a withheld subject", |burst| {
        send_on_new_subjects(burst);
        receive(&mut halts, 1);
    });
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

    assert_subjects_take_no_memory(&a, &b);
}
