//! A stream of numbered events of any size, which is checked to be whole and unbroken.

use std::error::Error;

use fanfare::{Meta, Node};
use serde_json::json;

use crate::{HANG_TIMEOUT, pattern};

pub const SUBJECT: &str = "lan.numbered";

#[fanfare::interface]
pub trait Numbered {
    /// `number` is the event's sequence, and `bytes` are a [`pattern`].
    fn item(&mut self, meta: &Meta, number: u64, bytes: &[u8]);
    fn end(&mut self);
}

/// What one consumer has seen.
#[derive(Default)]
pub struct Run {
    pub last: Option<u64>,
    pub count: u64,
    pub ended: bool,
    pattern: Vec<u8>,
}

impl Run {
    /// Handles events until `is_done`.
    pub fn follow(
        &mut self,
        consumer: &mut NumberedConsumer,
        is_done: impl Fn(&Self) -> bool,
    ) -> Result<(), Box<dyn Error>> {
        while !is_done(self) {
            if consumer.dispatch(self, HANG_TIMEOUT)? == 0 {
                return Err(format!("nothing came after {:?}: {:?}", self.last, consumer.stats()).into());
            }
        }
        let stats = consumer.stats();
        let handled = self.count + u64::from(self.ended);
        assert_eq!((stats.delivered, stats.sequenced), (handled, handled + stats.queued), "{stats:?}");
        Ok(())
    }
}

impl Numbered for Run {
    fn item(&mut self, meta: &Meta, number: u64, bytes: &[u8]) {
        assert_eq!((meta.sequence(), meta.missed()), (number, 0));
        assert_eq!(number, self.last.map_or(number, |last| last + 1));
        if self.pattern.len() < bytes.len() {
            self.pattern = pattern(bytes.len());
        }
        assert!(self.pattern.starts_with(bytes), "event {number} is damaged");
        (self.last, self.count) = (Some(number), self.count + 1);
    }

    fn end(&mut self) {
        self.ended = true;
    }
}

pub fn open(node: &Node) -> Result<NumberedConsumer, fanfare::Error> {
    node.consumer(SUBJECT).on_loss(|loss| panic!("{loss}")).open()
}

pub fn send(node: &Node, events: u64, bytes: usize, consumers: usize) -> Result<(), Box<dyn Error>> {
    let mut supplier = node.supplier(SUBJECT).close_timeout(HANG_TIMEOUT).open::<NumberedSupplier>()?;
    supplier.wait_for_consumers(consumers, HANG_TIMEOUT)?;
    let bytes = pattern(bytes);
    for number in 1..=events {
        supplier.item(number, &bytes)?;
    }
    supplier.end()?;
    eprintln!("{}", json!(supplier.close()?.stats));
    Ok(())
}

pub fn receive(node: &Node, events: u64) -> Result<(), Box<dyn Error>> {
    let (mut consumer, mut run) = (open(node)?, Run::default());
    eprintln!("listening");
    run.follow(&mut consumer, |run| run.ended)?;
    assert_eq!((run.count, run.last), (events, Some(events)));
    eprintln!("{}", json!({"delivered": run.count, "repaired": node.stats().repaired}));
    Ok(())
}
