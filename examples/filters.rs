//! One stream, and a different part of it for each consumer. What nobody wants is never sent.

use fanfare::{Filter, Node, Received};

#[fanfare::interface]
trait Quotes {
    fn quote(&mut self, symbol: &str, price: f64);
    fn halted(&mut self, symbol: &str);
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let node = Node::builder().domain(format!("filters-{}", std::process::id())).open()?;
    let halts = Filter::event_types([("Quotes", "halt*")])?;
    let even = |event: &Received<QuotesConsumer>| matches!(event.event(), QuotesEvent::Quote { price, .. } if price % 2.0 == 0.0);
    let consumers: [(&str, QuotesConsumer); 4] = [
        ("SQL", node.consumer("market").filter("symbol = 'ACME' AND price > 197").open()?),
        ("Extended TCL", node.consumer("market").etcl("'OB' ~ $symbol and $price < 102").open()?),
        ("composed", node.consumer("market").filter(halts.or(Filter::sql("price = 150")?)).open()?),
        ("closure", node.consumer("market").filter("price BETWEEN 120 AND 121").filter_with(even).open()?),
    ];

    let mut quotes: QuotesSupplier = node.supplier("market").open()?;
    for price in 100..200 {
        quotes.quote("ACME", price.into())?;
        quotes.quote("GLOBEX", price.into())?;
    }
    quotes.halted("ACME")?;
    let stats = quotes.close()?.stats;
    println!("sent {} events, and withheld {}", stats.sequenced, stats.withheld);

    for (name, mut consumer) in consumers {
        while let Ok(received) = consumer.try_recv() {
            println!("{name}: {:?}", received.event());
        }
    }
    Ok(())
}
