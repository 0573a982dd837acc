//! All watchers of a key end on the same value, whenever they joined and whatever happened meanwhile.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use fanfare::consumer::{RecvError, Watch};
use fanfare::{EventOptions, Meta, Node, Received, StructuredConsumer, StructuredEvent, StructuredSupplier};

use crate::relay::{joining, route, sites};
use crate::support::*;

fn price(symbol: &str, price: i64) -> StructuredEvent {
    StructuredEvent::new("Prices", "price").with_field("symbol", symbol).with_field("price", price)
}

fn price_of(event: &StructuredEvent) -> Option<i64> {
    event.fields().get("price")?.as_i64()
}

fn keeper(node: &Node) -> StructuredSupplier {
    node.supplier("px").key("symbol").last_values().open().unwrap()
}

fn remove(supplier: &mut StructuredSupplier, symbol: &str) {
    let removal = StructuredEvent::new("Prices", "price").with_field("symbol", symbol);
    supplier.with(EventOptions::new().with_removal()).send(&removal).unwrap();
}

fn watch(node: &Node) -> Watch<StructuredConsumer> {
    node.consumer("px").key("symbol").history().open::<StructuredConsumer>().unwrap().watch(["A"])
}

#[track_caller]
fn await_value(watch: &mut Watch<StructuredConsumer>, expected: Option<i64>) {
    while watch.recv_timeout(LONG).unwrap()[0].as_ref().and_then(|value| price_of(value.event())) != expected
    {
    }
}

#[test]
fn no_filter_on_content_hides_a_removal() {
    let [near, far] = sites();
    let _relay =
        joining(&[&near, &far]).route(route(&near, &far, "px").filter("price > 100")).open().unwrap();
    let by_closure = |event: &Received<StructuredConsumer>| price_of(event.event()) > Some(100);
    let consumers = [
        near.node.consumer("px").filter("price > 100"),
        near.node.consumer("px").filter_with(by_closure),
        far.node.consumer("px").filter("price > 100"),
    ];
    let consumers = consumers.map(|builder| builder.open::<StructuredConsumer>().unwrap());
    let mut supplier: StructuredSupplier = near.node.supplier("px").filter("price > 0").open().unwrap();
    supplier.send(&price("A", 150)).unwrap();
    remove(&mut supplier, "A");
    for mut consumer in consumers {
        assert_eq!([(); 2].map(|()| consumer.recv_timeout(LONG).unwrap().meta().is_removal()), [false, true]);
    }
}

#[test]
fn a_removal_leaves_its_supplier_for_a_lone_filter_on_content_and_not_for_one_on_its_type() {
    let [a, b] = nodes(domain());
    let mut supplier = keeper(&a);
    for (filter, withheld) in [("price > 100", 0), ("$type = 'other'", 1)] {
        let _consumer: StructuredConsumer = b.consumer("px").filter(filter).open().unwrap();
        eventually(|| supplier.stats().consumers == 1);
        a.settle();
        remove(&mut supplier, "A");
        assert_eq!(supplier.stats().withheld, withheld, "{filter}");
    }
}

#[test]
fn a_watched_value_goes_when_it_expires_and_when_its_supplier_ends() {
    let [a, b] = nodes(domain());
    let (mut supplier, mut watch) = (keeper(&a), watch(&b));
    supplier.send(&price("A", 1)).unwrap();
    await_value(&mut watch, Some(1));
    supplier.with(EventOptions::new().with_ttl(SHORT)).send(&price("A", 2)).unwrap();
    // On a busy machine the event may expire before it is seen, and the value before it is stale all the same.
    await_value(&mut watch, None);

    supplier.send(&price("A", 3)).unwrap();
    supplier.close().unwrap();
    await_value(&mut watch, Some(3));
    await_value(&mut watch, None);
}

#[test]
fn of_two_suppliers_of_a_key_the_newer_value_counts_for_early_and_late_joiners_until_it_is_removed() {
    let [a, b, c] = nodes(domain());
    let mut early = watch(&c);
    let mut suppliers = [&a, &b].map(keeper);
    for value in 1..=20 {
        suppliers[value as usize % 2].send(&price("A", value)).unwrap();
        await_value(&mut early, Some(value));

        let mut late: StructuredConsumer = c.consumer("px").history().open().unwrap();
        let mut last = None;
        late.catch_up(&mut |_: &Meta, event: &StructuredEvent| last = price_of(event), LONG).unwrap();
        assert_eq!(last, Some(value));
    }
    let mut between = watch(&c);
    await_value(&mut between, Some(20));
    remove(&mut suppliers[0], "A");
    await_value(&mut early, Some(19));
    await_value(&mut between, Some(19));
    await_value(&mut watch(&c), Some(19));
}

