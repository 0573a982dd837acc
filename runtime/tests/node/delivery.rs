//! Events arrive once, whole and in order, with segmentation offload and without it.

use std::collections::HashMap;
use std::thread;
use std::time::{Duration, Instant};

use fanfare::{NodeBuilder, SendError, limits};

use crate::support::*;

macro_rules! on_every_path {
    ($($test:ident)*) => {$(
        mod $test {
            use super::domain;

            #[test]
            fn with_offload() {
                super::$test(domain().offload(true));
            }

            #[test]
            fn without_offload() {
                super::$test(domain().offload(false));
            }

            #[test]
            fn with_an_ethernet_mtu() {
                super::$test(domain().mtu(1500));
            }
        }
    )*};
}

on_every_path! {
    a_burst_arrives_in_order
    every_consumer_gets_every_suppliers_events_in_order
    events_around_the_size_of_a_datagram_arrive_whole
    the_largest_event_arrives_and_one_byte_more_is_refused
}

fn a_burst_arrives_in_order(settings: NodeBuilder) {
    const COUNT: u64 = 100_000;
    let [a, b] = nodes(settings);
    let (mut consumer, mut ticks) = (consumer(&b, "t"), supplier(&a, "t"));
    let receiver = thread::spawn(move || {
        expect(&mut consumer, 0..COUNT);
        consumer
    });
    send(&mut ticks, 0..COUNT);
    let report = ticks.close().unwrap();
    assert_eq!((report.consumers, report.stats.sequenced), (1, COUNT));
    let stats = receiver.join().unwrap().stats();
    assert_eq!((stats.sequenced, stats.delivered), (COUNT, COUNT));
    assert_balanced(stats);
}

fn every_consumer_gets_every_suppliers_events_in_order(settings: NodeBuilder) {
    const EACH: u64 = 2000;
    let nodes: [_; 3] = nodes(settings);
    let four = || nodes.iter().cycle().take(4);
    let open = |node: &fanfare::Node| node.consumer("t.*").capacity(500).open::<TicksConsumer>().unwrap();
    let mut consumers: Vec<_> = four().map(open).collect();
    thread::scope(|scope| {
        for (index, node) in four().enumerate() {
            scope.spawn(move || {
                let mut ticks = supplier(node, &format!("t.{}", index / 2));
                send(&mut ticks, 0..EACH);
                assert_eq!(ticks.close().unwrap().consumers, 4);
            });
        }
        for consumer in &mut consumers {
            scope.spawn(move || {
                let mut counts = HashMap::<_, u64>::new();
                for _ in 0..4 * EACH {
                    let received = consumer.recv_timeout(LONG).unwrap();
                    let count = counts.entry(received.meta().source()).or_default();
                    assert_eq!((number(&received), received.meta().sequence()), (*count, *count + 1));
                    *count += 1;
                }
                assert_balanced(consumer.stats());
            });
        }
    });
}

fn content(size: usize) -> Vec<u8> {
    let mut bytes = (0..251).collect::<Vec<u8>>().repeat(size / 251 + 1);
    bytes.truncate(size);
    bytes
}

#[track_caller]
fn expect_blob(consumer: &mut TicksConsumer, sent: &[u8]) {
    let received = consumer.recv_timeout(LONG).unwrap();
    assert!(matches!(received.event(), TicksEvent::Blob { bytes } if bytes == sent), "{} bytes", sent.len());
}

fn events_around_the_size_of_a_datagram_arrive_whole(settings: NodeBuilder) {
    let [a, b] = nodes(settings);
    let (mut consumer, mut ticks) = (consumer(&b, "t"), supplier(&a, "t"));
    let sizes = || (0..20).chain(1380..1480).chain(8880..8980).chain((65_400..65_600).step_by(7));
    sizes().for_each(|size| ticks.timeout(LONG).blob(&content(size)).unwrap());
    sizes().for_each(|size| expect_blob(&mut consumer, &content(size)));
}

fn the_largest_event_arrives_and_one_byte_more_is_refused(settings: NodeBuilder) {
    let [a, b] = nodes(settings);
    let (mut consumer, mut ticks) = (consumer(&b, "t"), supplier(&a, "t"));
    let bytes = content(limits::EVENT_BYTES + 1);
    let refusal = ticks.blob(&bytes).unwrap_err();
    assert!(matches!(refusal, SendError::TooLarge { size, limit, .. } if size > limit && limit == 16 << 20));
    ticks.blob(&bytes[1..]).unwrap();
    send(&mut ticks, 0..1);
    expect_blob(&mut consumer, &bytes[1..]);
    expect(&mut consumer, 0..1);
    assert_eq!(ticks.close().unwrap().stats.sequenced, 2);
}

#[test]
fn a_batch_is_held_until_it_is_full_or_flushed() {
    let [a, b] = nodes(domain());
    let mut consumer = consumer(&b, "t");
    let mut ticks = a.supplier("t").batch(5, Duration::MAX).open::<TicksSupplier>().unwrap();
    ticks.wait_for_consumers(1, LONG).unwrap();
    send(&mut ticks, 0..4);
    assert!(consumer.recv_timeout(SHORT).is_err());
    send(&mut ticks, 4..5);
    expect(&mut consumer, 0..5);
    send(&mut ticks, 5..7);
    assert!(consumer.recv_timeout(SHORT).is_err());
    ticks.flush().unwrap();
    expect(&mut consumer, 5..7);
    send(&mut ticks, 7..8);
    ticks.close().unwrap();
    expect(&mut consumer, 7..8);
}

#[test]
fn a_batch_leaves_after_its_delay() {
    const DELAY: Duration = Duration::from_millis(200);
    let [a, b] = nodes(domain());
    let mut consumer = consumer(&b, "t");
    let mut ticks = a.supplier("t").batch(usize::MAX, DELAY).open::<TicksSupplier>().unwrap();
    // The time that the consumer takes to join must not count as the batch's delay.
    ticks.wait_for_consumers(1, LONG).unwrap();
    // The second batch shows that each batch has a delay of its own.
    for batch in [0..3, 3..6] {
        let started = Instant::now();
        send(&mut ticks, batch.clone());
        expect(&mut consumer, batch.start..batch.start + 1);
        let held = started.elapsed();
        assert!(held >= DELAY, "the batch {batch:?} left after only {held:?}");
        expect(&mut consumer, batch.start + 1..batch.end);
    }
}

#[test]
fn a_batch_larger_than_the_queue_does_not_jam() {
    let [a, b] = nodes(domain());
    let mut consumer = b.consumer("t").capacity(3).open::<TicksConsumer>().unwrap();
    let mut ticks = a.supplier("t").batch(100, Duration::MAX).open::<TicksSupplier>().unwrap();
    ticks.wait_for_consumers(1, LONG).unwrap();
    let sender = thread::spawn(move || send(&mut ticks, 0..50));
    expect(&mut consumer, 0..50);
    sender.join().unwrap();
}
