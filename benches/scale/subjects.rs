//! Prints what 10,000 idle subjects cost their node, and how soon a new consumer knows them all.

use std::error::Error;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use fanfare::{Node, StructuredConsumer};

mod usage;

const SUBJECTS: u64 = 10_000;
const IDLE_TIME: Duration = Duration::from_secs(5);

#[fanfare::interface]
trait Ticks {
    fn tick(&mut self, number: u64, bid: f64, ask: f64, size: u64);
}

fn report(who: &str, took: Duration) -> Result<(), Box<dyn Error>> {
    // The last answers to the offers are still on their way.
    std::thread::sleep(Duration::from_secs(1));
    let used = usage::processor_time();
    std::thread::sleep(IDLE_TIME);
    let share = (usage::processor_time() - used).as_secs_f64() / IDLE_TIME.as_secs_f64();
    println!(
        "| {who} | {:.2} | {:.2}% | {:.1} |",
        took.as_secs_f64(),
        share * 100.0,
        usage::peak_megabytes()?
    );
    Ok(())
}

fn main() -> Result<(), Box<dyn Error>> {
    let started = Instant::now();
    if let Ok(domain) = std::env::var("SUBJECTS_DOMAIN") {
        let consumer: StructuredConsumer = Node::builder().domain(domain).open()?.consumer("#").open()?;
        while consumer.stats().suppliers < SUBJECTS {
            assert!(started.elapsed() < Duration::from_secs(60));
            std::thread::yield_now();
        }
        report("a new consumer of `#`, until it knows all", started.elapsed())?;
        // This consumer stays until its input ends, so that its leaving does not count as the suppliers' idle
        // work.
        return Ok(std::io::stdin().read_line(&mut String::new()).map(drop)?);
    }
    let domain = format!("subjects-{}", std::process::id());
    let node = Node::builder().domain(&domain).open()?;
    let mut suppliers = (0..SUBJECTS)
        .map(|n| node.supplier(format!("ticks.{n}")).open::<TicksSupplier>())
        .collect::<Result<Vec<_>, _>>()?;
    println!("| 10,000 subjects | Seconds | Of a core, when idle | Peak memory, MB |\n|---|---|---|---|");
    let opened = started.elapsed();
    let mut consumer = Command::new(std::env::current_exe()?)
        .env("SUBJECTS_DOMAIN", domain)
        .stdin(Stdio::piped())
        .spawn()?;
    suppliers.iter_mut().try_for_each(|supplier| supplier.wait_for_consumers(1, 10 * IDLE_TIME).map(drop))?;
    report("their suppliers' node, to open them", opened)?;
    assert!(consumer.wait()?.success());
    Ok(())
}
