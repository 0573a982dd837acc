//! A program with the newer version of an interface. It sends one event, and prints the first that it gets.

#[fanfare::interface]
trait Quotes {
    fn quote(&mut self, price: f64, venue: Option<String>, symbol: &str, #[fanfare(default)] size: u32);
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let node = fanfare::Node::from_env()?;
    let timeout = std::time::Duration::from_secs(60);
    let mut consumer: QuotesConsumer = node.consumer("quotes").no_local().open()?;
    let mut quotes: QuotesSupplier = node.supplier("quotes").open()?;
    quotes.wait_for_consumers(1, timeout)?;
    quotes.quote(2.5, Some("NYSE".to_owned()), "INIT", 7)?;
    println!("{:?}", consumer.recv_timeout(timeout)?.event());
    Ok(())
}
