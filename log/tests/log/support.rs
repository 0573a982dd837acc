//! What the tests share: an interface, a private domain with a log, and waits with deadlines.

use std::ops::Range;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use fanfare::{Node, NodeBuilder, RawEvent, StructuredEvent};
use fanfare_log::{Log, Query, Recorder};
use tempfile::TempDir;

/// Only a failing test waits this long.
pub const LONG: Duration = Duration::from_secs(30);
/// For waits that are meant to run out.
pub const SHORT: Duration = Duration::from_millis(200);

#[fanfare::interface]
pub trait Ticks {
    fn tick(&mut self, n: u64);
    fn blob(&mut self, n: u64, bytes: &[u8]) {}
}

impl Ticks for Vec<u64> {
    fn tick(&mut self, n: u64) {
        self.push(n);
    }
}

pub struct Scene {
    pub log: Log,
    pub node: Node,
    pub domain: NodeBuilder,
    pub folder: TempDir,
}

impl Scene {
    pub fn new() -> Self {
        static NEXT: AtomicU32 = AtomicU32::new(0);
        let name = format!("log-{}-{}", std::process::id(), NEXT.fetch_add(1, Ordering::Relaxed));
        let domain = Node::builder().domain(name).stall_timeout(Duration::MAX).close_timeout(LONG);
        // With this the same tests run without multicast.
        let domain = std::env::var("FANFARE_TEST_PEER").into_iter().fold(domain, NodeBuilder::peer);
        let folder = TempDir::new().unwrap();
        Self {
            log: Log::create(folder.path().join("test.db")).unwrap(),
            node: domain.clone().open().unwrap(),
            domain,
            folder,
        }
    }

    /// On a node of its own, which ends with it.
    pub fn recorder(&self) -> Recorder {
        self.log.record(&self.domain.clone().open().unwrap(), "ticks.#").start().unwrap()
    }

    pub fn persistent(&self) -> TicksSupplier {
        self.node.supplier("ticks").persistent(1).open().unwrap()
    }

    /// Returns once they are synced.
    pub fn publish(&self, numbers: Range<u64>) {
        let mut ticks = self.persistent();
        send(&mut ticks, numbers);
        ticks.close().unwrap();
    }

    /// Writes one block, with `padding` bytes in each record.
    pub fn write(&self, numbers: Range<u64>, padding: usize) -> Result<Range<u64>, fanfare_log::Error> {
        let event =
            |n| StructuredEvent::new("Ticks", "tick").with_field("n", n).with_body("x".repeat(padding));
        self.log.write_all(&numbers.map(|n| RawEvent::new("ticks", &event(n)).unwrap()).collect::<Vec<_>>())
    }

    pub fn gaps(&self) -> Vec<(u64, String)> {
        self.log
            .query()
            .records()
            .unwrap()
            .filter_map(|record| record.unwrap().gap())
            .map(|gap| (gap.count(), gap.to_string()))
            .collect()
    }
}

pub fn send(supplier: &mut TicksSupplier, numbers: Range<u64>) {
    numbers.for_each(|n| supplier.timeout(LONG).tick(n).unwrap());
}

/// The `n` of each event.
pub fn numbers(query: Query) -> Vec<u64> {
    let events = query.records().unwrap().map(|record| record.unwrap().event().to_structured().unwrap());
    events.filter_map(|event| event.field("n")?.as_u64()).collect()
}

pub fn all(numbers: Range<u64>) -> Vec<u64> {
    numbers.collect()
}

/// For conditions that nothing signals.
#[track_caller]
pub fn eventually(mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + LONG;
    while !holds() {
        assert!(Instant::now() < deadline, "the condition did not come to hold");
        std::thread::park_timeout(Duration::from_millis(2));
    }
}

/// Runs a future on this thread.
pub fn block_on<T>(future: impl Future<Output = T> + Send) -> T {
    struct Unpark(std::thread::Thread);
    impl std::task::Wake for Unpark {
        fn wake(self: std::sync::Arc<Self>) {
            self.0.unpark();
        }
    }
    let (mut future, waker) =
        (std::pin::pin!(future), std::sync::Arc::new(Unpark(std::thread::current())).into());
    loop {
        let started = Instant::now();
        match future.as_mut().poll(&mut std::task::Context::from_waker(&waker)) {
            std::task::Poll::Ready(result) => return result,
            std::task::Poll::Pending => std::thread::park_timeout(LONG),
        }
        assert!(started.elapsed() < LONG, "the task was not woken");
    }
}
