//! A persistent supplier and a durable consumer, which print what the recorder has confirmed to them.

use std::error::Error;
use std::time::Duration;

use fanfare::{Node, StructuredConsumer, StructuredEvent, StructuredSupplier};
use fanfare_log::Durable;

use crate::{HANG_TIMEOUT, SUBJECT};

/// Sends numbered events until its input ends. Each line that it prints is the number of events that
/// a recorder has synced.
pub fn persist(node: &Node) -> Result<(), Box<dyn Error>> {
    let mut supplier: StructuredSupplier =
        node.supplier(SUBJECT).persistent(1).close_timeout(HANG_TIMEOUT).open()?;
    let (input, mut sent) = (std::thread::spawn(|| std::io::stdin().lines().count()), 0_u64);
    while !input.is_finished() {
        for _ in 0..fastrand::u32(1..1000) {
            supplier.timeout(HANG_TIMEOUT).send(&StructuredEvent::default().with_field("n", sent))?;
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

/// Prints each event's number before acknowledging the event, with `r` if the event is marked as redelivered.
/// Prints `confirmed` whenever the recorder has confirmed all acknowledgements so far.
pub fn consume(node: &Node) -> Result<(), Box<dyn Error>> {
    let mut consumer = Durable::new(node, "peer", SUBJECT)
        .attempts(100)
        .open_timeout(HANG_TIMEOUT)
        .open::<StructuredConsumer>()?;
    while let Some(delivery) = consumer.recv_timeout(HANG_TIMEOUT)? {
        let number = delivery.event().fields()["n"].as_u64().ok_or("no number")?;
        println!("{number}{}", if delivery.meta().is_redelivered() { "r" } else { "" });
        delivery.ack();
        if number % 100 == 99 {
            consumer.flush(HANG_TIMEOUT)?;
            println!("confirmed");
        }
    }
    Err("nothing came".into())
}
