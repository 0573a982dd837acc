//! Opening and closing need no sleeps.

use fanfare::{Error, Notice};

use crate::support::*;

#[test]
fn the_only_event_of_a_new_supplier_arrives_whether_it_closes_or_is_dropped() {
    let [a, b] = nodes(domain());
    let mut consumer = consumer(&b, "t");
    for n in 0..200 {
        let mut ticks = supplier(&a, "t");
        send(&mut ticks, n..n + 1);
        if n % 2 == 0 {
            assert_eq!(ticks.close().unwrap().consumers, 1);
        } else {
            drop(ticks);
        }
        expect(&mut consumer, n..n + 1);
    }
    eventually(|| a.stats().streams_out + b.stats().streams_in + consumer.stats().suppliers == 0);
}

#[test]
fn the_only_event_of_a_new_node_arrives_although_the_node_is_dropped_at_once() {
    let settings = domain();
    let mut consumer = consumer(&settings.clone().open().unwrap(), "t");
    for n in 0..5 {
        send(&mut supplier(&settings.clone().open().unwrap(), "t"), n..n + 1);
        assert_eq!(consumer.try_recv().as_ref().map(number), Ok(n));
    }
}

#[test]
fn a_later_consumer_gets_the_next_event_and_no_earlier_one() {
    let [a, b] = nodes(domain());
    let mut ticks = supplier(&a, "t");
    drop(consumer(&a, "settled"));
    for beside in [None, Some(())] {
        let _earlier = beside.map(|()| consumer(&b, "t"));
        for n in 0..50 {
            send(&mut ticks, 1000..1010);
            let mut later = consumer(&b, "t");
            send(&mut ticks, n..n + 1);
            expect(&mut later, n..n + 1);
            assert_eq!(later.stats().sequenced, 1);
        }
    }
}

#[test]
fn consumers_that_come_and_go_during_a_flood_each_get_an_unbroken_run() {
    let [a, b] = nodes(domain());
    let mut ticks = supplier(&a, "t");
    let sender = std::thread::spawn(move || (0..).find(|n| ticks.tick(*n).is_err()));
    std::thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(|| {
                for _ in 0..30 {
                    let mut consumer = b.consumer("t").capacity(2000).open::<TicksConsumer>().unwrap();
                    let first = number(&consumer.recv_timeout(LONG).unwrap());
                    expect(&mut consumer, first + 1..first + 200);
                    assert_eq!(consumer.stats().lost, 0);
                }
            });
        }
    });
    a.shutdown();
    assert!(sender.join().unwrap().is_some());
}

#[test]
fn a_supplier_can_wait_for_consumers() {
    let [a, b] = nodes(domain());
    let mut ticks = supplier(&a, "t");
    let too_few = ticks.wait_for_consumers(1, SHORT);
    assert!(matches!(too_few, Err(Error::TooFewConsumers { wanted: 1, found: 0, .. })));
    let opener = std::thread::spawn(move || [consumer(&b, "t"), consumer(&b, "other"), consumer(&b, "#")]);
    assert_eq!(ticks.wait_for_consumers(2, LONG).unwrap(), 2);
    send(&mut ticks, 0..1);
    let [mut first, _, mut second] = opener.join().unwrap();
    expect(&mut first, 0..1);
    expect(&mut second, 0..1);
}

#[test]
fn a_consumer_that_is_reported_present_beside_another_gets_the_next_event() {
    let [a, b] = nodes(domain());
    let _earlier = b.consumer("t").passive().open::<TicksConsumer>().unwrap();
    let mut ticks = supplier(&a, "t");
    for n in 0..300 {
        eventually(|| ticks.stats().consumers == 1);
        let mut later = std::thread::scope(|scope| {
            let opener = scope.spawn(|| consumer(&b, "t"));
            ticks.wait_for_consumers(2, LONG).unwrap();
            send(&mut ticks, n..n + 1);
            opener.join().unwrap()
        });
        expect(&mut later, n..n + 1);
    }
}

#[test]
fn a_close_with_no_consumers_succeeds() {
    let mut ticks = supplier(&domain().open().unwrap(), "t");
    send(&mut ticks, 0..3);
    assert_eq!(ticks.close().unwrap().consumers, 0);
}

#[test]
fn a_node_that_has_shut_down_opens_nothing_and_its_peers_are_told() {
    let [a, b] = nodes(domain());
    let arrived = notice(&b, |n| if let Notice::PeerArrived { node, .. } = n { Some(node) } else { None });
    a.shutdown();
    let closed = notice(&b, |n| if let Notice::PeerClosed { node, .. } = n { Some(node) } else { None });
    assert_eq!((arrived, closed), (a.id(), a.id()));
    assert!(matches!(a.supplier("t").open::<TicksSupplier>(), Err(Error::Closed)));
    assert!(matches!(a.consumer("t").open::<TicksConsumer>(), Err(Error::Closed)));
}

#[test]
fn a_handler_can_shut_its_node_down() {
    let [node] = nodes(domain());
    let (inner, mut ticks) = (node.clone(), supplier(&node, "t"));
    let running = consumer(&node, "t").spawn(OnTick(move |_| inner.shutdown())).unwrap();
    send(&mut ticks, 0..1);
    eventually(|| running.is_finished());
    assert!(running.join().is_ok());
}
