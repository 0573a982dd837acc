//! A persistent supplier, a recorder, and a durable consumer that was down when the orders were sent.

use std::error::Error;
use std::time::Duration;

use fanfare::Node;
use fanfare_log::{Durable, Log};

const TIMEOUT: Duration = Duration::from_secs(5);

#[fanfare::interface]
trait Orders {
    fn order(&mut self, number: u64, quantity: u32);
}

fn main() -> Result<(), Box<dyn Error>> {
    let (node, folder) = (Node::from_env()?, tempfile::tempdir()?);
    let log = Log::create(folder.path().join("orders.db"))?;
    let recorder = log.record(&node, "orders").start()?;

    let mut orders: OrdersSupplier = node.supplier("orders").persistent(1).open()?;
    (1..=4).try_for_each(|number| orders.order(number, number as u32 * 50))?;
    orders.sync(TIMEOUT)?;
    println!("{} orders are on disk", log.status()?.records);

    // Each run goes on where the last one stopped.
    for run in 1..=2 {
        let mut billing = Durable::new(&node, "billing", "orders").open::<OrdersConsumer>()?;
        for _ in 0..2 {
            let delivery = billing.recv_timeout(TIMEOUT)?.ok_or("no order came")?;
            println!("run {run} bills {:?}", delivery.event());
            delivery.ack();
        }
        billing.close()?;
    }

    let large = log.query().filter("quantity > 100").records()?.count();
    println!("{large} of them were large");
    Ok(recorder.stop()?)
}
