//! Consumers that do not keep up are told exactly what they lost.

use std::ops::Range;
use std::sync::mpsc;
use std::time::Duration;

use fanfare::consumer::ConsumerBuilder;
use fanfare::supplier::Unfinished;
use fanfare::{Flow, Notice};

use crate::support::*;

const STALL: Duration = Duration::from_millis(500);

/// A consumer with room for ten events, and the ranges that it reports as lost.
fn small(builder: ConsumerBuilder) -> (TicksConsumer, mpsc::Receiver<Range<u64>>) {
    let (report, losses) = mpsc::channel();
    (builder.capacity(10).on_loss(move |loss| _ = report.send(loss.range())).open().unwrap(), losses)
}

#[test]
fn a_stalled_consumer_is_named_left_behind_and_told_what_it_lost() {
    let [a, b] = nodes(domain());
    let (mut slow, losses) = small(b.consumer("t"));
    let mut healthy = consumer(&b, "t");
    let mut ticks = a.supplier("t").stall_timeout(STALL).open::<TicksSupplier>().unwrap();
    ticks.wait_for_consumers(2, LONG).unwrap();
    send(&mut ticks, 1..101);
    expect(&mut healthy, 1..101);
    for node in [&a, &b] {
        let named = notice(node, |notice| match notice {
            Notice::SlowConsumer { consumer, supplier, .. } => Some((consumer, supplier)),
            _ => None,
        });
        assert_eq!(named, (slow.id(), ticks.id()));
    }
    assert_balanced(slow.stats());

    expect(&mut slow, 1..11);
    assert!(losses.try_recv().is_err(), "the loss comes after the events before it");
    send(&mut ticks, 101..103);
    let next = slow.recv_timeout(LONG).unwrap();
    assert_eq!((number(&next), next.meta().missed()), (101, 90));
    assert_eq!(slow.recv_timeout(LONG).unwrap().meta().missed(), 0);
    assert_eq!((losses.try_recv(), losses.try_recv().ok()), (Ok(11..101), None));
    assert_eq!((slow.stats().lost, slow.stats().sequenced), (90, 102));

    let error = ticks.close().unwrap_err();
    assert_eq!(error.unfinished(), [(slow.id(), Unfinished::LeftBehind)]);
    assert_eq!(error.report().consumers, 1);
    assert!(error.to_string().contains(&slow.id().to_string()), "{error}");
}

#[test]
fn a_consumer_that_was_left_behind_is_waited_for_again_once_it_keeps_up() {
    let [node] = nodes(domain());
    let (mut slow, _) = small(node.consumer("t"));
    let mut ticks = node.supplier("t").stall_timeout(STALL).open::<TicksSupplier>().unwrap();
    send(&mut ticks, 0..50);
    eventually(|| slow.stats().sequenced == 50);
    expect(&mut slow, 0..10);
    send(&mut ticks, 50..51);
    expect(&mut slow, 50..51);
    let held_back = || (0..5).any(|_| ticks.nonblocking().tick(0).is_err());
    eventually(held_back);
    assert_eq!(ticks.stats().left_behind, 1, "it is held back before any second stall");
}

#[test]
fn a_passive_consumer_is_never_waited_for_and_hears_of_trailing_loss() {
    let [a, b] = nodes(domain());
    let (mut passive, losses) = small(b.consumer("t").passive());
    let mut ticks = supplier(&a, "t");
    send(&mut ticks, 1..1001);
    ticks.close().unwrap();
    eventually(|| passive.stats().sequenced == 1000);
    expect(&mut passive, 1..11);
    assert!(passive.try_recv().is_err());
    assert_eq!((losses.try_recv(), losses.try_recv().ok()), (Ok(11..1001), None));
    assert_balanced(passive.stats());
    let noticed = notice(&b, |notice| if let Notice::Loss { loss, .. } = notice { Some(loss) } else { None });
    assert_eq!((noticed.subject(), noticed.range()), ("t", 11..1001));
}

