//! Prints what a slow, discarding consumer costs a fast one on the same node.
//!
//! The supplier has a node of its own, over loopback with Ethernet's MTU. Cases take turns, and the
//! medians of the rounds are printed.

use std::error::Error;
use std::time::{Duration, Instant};

use fanfare::{Discard, Node};

const ROUNDS: usize = 7;
const RUN: Duration = Duration::from_millis(500);
const CAPACITY: u64 = 1000;
const CASES: [Option<Discard>; 4] =
    [None, Some(Discard::Oldest), Some(Discard::Newest), Some(Discard::LowestPriority)];

#[fanfare::interface]
trait Ticks {
    fn tick(&mut self, number: u64, bid: f64, ask: f64, size: u64);
}

struct Fast(u64);

impl Ticks for Fast {
    fn tick(&mut self, _number: u64, _bid: f64, _ask: f64, _size: u64) {
        self.0 += 1;
    }
}

/// Handles 100 events a second.
struct Slow;

impl Ticks for Slow {
    fn tick(&mut self, _number: u64, _bid: f64, _ask: f64, _size: u64) {
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// The fast consumer's events a second.
fn run(nodes: &[Node; 2], neighbour: Option<Discard>) -> Result<f64, Box<dyn Error>> {
    let consumer = || nodes[1].consumer("ticks");
    let slow = |discard| {
        consumer().capacity(CAPACITY as usize).discard(discard).open::<TicksConsumer>()?.spawn(Slow)
    };
    let (slow, fast) =
        (neighbour.map(slow).transpose()?, consumer().open::<TicksConsumer>()?.spawn(Fast(0))?);
    let mut ticks: TicksSupplier = nodes[0].supplier("ticks").open()?;
    let (started, mut sent) = (Instant::now(), 0);
    while started.elapsed() < RUN {
        (sent..sent + 100_000).try_for_each(|number| ticks.tick(number, 1.0, 2.0, 3))?;
        sent += 100_000;
        assert!(slow.as_ref().is_none_or(|slow| slow.stats().queued <= CAPACITY));
    }
    ticks.close()?;
    assert_eq!(fast.stop()?.0, sent);
    Ok(sent as f64 / started.elapsed().as_secs_f64())
}

fn main() -> Result<(), Box<dyn Error>> {
    let node = || Node::builder().domain(format!("neighbour-{}", std::process::id())).mtu(1500).open();
    let (nodes, mut rates) = ([node()?, node()?], [[0.0; ROUNDS]; CASES.len()]);
    for round in 0..ROUNDS {
        for (rates, case) in rates.iter_mut().zip(CASES) {
            rates[round] = run(&nodes, case)?;
        }
    }
    let medians = rates.map(|mut rates| {
        rates.sort_by(f64::total_cmp);
        rates[ROUNDS / 2]
    });
    println!("| Slow neighbour | Million events a second | Of the rate alone |\n|---|---|---|");
    for (case, rate) in CASES.iter().zip(medians) {
        let name = case.map_or("none".into(), |discard| format!("`Discard::{discard:?}`"));
        println!("| {name} | {:.1} | {:.0}% |", rate / 1e6, rate / medians[0] * 100.0);
    }
    Ok(())
}
