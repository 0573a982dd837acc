//! A consumer that opens late gets the last price of each symbol, and then the live ones.

use std::time::Duration;

use fanfare::{EventOptions, Meta, Node};

#[fanfare::interface]
trait Prices {
    fn price(&mut self, meta: &Meta, #[key] symbol: &str, price: f64);
}

struct Printer;

impl Prices for Printer {
    fn price(&mut self, meta: &Meta, symbol: &str, price: f64) {
        println!("{}: {symbol} {price}", if meta.is_history() { "history" } else { "live" });
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let node = Node::builder().domain(format!("late-joiner-{}", std::process::id())).open()?;
    let mut prices: PricesSupplier = node.supplier("prices").last_values().open()?;
    prices.price("ACME", 103.5)?;
    prices.price("BOLT", 12.0)?;
    prices.price("COIL", 48.25)?;
    prices.price("ACME", 104.0)?;
    prices.with(EventOptions::new().with_removal()).price("BOLT", 0.0)?;

    let mut consumer: PricesConsumer = node.consumer("prices").history().open()?;
    let handled = consumer.catch_up(&mut Printer, Duration::from_secs(5))?;
    println!("caught up after {handled} events");

    prices.price("COIL", 48.5)?;
    consumer.dispatch(&mut Printer, Duration::from_secs(5))?;
    Ok(())
}
