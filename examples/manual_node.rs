//! A node without a thread, which the application's own loop drives.
//!
//! Run it with `cargo run --example manual_node`.

use std::error::Error;
use std::time::{Duration, Instant};

use fanfare::Node;

const TICKS: u64 = 5;

#[fanfare::interface]
trait Clock {
    fn tick(&mut self, count: u64);
}

struct Latest(u64);

impl Clock for Latest {
    fn tick(&mut self, count: u64) {
        println!("tick {count}");
        self.0 = count;
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let node = Node::builder().domain(format!("manual-{}", std::process::id())).manual().open()?;
    // Calls that block, such as this `open` and the `close` below, drive the node while they wait.
    let mut consumer = node.consumer("clock").open::<ClockConsumer>()?;
    let mut clock = node.supplier("clock").open::<ClockSupplier>()?;
    for count in 1..=TICKS {
        clock.tick(count)?;
    }

    let (mut latest, deadline) = (Latest(0), Instant::now() + Duration::from_secs(5));
    while latest.0 < TICKS {
        if Instant::now() > deadline {
            return Err(format!("only {} of {TICKS} ticks came within 5 s", latest.0).into());
        }
        // With `Duration::ZERO` the loop spins, and spends a core to avoid wake-ups.
        node.poll(Duration::from_millis(10))?;
        consumer.dispatch(&mut latest, Duration::ZERO)?;
    }
    clock.close()?;
    Ok(())
}
