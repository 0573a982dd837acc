//! The three roles of `benches/lan/soak`. Each fails on a wrong account or on memory that grows.

use std::error::Error;
use std::time::{Duration, Instant};

use fanfare::Node;
use serde_json::json;

use crate::numbered::{NumberedSupplier, Run, SUBJECT, open};
use crate::{PATIENCE, pattern};

/// In bytes a second. It keeps the soak light.
const RATE: usize = 800_000;
/// How far the last third of a run may be above the first, in KiB.
const TOLERATED_GROWTH: u64 = 1024;

/// Resident memory in KiB, about once a second.
struct Memory {
    samples: Vec<u64>,
    sampled: Instant,
}

impl Memory {
    fn new() -> Self {
        Self { samples: Vec::new(), sampled: Instant::now() }
    }

    fn sample(&mut self) {
        if self.sampled.elapsed() >= Duration::from_secs(1) {
            let status = std::fs::read_to_string("/proc/self/status").expect("Linux has /proc");
            let resident =
                status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.split_whitespace().next());
            self.samples.push(resident.and_then(|kib| kib.parse().ok()).expect("a resident size"));
            self.sampled = Instant::now();
        }
    }

    /// The median of each third of the run, which must be flat.
    fn thirds(mut self) -> Vec<u64> {
        let third = self.samples.len() / 3;
        assert!(third > 0, "the run is too short to judge its memory");
        let median = |part: &mut [u64]| *part.select_nth_unstable(third / 2).1;
        let medians: Vec<_> = self.samples.chunks_exact_mut(third).take(3).map(median).collect();
        assert!(medians[2] <= medians[0] + TOLERATED_GROWTH, "memory grows: {medians:?} KiB");
        medians
    }
}

/// Sends mostly small events, and now and then one of many datagrams.
pub fn supply(node: &Node, duration: Duration) -> Result<(), Box<dyn Error>> {
    let mut supplier = node.supplier(SUBJECT).rate(RATE).open::<NumberedSupplier>()?;
    supplier.wait_for_consumers(1, PATIENCE)?;
    let (bytes, started, mut memory, mut number) = (pattern(100_000), Instant::now(), Memory::new(), 0);
    while started.elapsed() < duration {
        number += 1;
        let len = if number % 5000 == 0 { bytes.len() } else { number as usize * 37 % 400 };
        supplier.item(number, &bytes[..len])?;
        memory.sample();
    }
    supplier.end()?;
    let stats = supplier.close()?.stats;
    assert_eq!((stats.sequenced, stats.left_behind), (number + 1, 0));
    let (datagrams, repairs) = (stats.datagrams, stats.repairs);
    eprintln!(
        "{}",
        json!({"sent": number, "datagrams": datagrams, "repairs": repairs, "resident_kib": memory.thirds()})
    );
    Ok(())
}

/// Receives the whole stream, while other consumers come and go on the same node.
pub fn stay(node: &Node) -> Result<(), Box<dyn Error>> {
    let (mut consumer, mut run, mut memory, mut guests) = (open(node)?, Run::default(), Memory::new(), 0);
    while !run.ended {
        let (mut guest, goal) = ((run.count > 0).then(|| open(node)).transpose()?, run.count + 3000);
        run.follow(&mut consumer, |run| run.ended || run.count >= goal)?;
        if let Some(guest) = guest.as_mut().filter(|_| !run.ended) {
            Run::default().follow(guest, |visit| visit.ended || visit.last >= run.last)?;
            guests += 1;
        }
        memory.sample();
    }
    assert_eq!(run.last, Some(run.count));
    eprintln!("{}", json!({"received": run.count, "guests": guests, "resident_kib": memory.thirds()}));
    Ok(())
}

/// Joins the stream with one new node after another, starting with `node`.
pub fn visit(mut node: Node, duration: Duration) -> Result<(), Box<dyn Error>> {
    let (started, mut memory, mut visits, mut events) = (Instant::now(), Memory::new(), 0, 0);
    while started.elapsed() < duration {
        let (mut run, goal) = (Run::default(), 1 + visits * 997 % 8000);
        run.follow(&mut open(&node)?, |run| run.ended || run.count >= goal)?;
        (visits, events) = (visits + 1, events + run.count);
        memory.sample();
        node = Node::from_env()?;
    }
    eprintln!("{}", json!({"visits": visits, "events": events, "resident_kib": memory.thirds()}));
    Ok(())
}
