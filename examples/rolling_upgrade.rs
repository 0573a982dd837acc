//! Two versions of one interface read each other's events.

use std::time::Duration;

use fanfare::Node;

mod old {
    #[fanfare::interface]
    pub trait Quotes {
        fn quote(&mut self, symbol: &str, price: f64);
    }
}

mod new {
    #[fanfare::interface]
    pub trait Quotes {
        fn quote(&mut self, symbol: &str, #[fanfare(default)] size: u32, price: f64, venue: Option<String>);
    }
}

const TIMEOUT: Duration = Duration::from_secs(5);

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let node = Node::builder().domain(format!("rolling-upgrade-{}", std::process::id())).open()?;
    let mut old_consumer: old::QuotesConsumer = node.consumer("quotes").open()?;
    let mut new_consumer: new::QuotesConsumer = node.consumer("quotes").open()?;

    node.supplier("quotes").open::<old::QuotesSupplier>()?.quote("ACME", 103.5)?;
    node.supplier("quotes").open::<new::QuotesSupplier>()?.quote("BOLT", 200, 12.0, Some("NYSE".into()))?;

    for _ in 0..2 {
        println!("old reads {:?}", old_consumer.recv_timeout(TIMEOUT)?.event());
        println!("new reads {:?}", new_consumer.recv_timeout(TIMEOUT)?.event());
    }
    Ok(())
}