#[test]
fn an_unpaced_supplier_waits_for_nobody_and_an_open_stream_reports_its_loss() {
    let [a, b] = nodes(domain());
    let (mut slow, losses) = small(b.consumer("t"));
    let mut ticks = a.supplier("t").flow(Flow::Unpaced).open::<TicksSupplier>().unwrap();
    send(&mut ticks, 1..5001);
    eventually(|| slow.stats().sequenced == 5000);
    expect(&mut slow, 1..11);
    assert!(slow.try_recv().is_err());
    assert_eq!(losses.try_recv(), Ok(11..5001));
    assert_balanced(slow.stats());
}

#[test]
fn every_event_of_a_flood_is_delivered_or_reported_as_missed() {
    const COUNT: u64 = 50_000;
    let [a, b] = nodes(domain().flow(Flow::Unpaced).repair_buffer(64 * 1024));
    let mut consumer = b.consumer("t").capacity(1000).open::<TicksConsumer>().unwrap();
    let mut ticks = supplier(&a, "t");
    ticks.wait_for_consumers(1, LONG).unwrap();
    let sender = std::thread::spawn(move || send(&mut ticks, 1..COUNT + 1));
    let mut last = 0;
    eventually(|| {
        while let Ok(received) = consumer.try_recv() {
            assert_eq!(number(&received), last + 1 + received.meta().missed());
            last = number(&received);
            assert_balanced(consumer.stats());
        }
        consumer.stats().delivered + consumer.stats().lost == COUNT
    });
    sender.join().unwrap();
}

#[test]
fn a_close_names_a_consumer_whose_node_does_not_answer() {
    let settings = domain();
    let ([a], [b]) = (nodes(settings.clone()), nodes(settings.manual()));
    eventually(|| b.poll(SHORT).is_ok() && b.stats().peers == 1);
    let unattended = consumer(&b, "t");
    let mut ticks = a.supplier("t").close_timeout(SHORT).open::<TicksSupplier>().unwrap();
    ticks.wait_for_consumers(1, LONG).unwrap();
    send(&mut ticks, 0..1);
    assert_eq!(ticks.close().unwrap_err().unfinished(), [(unattended.id(), Unfinished::Unacknowledged)]);
}

#[test]
fn a_supplier_that_vanishes_and_returns_leaves_an_unknown_end_and_then_loses_nothing() {
    let settings = domain();
    let ([a], [b]) = (nodes(settings.clone().manual()), nodes(settings));
    // Opening a consumer waits for the node to settle. An unsettled node would keep every event anyway.
    drop(consumer(&a, "settled"));
    let (report, losses) = mpsc::channel();
    let builder = b.consumer("t").on_loss(move |loss| _ = report.send((loss.unknown_after(), loss.range())));
    let mut consumer = builder.open::<TicksConsumer>().unwrap();
    let mut ticks = supplier(&a, "t");
    ticks.wait_for_consumers(1, LONG).unwrap();
    send(&mut ticks, 1..4);
    eventually(|| a.poll(SHORT).is_ok() && consumer.stats().queued == 3);

    // The supplier's node is manual and is not polled here, so its peer takes it to have crashed.
    notice(&b, |notice| matches!(notice, Notice::PeerVanished { .. }).then_some(()));
    expect(&mut consumer, 1..4);
    assert!(consumer.try_recv().is_err());
    assert_eq!(losses.try_recv().unwrap().0, Some(3));

    send(&mut ticks, 4..6);
    eventually(|| a.poll(SHORT).is_ok() && consumer.stats().suppliers == 1);
    send(&mut ticks, 6..7);
    eventually(|| a.poll(SHORT).is_ok() && consumer.stats().queued == 3);
    expect(&mut consumer, 4..7);
    assert!(losses.try_recv().is_err());
    assert_balanced(consumer.stats());
}
