//! One question to two dealers: the quickest answer, every answer, and nobody to ask.

use std::time::Duration;

use fanfare::Node;

#[fanfare::interface]
trait Pricing {
    #[request]
    fn price(&mut self, symbol: &str) -> Result<f64, String>;
}

struct MarketMaker {
    margin: f64,
}

impl Pricing for MarketMaker {
    fn price(&mut self, symbol: &str) -> Result<f64, String> {
        if symbol == "ACME" { Ok(103.0 + self.margin) } else { Err(format!("{symbol} is not traded")) }
    }
}

const TIMEOUT: Duration = Duration::from_secs(5);

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let node = Node::builder().domain(format!("request-reply-{}", std::process::id())).open()?;
    let serve = |margin| node.consumer("pricing").open::<PricingConsumer>()?.spawn(MarketMaker { margin });
    let _dealers = [serve(0.25)?, serve(0.5)?];

    let mut pricing: PricingSupplier = node.supplier("pricing").open()?;
    println!("first: {:?}", pricing.price("ACME")?.first(TIMEOUT)?);
    println!("all: {:?}", pricing.price("ACME")?.all(TIMEOUT)?);
    println!("refused: {:?}", pricing.price("BOLT")?.first(TIMEOUT)?);

    let mut elsewhere: PricingSupplier = node.supplier("pricing.bonds").open()?;
    if let Err(error) = elsewhere.price("ACME") {
        println!("unheard: {error}");
    }
    Ok(())
}
