//! A supplier that updates many keys at full speed, and a consumer that joins it late.

use std::error::Error;

use fanfare::{EventOptions, Meta, Node};
use serde_json::{Value, json};

use crate::{HANG_TIMEOUT, SUBJECT};

const KEYS: u64 = 100_000;

#[fanfare::interface]
trait Table {
    fn set(&mut self, meta: &Meta, #[key] key: u64, value: u64);
    fn end(&mut self);
}

/// The value of each key, with 0 for none, and whether the stream has ended.
struct State(Vec<u64>, bool);

impl State {
    fn new() -> Self {
        Self(vec![0; KEYS as usize], false)
    }

    fn digest(&self) -> u64 {
        self.0.iter().fold(0, |digest, value| (digest ^ value).wrapping_mul(0x9e37_79b9_7f4a_7c15))
    }
}

impl Table for State {
    fn set(&mut self, meta: &Meta, key: u64, value: u64) {
        let old = std::mem::replace(&mut self.0[key as usize], if meta.is_removal() { 0 } else { value });
        assert!(old < value, "key {key} went from {old} to {value}");
    }

    fn end(&mut self) {
        self.1 = true;
    }
}

/// Sends updates until half as many as there are keys have followed a consumer's arrival, so that
/// the consumer needs both the history and the live events.
pub fn supply(node: &Node) -> Result<Value, Box<dyn Error>> {
    node.settle();
    let (mut table, mut state) =
        (node.supplier(SUBJECT).last_values().open::<TableSupplier>()?, State::new());
    let (mut left, started) = (KEYS / 2, std::time::Instant::now());
    for value in (1..).take_while(|value| value % 1024 != 0 || started.elapsed() < HANG_TIMEOUT) {
        let (key, removes) = (value * 7919 % KEYS, value % 97 == 0);
        table
            .with(if removes { EventOptions::new().with_removal() } else { EventOptions::new() })
            .set(key, value)?;
        state.0[key as usize] = if removes { 0 } else { value };
        if value == KEYS {
            eprintln!("listening");
        }
        left -= u64::from(table.has_consumers());
        if left == 0 {
            break;
        }
    }
    table.end()?;
    let stats = table.close()?.stats;
    Ok(
        json!({"digest": state.digest(), "repairs": stats.repairs, "rate": (stats.sequenced + stats.withheld) * 1000 / started.elapsed().as_millis() as u64}),
    )
}

pub fn join(node: &Node) -> Result<Value, Box<dyn Error>> {
    let (mut consumer, mut state) = (node.consumer(SUBJECT).history().open::<TableConsumer>()?, State::new());
    while !state.1 {
        assert_ne!(consumer.dispatch(&mut state, HANG_TIMEOUT)?, 0);
    }
    Ok(json!({"digest": state.digest(), "history": consumer.stats().history, "lost": consumer.stats().lost}))
}
