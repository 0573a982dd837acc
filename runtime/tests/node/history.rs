//! Consumers that join late, and those that watch state.

use std::sync::mpsc;
use std::time::{Duration, Instant};

use fanfare::{
    EventOptions, Key, Node, Notice, Received, RecvError, StructuredConsumer, StructuredEvent,
    StructuredSupplier,
};

use crate::support::*;

#[fanfare::interface]
trait Prices {
    fn price(&mut self, #[key] symbol: &str, n: u64);
}

const REMOVAL: EventOptions = EventOptions::new().with_removal();

fn price(event: &Received<PricesConsumer>) -> u64 {
    let PricesEvent::Price { n, .. } = event.event();
    n
}

fn late(node: &Node) -> TicksConsumer {
    node.consumer("a").history().open().unwrap()
}

#[test]
fn a_late_consumer_gets_the_last_events_then_is_told_that_it_has_caught_up_and_then_gets_the_live_ones() {
    for settings in [domain(), domain().keys([Key::generate()]).subject_keys("a", [Key::generate()])] {
        let [here, there] = nodes(settings);
        let (report, caught_up) = mpsc::channel();
        here.settle();
        let mut ticks: TicksSupplier = here.supplier("a").history(5000).open().unwrap();
        send(&mut ticks, 0..20_000);
        let on_caught_up =
            move |supplier, subject: &str| report.send((supplier, subject.to_owned())).unwrap();
        let (mut consumer, mut handled) = (
            there.consumer("a").history().on_caught_up(on_caught_up).open::<TicksConsumer>().unwrap(),
            Vec::new(),
        );
        assert_eq!(consumer.catch_up(&mut handled, LONG), Ok(5000));
        assert!(
            handled.into_iter().eq(15_000..20_000) && caught_up.try_recv() == Ok((ticks.id(), "a".into()))
        );
        ticks.tick(20_000).unwrap();
        assert!(!consumer.recv_timeout(LONG).unwrap().meta().is_history());
        assert_eq!((consumer.stats().history, consumer.stats().sequenced), (5000, 1));
    }
}

#[test]
fn joining_a_stream_at_full_speed_leaves_no_gap_and_no_repeat() {
    let [here, there] = nodes(domain());
    let mut ticks: TicksSupplier = here.supplier("a").history(1000).open().unwrap();
    let _neighbour = consumer(&there, "a").spawn(OnTick(|_| ())).unwrap();
    let sender = std::thread::spawn(move || (0..).try_for_each(|n| ticks.tick(n)));
    for _ in 0..20 {
        let mut consumer = late(&there);
        let first = number(&consumer.recv_timeout(LONG).unwrap());
        expect(&mut consumer, first + 1..first + 3000);
    }
    here.shutdown();
    assert!(sender.join().unwrap().is_err());
}

#[test]
fn last_values_are_not_thinned_by_earlier_filters_and_leave_out_what_is_removed_or_expired() {
    let [here, there] = nodes(domain());
    let mut filtered: PricesConsumer = there.consumer("a").filter("symbol = 'B'").open().unwrap();
    here.settle();
    let mut prices: PricesSupplier = here.supplier("a").last_values().open().unwrap();
    ["A", "B", "C", "D", "A"].into_iter().zip(0..).for_each(|(symbol, n)| prices.price(symbol, n).unwrap());
    prices.with(REMOVAL).price("B", 5).unwrap();
    prices.with(EventOptions::new().with_ttl(Duration::from_nanos(1))).price("E", 6).unwrap();
    assert_eq!([(); 2].map(|()| filtered.recv_timeout(LONG).unwrap().meta().is_removal()), [false, true]);
    let mut consumer: PricesConsumer = there.consumer("a").history().filter("symbol <> 'D'").open().unwrap();
    let closed = prices.close().unwrap().stats;
    let kept = std::iter::from_fn(|| consumer.try_recv().ok())
        .map(|event| (price(&event), event.meta().is_history()));
    assert_eq!((Vec::from_iter(kept), closed.withheld), (vec![(2, true), (4, true)], 5));
}

#[test]
fn a_supplier_that_keeps_nothing_is_caught_up_with_at_once() {
    let [node] = nodes(domain());
    let _ticks = supplier(&node, "a");
    assert_eq!(late(&node).catch_up(&mut Vec::new(), LONG), Ok(0));
    assert!(
        node.supplier("a")
            .last_values()
            .open::<StructuredSupplier>()
            .unwrap_err()
            .to_string()
            .contains("needs a key")
    );
}

#[test]
fn changes_within_the_minimum_interval_collapse_to_the_newest() {
    let [node] = nodes(domain());
    let [mut slow, mut fast] = [Duration::MAX, SHORT]
        .map(|interval| node.consumer("a").min_interval(interval).open::<PricesConsumer>().unwrap());
    let mut prices: PricesSupplier = node.supplier("a").open().unwrap();
    ["A", "A", "B", "A"].into_iter().zip(0..).for_each(|(symbol, n)| prices.price(symbol, n).unwrap());
    prices.close().unwrap();
    let started = Instant::now();
    assert_eq!([(); 3].map(|()| price(&fast.recv_timeout(LONG).unwrap())), [0, 2, 3]);
    assert!(started.elapsed() >= SHORT);
    assert_eq!([(); 3].map(|()| slow.try_recv().as_ref().map(price).ok()), [Some(0), Some(2), None]);
    assert_eq!((slow.stats().delivered, slow.stats().conflated, slow.stats().queued), (2, 1, 1));
    slow.leave();
    assert_eq!(slow.iter().map(|event| price(&event)).collect::<Vec<_>>(), [3]);
    [slow, fast]
        .iter()
        .for_each(|consumer| assert_eq!((consumer.stats().delivered, consumer.stats().queued), (3, 0)));
}

#[test]
fn an_unchanged_value_is_refreshed_only_while_its_supplier_lives() {
    let [node] = nodes(domain());
    let mut consumer: StructuredConsumer =
        node.consumer("a").key("k").max_interval(Duration::from_millis(5)).open().unwrap();
    let (mut supplier, event) = (
        node.supplier("a").open::<StructuredSupplier>().unwrap(),
        StructuredEvent::default().with_field("k", 1),
    );
    supplier.send(&event).unwrap();
    let received = [(); 3].map(|()| consumer.recv_timeout(LONG).unwrap());
    assert!(received.iter().map(|one| (one.event(), one.meta().is_refresh())).eq([
        (&event, false),
        (&event, true),
        (&event, true)
    ]));
    supplier.close().unwrap();
    assert_eq!(consumer.recv_timeout(SHORT).unwrap_err(), RecvError::TimedOut);
    assert_eq!((consumer.stats().delivered, consumer.stats().refreshes), (1, 2));
}

#[test]
fn a_watch_gives_all_current_values_whenever_one_changes() {
    let [node] = nodes(domain());
    let mut watch = node.consumer("a").open::<PricesConsumer>().unwrap().watch(["A", "B"]);
    let mut prices: PricesSupplier = node.supplier("a").open().unwrap();
    ["B", "C", "A", "B"].into_iter().zip(0..).for_each(|(symbol, n)| prices.price(symbol, n).unwrap());
    prices.with(REMOVAL).price("A", 4).unwrap();
    for expected in [[None, Some(0)], [Some(2), Some(0)], [Some(2), Some(3)], [None, Some(3)]] {
        assert!(watch.recv_timeout(LONG).unwrap().iter().map(|value| value.as_ref().map(price)).eq(expected));
    }
}

#[test]
fn a_lease_is_renewed_or_runs_out() {
    let [node] = nodes(domain());
    let [mut long, mut short] =
        [LONG, SHORT].map(|lease| node.consumer("a").lease(lease).open::<TicksConsumer>().unwrap());
    assert_eq!(short.recv_timeout(LONG).unwrap_err(), RecvError::Closed);
    assert_eq!(
        notice(&node, |notice| if let Notice::LeaseExpired { consumer, .. } = notice {
            Some(consumer)
        } else {
            None
        }),
        short.id()
    );
    assert!(short.renew().is_err() && long.renew().is_ok());
    eventually(|| supplier(&node, "a").stats().consumers == 1);
}
