//! The ways of taking events from a consumer.

use std::time::Duration;

use fanfare::{Archived, Meta, Node, Received, RecvError};

use crate::support::*;

#[fanfare::data]
#[derive(Debug)]
pub struct Book {
    pub venue: String,
    pub bids: Vec<f64>,
}

#[fanfare::data]
#[derive(Debug)]
pub enum Reason {
    News,
    Limit { percent: f32 },
}

#[fanfare::interface]
pub trait Quotes {
    fn quote(&mut self, #[key] symbol: &str, price: f64, size: u32);
    fn book(&mut self, book: &Archived<Book>);
    #[event(priority = 100)]
    fn halted(&mut self, meta: &Meta, symbol: &str, reason: Reason) {}
}

#[derive(Default)]
struct Printer(Vec<String>);

impl Quotes for Printer {
    fn quote(&mut self, symbol: &str, price: f64, size: u32) {
        self.0.push(format!("{size} {symbol} at {price}"));
    }

    fn book(&mut self, book: &Archived<Book>) {
        self.0.push(format!("{} bids on {}", book.bids.len(), book.venue));
    }

    fn halted(&mut self, meta: &Meta, symbol: &str, reason: Reason) {
        self.0.push(format!(
            "{symbol} {reason:?} {} #{} !{}",
            meta.subject(),
            meta.sequence(),
            meta.priority()
        ));
    }
}

#[test]
fn the_introductory_example_runs() -> Result<(), Box<dyn std::error::Error>> {
    let node = domain().open()?;
    let mut consumer = node.consumer("market.*").capacity(10_000).open::<QuotesConsumer>()?;
    let mut quotes = node.supplier("market.nyse").open::<QuotesSupplier>()?;
    quotes.quote("ACME", 103.5, 200)?;
    quotes.book(&Book { venue: "NYSE".into(), bids: vec![1.0, 2.0] })?;
    quotes.halted("ACME", Reason::News)?;
    quotes.close()?;

    let mut printer = Printer::default();
    assert_eq!(consumer.dispatch(&mut printer, Duration::from_secs(1))?, 3);
    assert_eq!(printer.0, ["200 ACME at 103.5", "2 bids on NYSE", "ACME News market.nyse #3 !100"]);

    let running = consumer.spawn(Printer::default())?;
    let mut quotes = node.supplier("market.lse").open::<QuotesSupplier>()?;
    quotes.halted("X", Reason::Limit { percent: 7.5 })?;
    quotes.close()?;
    assert_eq!(running.stop()?.0, ["X Limit { percent: 7.5 } market.lse #1 !100"]);
    Ok(())
}

#[test]
fn an_empty_queue_is_reported_by_each_call_in_its_own_way() {
    let [node] = nodes(domain());
    let mut consumer = consumer(&node, "t");
    assert_eq!(consumer.try_recv().unwrap_err(), RecvError::Empty);
    assert_eq!(consumer.recv_timeout(SHORT).unwrap_err(), RecvError::TimedOut);
    assert_eq!(consumer.dispatch(&mut Vec::new(), SHORT), Ok(0));
    node.shutdown();
    assert_eq!(consumer.recv().unwrap_err(), RecvError::Closed);
    assert_eq!(consumer.try_recv().unwrap_err(), RecvError::Closed);
    assert_eq!(consumer.dispatch(&mut Vec::new(), LONG), Err(RecvError::Closed));
}

#[test]
fn the_ways_of_receiving_can_be_mixed_and_drain_the_queue_after_shutdown() {
    let [a, b] = nodes(domain());
    let (mut consumer, mut ticks) = (consumer(&b, "t"), supplier(&a, "t"));
    send(&mut ticks, 0..6);
    ticks.close().unwrap();
    assert_eq!(number(&consumer.recv().unwrap()), 0);
    assert_eq!(number(&consumer.try_recv().unwrap()), 1);
    assert_eq!(consumer.iter().next().as_ref().map(number), Some(2));
    assert_eq!((consumer.stats().delivered, consumer.stats().queued), (3, 3));
    b.shutdown();
    assert_eq!(consumer.into_iter().map(|received| number(&received)).collect::<Vec<_>>(), [3, 4, 5]);
}

#[test]
fn a_received_event_outlives_its_node_and_later_traffic() {
    let [node] = nodes(domain());
    let (mut consumer, mut ticks) = (consumer(&node, "t"), supplier(&node, "t"));
    send(&mut ticks, 7..8);
    let kept = consumer.recv_timeout(LONG).unwrap();
    send(&mut ticks, 8..20_000);
    expect(&mut consumer, 8..20_000);
    drop((consumer, ticks, node));
    assert_eq!(std::thread::spawn(move || number(&kept)).join().unwrap(), 7);
}

#[test]
fn a_spawned_handler_ends_with_its_node() {
    let [node] = nodes(domain());
    let running = consumer(&node, "t").spawn(Vec::new()).unwrap();
    send(&mut supplier(&node, "t"), 0..3);
    node.shutdown();
    assert_eq!(running.join().unwrap(), [0, 1, 2]);
}

#[test]
fn handles_and_errors_can_cross_threads() {
    fn shared<T: Clone + Send + Sync + 'static>() {}
    fn moved<T: Send + 'static>() {}
    fn error<T: std::error::Error + Send + Sync + 'static>() {}
    // The calls below do nothing. If a type lacks a trait, the test fails to compile.
    shared::<(Node, Received<QuotesConsumer>, fanfare::RawEvent, fanfare::Notice)>();
    moved::<(QuotesSupplier, QuotesConsumer, fanfare::StructuredSupplier, fanfare::Running<Printer>)>();
    error::<fanfare::Error>();
    error::<fanfare::SendError>();
    error::<fanfare::CloseError>();
    error::<RecvError>();
}

#[test]
fn the_events_of_a_batch_that_is_filling_are_not_yet_delivered_for_anyone_who_looks() {
    let [node] = nodes(domain());
    let mut running = consumer(&node, "t").batches(4, LONG * 2).spawn(drop).unwrap();
    let mut ticks = node.supplier("t").ttl(SHORT).open::<TicksSupplier>().unwrap();
    send(&mut ticks, 0..3);
    eventually(|| running.stats().sequenced == 3);
    let expiry = std::time::Instant::now() + SHORT * 2;
    eventually(|| {
        assert_eq!(running.stats().delivered, 0);
        std::time::Instant::now() > expiry
    });
    running.leave();
    eventually(|| running.is_finished());
    assert_eq!((running.stats().delivered, running.stats().expired), (0, 3));
    assert_balanced(running.stats());
}