#[test]
fn a_value_is_not_refreshed_after_a_change_that_the_filter_rejects() {
    let [a, b] = nodes(domain());
    let builder = b.consumer("px").key("symbol").filter("price > 100").max_interval(Duration::from_millis(5));
    let mut consumer: StructuredConsumer = builder.open().unwrap();
    let mut supplier = keeper(&a);
    let mut next = || price_of(consumer.recv_timeout(LONG).unwrap().event()).unwrap();
    supplier.send(&price("A", 150)).unwrap();
    assert_eq!([next(), next()], [150, 150]);

    supplier.send(&price("A", 50)).unwrap();
    supplier.send(&price("B", 200)).unwrap();
    while next() != 200 {}
    assert_eq!([(); 10].map(|()| next()), [200; 10]);
}

#[test]
fn catch_up_has_every_key_of_many_busy_suppliers() {
    const SUPPLIERS: usize = 175;
    let [a, b] = nodes(domain());
    let open = |n| a.supplier(format!("px.{n}")).key("symbol").last_values().open().unwrap();
    let mut suppliers: Vec<StructuredSupplier> = (0..SUPPLIERS).map(open).collect();
    let mut round = move || suppliers.iter_mut().for_each(|supplier| supplier.send(&price("A", 1)).unwrap());
    round();
    let is_done = AtomicBool::new(false);
    thread::scope(|scope| {
        scope.spawn(|| {
            for _ in (0..20_000).take_while(|_| !is_done.load(Relaxed)) {
                round();
                thread::park_timeout(Duration::from_millis(1));
            }
        });
        let counts = [(); 5].map(|()| {
            let mut consumer: StructuredConsumer = b.consumer("px.*").history().open().unwrap();
            let mut seen = std::collections::BTreeSet::new();
            consumer
                .catch_up(&mut |meta: &Meta, _: &StructuredEvent| _ = seen.insert(meta.source()), LONG)
                .map(|_| seen.len())
        });
        is_done.store(true, Relaxed);
        assert_eq!(counts, [Ok(SUPPLIERS); 5]);
    });
}

#[test]
fn a_late_joiner_is_told_of_the_last_values_that_their_supplier_had_no_room_for() {
    let [node] = nodes(domain());
    node.settle();
    let mut supplier = keeper(&node);
    let large = price("", 1).with_field("text", "x".repeat(15 << 20));
    for symbol in 0..19 {
        supplier.send(&large.clone().with_field("symbol", symbol)).unwrap();
    }
    // Small values take the places of all but one, so that little has to be sent.
    for symbol in 1..19 {
        supplier.send(&price("", 2).with_field("symbol", symbol)).unwrap();
    }
    let (report, losses) = mpsc::channel();
    let builder =
        node.consumer("px").history().on_loss(move |loss| _ = report.send((loss.is_history(), loss.count())));
    let mut consumer: StructuredConsumer = builder.open().unwrap();
    assert_eq!(consumer.catch_up(&mut |_: &Meta, _: &StructuredEvent| {}, LONG), Err(RecvError::Incomplete));
    assert_eq!((consumer.stats().history, losses.try_recv()), (18, Ok((true, 1))));
}

#[test]
fn a_watch_that_has_discarded_a_change_or_a_removal_gets_the_values_again() {
    let [a, b] = nodes(domain());
    let builder = b.consumer("px").key("symbol").history().capacity(1).discard(fanfare::Discard::Oldest);
    let mut watch = builder.open::<StructuredConsumer>().unwrap().watch(["A"]);
    let mut supplier = keeper(&a);
    supplier.send(&price("A", 1)).unwrap();
    await_value(&mut watch, Some(1));
    for (expected, sequenced) in [(Some(2), 3), (None, 5)] {
        match expected {
            Some(value) => supplier.send(&price("A", value)).unwrap(),
            None => remove(&mut supplier, "A"),
        }
        supplier.send(&price("B", 0)).unwrap();
        eventually(|| watch.stats().sequenced == sequenced);
        await_value(&mut watch, expected);
    }
    assert_eq!(watch.stats().discarded, 2);
}
