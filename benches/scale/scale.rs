//! Prints the processor time and the memory of a node: idle, and as its load grows.
//!
//! Each case runs in a process of its own, over loopback with Ethernet's MTU. Cases take turns, and
//! the medians of the rounds are printed.

use std::error::Error;
use std::process::Command;
use std::time::{Duration, Instant};

use fanfare::Node;
use usage::{peak_megabytes, processor_time};

mod usage;

type Outcome<T> = Result<T, Box<dyn Error>>;

const ROUNDS: usize = 3;
const IDLE_TIME: Duration = Duration::from_secs(5);

/// Each case's name, its number of suppliers, its number of consumers, and its total number of events.
const CASES: &[(&str, usize, usize, u64)] = &[
    ("idle for 5 s", 1, 1, 0),
    ("1 consumer", 1, 1, 4_000_000),
    ("64 consumers", 1, 64, 4_000_000),
    ("10 suppliers", 10, 1, 4_000_000),
    ("100 suppliers", 100, 1, 40_000_000),
    ("1,000 suppliers", 1000, 1, 4_000_000),
    ("ten times as long", 1, 1, 40_000_000),
];

#[fanfare::interface]
trait Ticks {
    fn tick(&mut self, number: u64, bid: f64, ask: f64, size: u64);
}

struct Count(u64);

impl Ticks for Count {
    fn tick(&mut self, _number: u64, _bid: f64, _ask: f64, _size: u64) {
        self.0 += 1;
    }
}

/// Prints the seconds, the processor's milliseconds and the peak megabytes of one case.
fn run(suppliers: usize, consumers: usize, events: u64) -> Outcome<()> {
    let node = Node::builder().domain(format!("scale-{}", std::process::id())).mtu(1500).open()?;
    let consumer = |_| node.consumer("ticks.*").open::<TicksConsumer>()?.spawn(Count(0));
    let running = (0..consumers).map(consumer).collect::<Result<Vec<_>, _>>()?;
    let supplier = |index| node.supplier(format!("ticks.{index}")).open::<TicksSupplier>();
    let mut suppliers = (0..suppliers).map(supplier).collect::<Result<Vec<_>, _>>()?;
    let (started, used) = (Instant::now(), processor_time());
    if events == 0 {
        std::thread::sleep(IDLE_TIME);
    }
    // A supplier is picked for each event, as in a real feed. Runs on one supplier would be far easier to
    // batch.
    let mut random = fastrand::Rng::with_seed(1);
    for number in 0..events {
        let index = random.usize(..suppliers.len());
        suppliers[index].tick(number, 1.0, 2.0, 3)?;
    }
    suppliers.into_iter().try_for_each(|supplier| supplier.close().map(drop))?;
    for consumer in running {
        assert_eq!(consumer.stop()?.0, events);
    }
    let used = processor_time() - used;
    println!("{} {} {}", started.elapsed().as_secs_f64(), used.as_secs_f64() * 1e3, peak_megabytes()?);
    Ok(())
}

fn main() -> Outcome<()> {
    if let Ok(case) = std::env::var("SCALE_CASE") {
        let (_, suppliers, consumers, events) = CASES[case.parse::<usize>()?];
        return run(suppliers, consumers, events);
    }
    let mut figures = vec![[const { Vec::new() }; 3]; CASES.len()];
    for case in (0..CASES.len()).cycle().take(ROUNDS * CASES.len()) {
        let output = Command::new(std::env::current_exe()?).env("SCALE_CASE", case.to_string()).output()?;
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        for (column, figure) in
            figures[case].iter_mut().zip(str::from_utf8(&output.stdout)?.split_whitespace())
        {
            column.push(figure.parse::<f64>()?);
        }
    }
    println!("| Case | Events | Seconds | Processor, ms | Peak memory, MB |\n|---|---|---|---|---|");
    for ((name, .., events), columns) in CASES.iter().zip(figures) {
        let [seconds, used, peak] = columns.map(|mut column| {
            column.sort_by(f64::total_cmp);
            column[ROUNDS / 2]
        });
        println!("| {name} | {} million | {seconds:.2} | {used:.1} | {peak:.1} |", events / 1_000_000);
    }
    Ok(())
}
