//! A persistent supplier and a durable consumer, each of which prints what it has been promised.

use std::error::Error;
use std::time::Duration;

use fanfare::{Node, StructuredConsumer, StructuredEvent, StructuredSupplier};
use fanfare_log::Durable;

use crate::{PATIENCE, SUBJECT};

/// Sends numbered events until its input ends. Each line that it prints is how many are synced.
pub fn persist(node: &Node) -> Result<(), Box<dyn Error>> {
    let mut supplier: StructuredSupplier =
        node.supplier(SUBJECT).persistent(1).close_timeout(PATIENCE).open()?;
    let (input, mut sent) = (std::thread::spawn(|| std::io::stdin().lines().count()), 0_u64);
    while !input.is_finished() {
        for _ in 0..fastrand::u32(1..1000) {
            supplier.timeout(PATIENCE).send(&StructuredEvent::default().with_field("n", sent))?;
            sent += 1;
        }
        if supplier.sync(Duration::from_millis(50)).is_ok() {
            println!("{sent}");
        }
    }
    supplier.close()?;
    println!("{sent}");
    Ok(())
}

/// Prints each event's number before it acknowledges it, with `r` if it is marked as redelivered, and
/// `confirmed` once all so far are.
pub fn consume(node: &Node) -> Result<(), Box<dyn Error>> {
    let mut consumer = Durable::new(node, "peer", SUBJECT)
        .attempts(100)
        .open_timeout(PATIENCE)
        .open::<StructuredConsumer>()?;
    while let Some(delivery) = consumer.recv_timeout(PATIENCE)? {
        let number = delivery.event().fields()["n"].as_u64().ok_or("no number")?;
        println!("{number}{}", if delivery.meta().is_redelivered() { "r" } else { "" });
        delivery.ack();
        if number % 100 == 99 {
            consumer.flush(PATIENCE)?;
            println!("confirmed");
        }
    }
    Err("nothing came".into())
}
