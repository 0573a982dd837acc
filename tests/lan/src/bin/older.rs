//! A program with the older version of an interface. It sends one event, and prints the first that it gets.

#[fanfare::interface]
trait Quotes {
    fn quote(&mut self, symbol: &str, price: f64);
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let node = fanfare::Node::from_env()?;
    let timeout = std::time::Duration::from_secs(60);
    let mut consumer: QuotesConsumer = node.consumer("quotes").no_local().open()?;
    let mut quotes: QuotesSupplier = node.supplier("quotes").open()?;
    quotes.wait_for_consumers(1, timeout)?;
    quotes.quote("ACME", 1.5)?;
    println!("{:?}", consumer.recv_timeout(timeout)?.event());
    Ok(())
}
