//! A full queue holds its suppliers back, and nobody else.

use std::sync::mpsc;
use std::thread;

use fanfare::SendError;

use crate::support::*;

#[test]
fn a_full_queue_refuses_sends_until_it_has_room() {
    let [a, b] = nodes(domain());
    let mut consumer = b.consumer("t").capacity(10).open::<TicksConsumer>().unwrap();
    let mut ticks = supplier(&a, "t");
    ticks.wait_for_consumers(1, LONG).unwrap();
    assert_eq!(fill(&mut ticks, 10), 10);
    assert_eq!(ticks.nonblocking().tick(999), Err(SendError::Full));
    expect(&mut consumer, 0..10);
    send(&mut ticks, 10..15);
    expect(&mut consumer, 10..15);
}

#[test]
fn a_queue_of_one_event_loses_nothing() {
    let [a, b] = nodes(domain());
    let mut consumer = b.consumer("t").capacity(1).open::<TicksConsumer>().unwrap();
    let sender = thread::spawn(move || send(&mut supplier(&a, "t"), 0..300));
    expect(&mut consumer, 0..300);
    sender.join().unwrap();
}

#[test]
fn a_queue_without_limits_works() {
    let [node] = nodes(domain());
    let unlimited = node.consumer("t").capacity(usize::MAX).capacity_bytes(usize::MAX);
    let mut consumer = unlimited.open::<TicksConsumer>().unwrap();
    let mut ticks = supplier(&node, "t");
    send(&mut ticks, 0..70_000);
    expect(&mut consumer, 0..70_000);
}

#[test]
fn a_queue_keeps_within_its_bytes_but_admits_an_oversized_event_when_empty() {
    const BYTES: usize = 32 * 1024;
    let [a, b] = nodes(domain());
    let mut consumer = b.consumer("t").capacity_bytes(BYTES).open::<TicksConsumer>().unwrap();
    let mut ticks = supplier(&a, "t");
    ticks.wait_for_consumers(1, LONG).unwrap();
    let sent = (0..1000).take_while(|_| ticks.timeout(SHORT).blob(&[1; 1000]).is_ok()).count();
    assert!((1..100).contains(&sent), "{sent} were accepted");
    assert!(consumer.stats().queued_bytes <= BYTES as u64, "{:?}", consumer.stats());
    (0..sent).for_each(|_| drop(consumer.recv_timeout(LONG).unwrap()));
    for _ in 0..3 {
        ticks.timeout(LONG).blob(&vec![2; 10 * BYTES]).unwrap();
        let received = consumer.recv_timeout(LONG).unwrap();
        assert!(matches!(received.event(), TicksEvent::Blob { bytes } if bytes.len() == 10 * BYTES));
    }
}

#[test]
fn shutdown_releases_a_blocked_sender() {
    let [a, b] = nodes(domain());
    let mut consumer = b.consumer("t").capacity(4).open::<TicksConsumer>().unwrap();
    let mut ticks = supplier(&a, "t");
    ticks.wait_for_consumers(1, LONG).unwrap();
    let sent = fill(&mut ticks, 4);
    let sender = thread::spawn(move || (ticks.timeout(LONG).tick(999), ticks.flush()));
    a.shutdown();
    assert_eq!(sender.join().unwrap(), (Err(SendError::Closed), Err(SendError::Closed)));
    expect(&mut consumer, 0..sent);
}

#[test]
fn exactly_the_sends_that_succeed_during_shutdown_arrive() {
    let settings = domain();
    let [b] = nodes(settings.clone());
    let mut consumer = b.consumer("t").capacity(usize::MAX).open::<TicksConsumer>().unwrap();
    for a in nodes::<12>(settings) {
        let mut ticks = supplier(&a, "t");
        let sender = thread::spawn(move || (0..).find(|n| ticks.tick(*n).is_err()).unwrap());
        expect(&mut consumer, 0..1);
        a.shutdown();
        expect(&mut consumer, 1..sender.join().unwrap());
        assert!(consumer.try_recv().is_err());
    }
}

#[test]
fn a_handler_that_sends_to_its_own_full_queue_fails_rather_than_waits() {
    let [node] = nodes(domain());
    let mut consumer = node.consumer("t").capacity(4).open::<TicksConsumer>().unwrap();
    let (mut ticks, mut refusal) = (supplier(&node, "t"), None);
    send(&mut ticks, 0..1);
    let flood = |_| {
        refusal = refusal.or_else(|| (0..100).find_map(|n| ticks.timeout(LONG).tick(n).err()));
    };
    consumer.dispatch(&mut OnTick(flood), LONG).unwrap();
    assert_eq!(refusal, Some(SendError::Full));
}

#[test]
fn a_panicking_handler_ends_only_its_own_consumer() {
    let [a, b] = nodes(domain());
    let faulty = b.consumer("t").capacity(10).open::<TicksConsumer>().unwrap();
    let faulty = faulty.spawn(OnTick(|n: u64| assert!(n < 3, "too many"))).unwrap();
    let (mut healthy, mut ticks) = (consumer(&b, "t"), supplier(&a, "t"));
    send(&mut ticks, 0..1000);
    expect(&mut healthy, 0..1000);
    assert!(faulty.join().is_err_and(|panic| panic.to_string().contains("too many")));
    assert_eq!(ticks.close().unwrap().consumers, 1);
}

#[test]
fn a_stopped_consumer_holds_nobody_back_while_its_handler_is_stuck() {
    let [a, b] = nodes(domain());
    let (entered, inside) = mpsc::channel();
    let (_release, released) = mpsc::channel::<()>();
    let stuck = b.consumer("t").capacity(10).open::<TicksConsumer>().unwrap();
    let stuck = stuck.spawn(OnTick(move |_| _ = (entered.send(()), released.recv()))).unwrap();
    let (mut healthy, mut ticks) = (consumer(&b, "t"), supplier(&a, "t"));
    send(&mut ticks, 0..1);
    inside.recv_timeout(LONG).unwrap();
    drop(stuck);
    send(&mut ticks, 1..1000);
    expect(&mut healthy, 0..1000);
}

#[test]
fn a_consumer_that_leaves_releases_its_supplier_and_is_no_error() {
    let [a, b] = nodes(domain());
    let consumer = b.consumer("t").capacity(4).open::<TicksConsumer>().unwrap();
    let mut ticks = supplier(&a, "t");
    ticks.wait_for_consumers(1, LONG).unwrap();
    let sent = fill(&mut ticks, 4);
    drop((consumer, b));
    send(&mut ticks, sent..1000);
    assert_eq!(ticks.close().unwrap().consumers, 0);
}
