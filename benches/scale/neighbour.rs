//! Prints what a slow, discarding consumer costs a fast one on the same node.
//!
//! The supplier has a node of its own, over loopback with Ethernet's MTU. Each run with a neighbour is
//! compared with a run without one just before it, and the median of those ratios is printed.

use std::error::Error;
use std::time::{Duration, Instant};

use fanfare::{ConsumerOptions, Discard, Node};

const ROUNDS: usize = 21;
const RUN_TIME: Duration = Duration::from_millis(120);
const CAPACITY: u64 = 1000;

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

/// Returns how many events a second the fast consumer handles.
fn run(nodes: &[Node; 2], neighbour: Option<&ConsumerOptions>) -> Result<f64, Box<dyn Error>> {
    let consumer = || nodes[1].consumer("ticks");
    let slow = |options| {
        consumer().options(options).capacity(CAPACITY as usize).open::<TicksConsumer>()?.spawn(Slow)
    };
    let (slow, fast) =
        (neighbour.map(slow).transpose()?, consumer().open::<TicksConsumer>()?.spawn(Fast(0))?);
    let mut ticks: TicksSupplier = nodes[0].supplier("ticks").open()?;
    let (started, mut sent) = (Instant::now(), 0);
    while started.elapsed() < RUN_TIME {
        (sent..sent + 100_000).try_for_each(|number| ticks.tick(number, 1.0, 2.0, number % 500))?;
        sent += 100_000;
        assert!(slow.as_ref().is_none_or(|slow| slow.stats().queued <= CAPACITY));
    }
    ticks.close()?;
    assert_eq!(fast.stop()?.0, sent);
    Ok(sent as f64 / started.elapsed().as_secs_f64())
}

fn main() -> Result<(), Box<dyn Error>> {
    let node = || Node::builder().domain(format!("neighbour-{}", std::process::id())).mtu(1500).open();
    let (nodes, discarding) = ([node()?, node()?], |discard| ConsumerOptions::default().discard(discard));
    println!("| Slow neighbour | The fast consumer's rate |\n|---|---|");
    for (name, options) in [
        ("`Discard::Oldest`", discarding(Discard::Oldest)),
        ("`Discard::Newest`", discarding(Discard::Newest)),
        ("`Discard::LowestPriority`", discarding(Discard::LowestPriority)),
        (
            "`Discard::EarliestDeadline`",
            discarding(Discard::EarliestDeadline).default_ttl(Duration::from_secs(1)),
        ),
        ("conflating", discarding(Discard::Oldest).conflate_by("size")),
    ] {
        let mut ratios = [0.0; ROUNDS];
        for ratio in &mut ratios {
            *ratio = 1.0 / run(&nodes, None)? * run(&nodes, Some(&options))?;
        }
        ratios.sort_by(f64::total_cmp);
        println!("| {name} | {:.0}% |", ratios[ROUNDS / 2] * 100.0);
    }
    Ok(())
}
