//! The three roles of `benches/lan/soak`. Each fails if its counters do not add up, or if its memory grows.

use std::error::Error;
use std::time::{Duration, Instant};

use fanfare::Node;
use serde_json::json;

use crate::memory::Memory;
use crate::numbered::{NumberedSupplier, Run, SUBJECT, open};
use crate::{HANG_TIMEOUT, pattern};

/// The rate of sending, in bytes a second. The limit keeps the soak light.
const RATE: usize = 800_000;

/// Sends mostly small events, and now and then one of many datagrams.
pub fn supply(node: &Node, duration: Duration) -> Result<(), Box<dyn Error>> {
    let mut supplier = node.supplier(SUBJECT).rate(RATE).open::<NumberedSupplier>()?;
    supplier.wait_for_consumers(1, HANG_TIMEOUT)?;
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
        json!({"sent": number, "datagrams": datagrams, "repairs": repairs, "memory": memory.thirds()})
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
    eprintln!("{}", json!({"received": run.count, "guests": guests, "memory": memory.thirds()}));
    Ok(())
}

/// Joins the stream with one new node after another, starting with `node`.
pub fn visit(mut node: Node, duration: Duration) -> Result<(), Box<dyn Error>> {
    let (started, mut memory, mut visits, mut events) = (Instant::now(), Memory::new(), 0, 0);
    while started.elapsed() < duration {
        let (mut run, goal) = (Run::default(), 1 + visits * 997 % 8000);
        run.follow(&mut open(&node)?, |run| run.ended || run.count >= goal)?;
        (visits, events) = (visits + 1, events + run.count);
        drop(node);
        memory.sample();
        node = Node::from_env()?;
    }
    eprintln!("{}", json!({"visits": visits, "events": events, "memory": memory.thirds()}));
    Ok(())
}
