//! One supplier sends on a subject for each symbol, and a consumer changes which of them it follows.

use std::time::Duration;

use fanfare::{Meta, Node};

#[fanfare::interface]
trait Quotes {
    fn quote(&mut self, meta: &Meta, price: f64);
    fn halted(&mut self, meta: &Meta, reason: &str);
}

struct Printer;

impl Quotes for Printer {
    fn quote(&mut self, meta: &Meta, price: f64) {
        println!("{}: {price}", meta.subject());
    }

    fn halted(&mut self, meta: &Meta, reason: &str) {
        let subjects: Vec<_> = meta.subjects().collect();
        println!("{}: halted for {reason}", subjects.join(" and "));
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let node = Node::builder().domain(format!("many-subjects-{}", std::process::id())).open()?;
    let mut consumer: QuotesConsumer = node.consumer("market.nyse.ACME").open()?;
    let mut quotes: QuotesSupplier = node.supplier("market.#").open()?;

    quotes.to("market.nyse.ACME").quote(103.5)?;
    // Nobody follows this subject yet, so the event is not sent.
    quotes.to("market.nyse.BOLT").quote(12.0)?;

    consumer.add_pattern("market.nyse.BOLT")?;
    consumer.add_pattern("market.halts")?;
    quotes.to("market.nyse.BOLT").quote(12.25)?;
    // The consumer follows both subjects, and gets the event once.
    quotes.to_each(["market.nyse.ACME", "market.halts"]).halted("news")?;

    let stats = quotes.close()?.stats;
    println!("sent {} events, and withheld {}", stats.sequenced, stats.withheld);
    while consumer.dispatch(&mut Printer, Duration::ZERO)? > 0 {}
    Ok(())
}
