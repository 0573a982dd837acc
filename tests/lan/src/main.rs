//! A typed peer for the LAN tests and the soak. [`USAGE`] lists its roles.
//!
//! The peer checks the order and the content of the events that it receives, and ends standard error with a
//! JSON line of counters.

mod durable;
mod memory;
mod numbered;
mod soak;
mod state;

use std::error::Error;
use std::time::Duration;

use fanfare::limits::EVENT_BYTES;
use fanfare::{Meta, Node, SendError};
use serde_json::json;

const USAGE: &str = "usage: lan-peer supply TICKS CONSUMERS | consume TICKS \
    | send EVENTS BYTES CONSUMERS | receive EVENTS | soak-supply SECONDS | soak-stay | soak-visit SECONDS \
    | state-supply | state-join | persist | durable";

const SUBJECT: &str = "lan.ticks";

/// The limit on every wait. Only a hang reaches it, even on a busy machine.
const HANG_TIMEOUT: Duration = Duration::from_secs(60);

/// Many ticks, then one blob of the largest size, then the end.
#[fanfare::interface]
trait Script {
    fn tick(&mut self, meta: &Meta, index: u64, check: u64);
    fn blob(&mut self, meta: &Meta, bytes: &[u8]);
    fn end(&mut self, meta: &Meta);
}

fn main() -> Result<(), Box<dyn Error>> {
    if std::env::var_os("LAN_HOSTS").is_none() {
        return Err("run this under scripts/lan".into());
    }
    let args: Vec<_> = std::env::args().skip(1).collect();
    let node = Node::from_env()?;
    match args.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["supply", ticks, consumers] => supply(&node, ticks.parse()?, consumers.parse()?),
        ["consume", ticks] => consume(&node, ticks.parse()?),
        ["send", events, bytes, consumers] => {
            numbered::send(&node, events.parse()?, bytes.parse()?, consumers.parse()?)
        }
        ["receive", events] => numbered::receive(&node, events.parse()?),
        ["soak-supply", seconds] => soak::supply(&node, Duration::from_secs(seconds.parse()?)),
        ["soak-stay"] => soak::stay(&node),
        ["soak-visit", seconds] => soak::visit(node, Duration::from_secs(seconds.parse()?)),
        ["state-supply"] => state::supply(&node).map(|counters| eprintln!("{counters}")),
        ["state-join"] => state::join(&node).map(|counters| eprintln!("{counters}")),
        ["persist"] => durable::persist(&node),
        ["durable"] => durable::consume(&node),
        _ => Err(USAGE.into()),
    }
}

/// Bytes with a prime period, so that a misplaced fragment shows.
fn pattern(len: usize) -> Vec<u8> {
    let mut bytes = (0..251).collect::<Vec<u8>>().repeat(len / 251 + 1);
    bytes.truncate(len);
    bytes
}

fn supply(node: &Node, ticks: u64, consumers: usize) -> Result<(), Box<dyn Error>> {
    let bytes = pattern(EVENT_BYTES + 1);
    let mut script = node.supplier(SUBJECT).close_timeout(HANG_TIMEOUT).open::<ScriptSupplier>()?;
    script.wait_for_consumers(consumers, HANG_TIMEOUT)?;
    for index in 0..ticks {
        script.tick(index, !index)?;
    }
    script.blob(&bytes[..EVENT_BYTES])?;
    match script.blob(&bytes) {
        Err(error @ SendError::TooLarge { .. }) => eprintln!("refused: {error}"),
        other => return Err(format!("one byte over the limit gave {other:?}").into()),
    }
    script.end()?;
    eprintln!("{}", json!(script.close()?.stats));
    Ok(())
}

fn consume(node: &Node, ticks: u64) -> Result<(), Box<dyn Error>> {
    let mut consumer = node.consumer(SUBJECT).on_loss(|loss| panic!("{loss}")).open::<ScriptConsumer>()?;
    eprintln!("listening");
    let mut checker = Checker { ticks, seen: 0 };
    while checker.seen < ticks + 2 {
        if consumer.dispatch(&mut checker, HANG_TIMEOUT)? == 0 {
            return Err(format!("nothing came after {} events: {:?}", checker.seen, node.stats()).into());
        }
    }
    let (own, node) = (consumer.stats(), node.stats());
    let offload = u8::from(node.offload);
    eprintln!("{}", json!({"delivered": own.delivered, "repaired": node.repaired, "offload": offload}));
    Ok(())
}

struct Checker {
    ticks: u64,
    seen: u64,
}

impl Checker {
    /// Checks that the event is the next one, and that `place` events came before it.
    fn arrived(&mut self, meta: &Meta, place: u64) {
        assert_eq!((place, meta.sequence(), meta.missed()), (self.seen, self.seen + 1, 0));
        self.seen += 1;
    }
}

impl Script for Checker {
    fn tick(&mut self, meta: &Meta, index: u64, check: u64) {
        self.arrived(meta, index);
        assert_eq!(check, !index);
    }

    fn blob(&mut self, meta: &Meta, bytes: &[u8]) {
        self.arrived(meta, self.ticks);
        assert!(bytes == pattern(EVENT_BYTES), "the blob of {} bytes is damaged", bytes.len());
    }

    fn end(&mut self, meta: &Meta) {
        self.arrived(meta, self.ticks + 1);
    }
}
