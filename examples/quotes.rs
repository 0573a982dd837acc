//! One typed supplier and three consumers, on three nodes that talk by multicast on loopback.
//!
//! Run it with `cargo run --release --example quotes`.

use std::error::Error;
use std::time::Duration;

use fanfare::{Archived, Meta, Node, StructuredConsumer};

#[fanfare::data]
#[derive(Debug)]
struct Book {
    venue: String,
    bids: Vec<f64>,
}

#[fanfare::data]
#[derive(Debug)]
enum Reason {
    News,
    Limit { percent: f32 },
}

#[fanfare::interface]
trait Quotes {
    fn quote(&mut self, symbol: &str, price: f64, size: u32);
    fn book(&mut self, book: &Archived<Book>) {}
    fn halted(&mut self, meta: &Meta, symbol: &str, reason: Reason) {}
}

/// Prints every event.
struct Printer;

impl Quotes for Printer {
    fn quote(&mut self, symbol: &str, price: f64, size: u32) {
        println!("  {size} {symbol} at {price}");
    }

    fn book(&mut self, book: &Archived<Book>) {
        println!("  {} bids on {}", book.bids.len(), book.venue);
    }

    fn halted(&mut self, meta: &Meta, symbol: &str, reason: Reason) {
        println!("  {symbol} halted by event {} of {}: {reason:?}", meta.sequence(), meta.subject());
    }
}

/// Adds up the quotes, and leaves the other events to the trait's default bodies.
#[derive(Default)]
struct Totals {
    quotes: u32,
    shares: u32,
}

impl Quotes for Totals {
    fn quote(&mut self, _symbol: &str, _price: f64, size: u32) {
        self.quotes += 1;
        self.shares += size;
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    // Each node would be a process of its own. The domain keeps two runs of this example apart.
    let open_node = || Node::builder().domain(format!("quotes-{}", std::process::id())).open();
    let (exchange, desk, audit) = (open_node()?, open_node()?, open_node()?);

    // Once `open` has returned, a consumer gets all that is sent, so nothing here has to sleep.
    let mut screen = desk.consumer("market.*").open::<QuotesConsumer>()?;
    let totals = desk.consumer("market.nyse").open::<QuotesConsumer>()?.spawn(Totals::default())?;
    let mut journal = audit.consumer("#").open::<StructuredConsumer>()?;

    let mut quotes = exchange.supplier("market.nyse").open::<QuotesSupplier>()?;
    quotes.quote("ACME", 103.5, 200)?;
    quotes.quote("INITECH", 17.25, 1_000)?;
    quotes.book(&Book { venue: "NYSE".into(), bids: vec![103.25, 103.0, 102.5] })?;
    quotes.halted("ACME", Reason::News)?;
    quotes.halted("INITECH", Reason::Limit { percent: 7.5 })?;

    // After `close`, every event is in every consumer's queue.
    let report = quotes.close()?;
    println!("The supplier sent {} events to {} consumers.", report.stats.sequenced, report.consumers);

    println!("\nA typed consumer, dispatching on this thread:");
    while screen.dispatch(&mut Printer, Duration::ZERO)? > 0 {}

    println!("\nA typed consumer on its own thread:");
    let Totals { quotes, shares } = totals.stop()?;
    println!("  {quotes} quotes for {shares} shares");

    println!("\nA structured consumer on another node, which does not use the trait:");
    while let Ok(received) = journal.try_recv() {
        let event = received.event();
        println!("  {}.{} {:?}", event.family(), event.event_type(), event.fields());
    }
    Ok(())
}
