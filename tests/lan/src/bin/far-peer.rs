//! A typed peer at one end of a bridge.
//!
//! - `far-peer supply` reads lines of `EVENTS BYTES`, sends so many events of that size, and prints its
//!   total.
//! - `far-peer consume` checks every event, and prints its total at each thousand and after each large one.

use std::error::Error;
use std::time::Duration;

use fanfare::{Meta, Node, SupplierId};
use serde_json::json;

const SUBJECT: &str = "far.items";

/// The limit on every wait. Only a hang reaches it, even on a busy machine.
const HANG_TIMEOUT: Duration = Duration::from_secs(60);

const LIFETIME: Duration = Duration::from_secs(3600);

#[fanfare::interface]
trait Far {
    /// `number` counts from 1, and `bytes` are a [`pattern`].
    #[event(priority = 7)]
    fn item(&mut self, meta: &Meta, number: u64, bytes: &[u8]);
    fn end(&mut self, total: u64);
}

fn main() -> Result<(), Box<dyn Error>> {
    if std::env::var_os("LAN_HOSTS").is_none() {
        return Err("run this under scripts/lan".into());
    }
    let node = Node::from_env()?;
    match std::env::args().nth(1).as_deref() {
        Some("supply") => supply(&node),
        Some("consume") => consume(&node),
        _ => Err("usage: far-peer supply | consume".into()),
    }
}

/// Bytes with a prime period, so that a misplaced part shows.
fn pattern(len: usize) -> Vec<u8> {
    let mut bytes = (0..251).collect::<Vec<u8>>().repeat(len / 251 + 1);
    bytes.truncate(len);
    bytes
}

fn supply(node: &Node) -> Result<(), Box<dyn Error>> {
    let builder =
        node.supplier(SUBJECT).ttl(LIFETIME).stall_timeout(HANG_TIMEOUT).close_timeout(HANG_TIMEOUT);
    let (mut far, mut total) = (builder.open::<FarSupplier>()?, 0);
    far.wait_for_consumers(1, HANG_TIMEOUT)?;
    for line in std::io::stdin().lines() {
        let line = line?;
        let (events, bytes) = line.split_once(' ').ok_or("give EVENTS BYTES")?;
        let bytes = pattern(bytes.parse()?);
        for _ in 0..events.parse()? {
            total += 1;
            far.item(total, &bytes)?;
        }
        println!("{total}");
    }
    far.end(total)?;
    far.close()?;
    Ok(())
}

fn consume(node: &Node) -> Result<(), Box<dyn Error>> {
    let mut consumer = node.consumer(SUBJECT).on_loss(|loss| panic!("{loss}")).open::<FarConsumer>()?;
    eprintln!("listening");
    let mut checker = Checker::default();
    while !checker.has_ended {
        if consumer.dispatch(&mut checker, HANG_TIMEOUT)? == 0 {
            return Err(format!("nothing came after {} events: {:?}", checker.seen, consumer.stats()).into());
        }
    }
    eprintln!(
        "{}",
        json!({"items": checker.seen, "bytes": checker.bytes, "repeats": consumer.stats().repeats})
    );
    Ok(())
}

#[derive(Default)]
struct Checker {
    seen: u64,
    bytes: usize,
    source: Option<SupplierId>,
    has_ended: bool,
}

impl Far for Checker {
    fn item(&mut self, meta: &Meta, number: u64, bytes: &[u8]) {
        (self.seen, self.bytes) = (self.seen + 1, self.bytes + bytes.len());
        let origin = meta.origin().expect("the event has crossed a bridge");
        assert_eq!((number, origin.sequence(), meta.priority()), (self.seen, self.seen, 7));
        assert_eq!(origin.source(), *self.source.get_or_insert(origin.source()));
        assert!(meta.expires().is_some(), "event {number} has lost its lifetime");
        assert!(bytes == pattern(bytes.len()), "event {number} is damaged");
        if number.is_multiple_of(1000) || bytes.len() > 1 << 20 {
            println!("{number}");
        }
    }

    fn end(&mut self, total: u64) {
        assert_eq!(total, self.seen);
        self.has_ended = true;
    }
}
