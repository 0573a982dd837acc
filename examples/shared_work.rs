//! Three workers share a subject by key. One leaves halfway, and no order is lost or repeated.

use std::collections::BTreeSet;

use fanfare::Node;

#[fanfare::interface]
trait Orders {
    fn order(&mut self, #[key] customer: u32, number: u32);
}

#[derive(Default)]
struct Worker {
    orders: u32,
    customers: BTreeSet<u32>,
}

impl Orders for Worker {
    fn order(&mut self, customer: u32, _number: u32) {
        self.orders += 1;
        self.customers.insert(customer);
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let node = Node::builder().domain(format!("shared-work-{}", std::process::id())).open()?;
    let hire = || node.consumer("orders").group("packers").open::<OrdersConsumer>()?.spawn(Worker::default());
    let (first, second, third) = (hire()?, hire()?, hire()?);

    let mut orders: OrdersSupplier = node.supplier("orders").open()?;
    (0..5000).try_for_each(|number| orders.order(number % 100, number))?;
    // `stop` handles what the worker was given. Its customers then move to the others.
    let early = first.stop()?;
    (5000..10_000).try_for_each(|number| orders.order(number % 100, number))?;
    orders.close()?;

    let workers = [early, second.stop()?, third.stop()?];
    for worker in &workers {
        println!("{} orders of {} customers", worker.orders, worker.customers.len());
    }
    println!("{} in all", workers.iter().map(|worker| worker.orders).sum::<u32>());
    Ok(())
}
