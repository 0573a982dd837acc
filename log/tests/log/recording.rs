//! What a recorder stores, and what it says of the rest.

use std::time::{Duration, UNIX_EPOCH};

use fanfare::{EventOptions, Flow, Origin, StructuredEvent, StructuredSupplier};
use fanfare_log::{Durable, DurableConsumer, ErrorKind, Log};

use crate::support::*;

#[test]
fn typed_events_are_recorded_in_order_and_read_with_or_without_their_types() {
    let fixture = Fixture::new();
    let recorder = fixture.recorder();
    let mut ticks: TicksSupplier = fixture.node.supplier("ticks.a").open().unwrap();
    send(&mut ticks, 0..5000);
    ticks
        .with(EventOptions::new().with_priority(7).with_delay(Duration::from_secs(3600)))
        .tick(5000)
        .unwrap();
    let source = ticks.id();
    ticks.close().unwrap();
    recorder.stop().unwrap();
    let log = Log::open(fixture.log.path()).unwrap();
    let mut handler = Vec::new();
    assert_eq!(numbers(log.query()), all(0..5001));
    let last = log.get(5001).unwrap().unwrap();
    let meta = last.event().meta();
    assert_eq!(
        (meta.subject(), meta.source(), meta.sequence(), meta.priority()),
        ("ticks.a", source, 5001, 7)
    );
    assert!(last.event().dispatch::<TicksConsumer, _>(&mut handler).unwrap());
    assert_eq!(handler, [5000]);
}

#[test]
fn a_recorder_keeps_to_its_patterns_and_filter_and_a_log_has_one() {
    let fixture = Fixture::new();
    let recorder = fixture.log.record(&fixture.node, "a").pattern("b").filter("n >= 2").start().unwrap();
    assert_eq!(
        Log::open(fixture.log.path()).unwrap().record(&fixture.node, "a").start().unwrap_err().kind(),
        ErrorKind::InUse
    );
    for subject in ["a", "b", "c"] {
        let mut ticks: TicksSupplier = fixture.node.supplier(subject).filter_at_source(false).open().unwrap();
        send(&mut ticks, 0..3);
        ticks.close().unwrap();
    }
    recorder.stop().unwrap();
    assert_eq!((numbers(fixture.log.query()), fixture.gaps()), (vec![2, 2], vec![]));
}

#[test]
fn a_direct_write_has_attributes_that_filters_can_name() {
    let fixture = Fixture::new();
    let note = |n: u64, author| StructuredEvent::default().with_field("n", n).with_header("author", author);
    assert_eq!(
        [fixture.log.write("notes", &note(1, "ops")), fixture.log.write("notes", &note(2, "dev"))],
        [Ok(1), Ok(2)]
    );
    assert_eq!(numbers(fixture.log.query().filter("author = 'dev'")), [2]);
    assert_eq!(fixture.log.write("no.*", &note(3, "")).unwrap_err().kind(), ErrorKind::Invalid);
}

#[test]
fn events_that_went_by_while_the_recorder_was_down_or_the_log_was_locked_are_noted() {
    let fixture = Fixture::new();
    let recorder = fixture.recorder();
    let _other = fixture.node.consumer("ticks").open::<TicksConsumer>().unwrap();
    let mut ticks: TicksSupplier = fixture.node.supplier("ticks").open().unwrap();
    let recorded = |count| eventually(|| numbers(fixture.log.query()).len() == count);
    send(&mut ticks, 0..3);
    recorded(3);
    drop(recorder);
    send(&mut ticks, 3..10);
    let _recorder = fixture.recorder();
    send(&mut ticks, 10..11);
    recorded(4);
    fixture.log.lock().unwrap();
    send(&mut ticks, 11..16);
    eventually(|| fixture.log.status().unwrap().lost == 12);
    fixture.log.unlock().unwrap();
    send(&mut ticks, 16..17);
    recorded(5);
    let gaps = fixture.gaps();
    assert!(
        matches!(&gaps[..], [(7, down), (5, locked)] if down.contains("(4 to 10)") && locked.contains("locked")),
        "{gaps:?}"
    );
    assert_eq!(
        (numbers(fixture.log.query()), fixture.log.status().unwrap().lost),
        (vec![0, 1, 2, 10, 16], 12)
    );
}

#[test]
fn every_event_of_a_supplier_that_does_not_wait_is_recorded_or_noted_as_lost() {
    let fixture = Fixture::new();
    let recorder = fixture.recorder();
    let mut ticks: TicksSupplier = fixture.node.supplier("ticks").flow(Flow::Unpaced).open().unwrap();
    // The recorder cannot write meanwhile, so its queue overflows.
    let blocker = rusqlite::Connection::open(fixture.log.path()).unwrap();
    blocker.execute_batch("BEGIN IMMEDIATE").unwrap();
    send(&mut ticks, 0..200_000);
    let _ = ticks.close();
    drop(blocker);
    recorder.stop().unwrap();
    let status = fixture.log.status().unwrap();
    let gaps = fixture.gaps();
    assert!(status.lost > 0 && status.lost == gaps.iter().map(|gap| gap.0).sum::<u64>());
    assert_eq!(status.records - gaps.len() as u64 + status.lost, 200_000);
}

#[test]
fn loss_is_noted_in_full_without_the_notes_outgrowing_the_log_or_going_with_the_recorder() {
    const MAX_SIZE: u64 = 16 * 1024;
    let fixture = Fixture::new();
    fixture.log.configure(|settings| settings.max_size = Some(MAX_SIZE)).unwrap();
    let recorder = fixture.recorder();
    let mut consumer: DurableConsumer<TicksConsumer> =
        Durable::new(&fixture.node, "reader", "ticks.b").open_timeout(LONG).open().unwrap();
    while fixture.write(0..1, 500).is_ok() {}
    eventually(|| fixture.log.subscriptions().unwrap()[0].position == fixture.log.status().unwrap().ids.end);
    for _ in 0..150 {
        let mut ticks: TicksSupplier = fixture.node.supplier("ticks.b").open().unwrap();
        send(&mut ticks, 0..2);
        ticks.close().unwrap();
    }
    recorder.stop().unwrap();
    let status = fixture.log.status().unwrap();
    assert!(status.lost == 300 && status.size <= 2 * MAX_SIZE + 4096, "{status:?}");
    fixture.log.configure(|settings| settings.max_size = None).unwrap();
    let _recorder = fixture.recorder();
    eventually(|| consumer.recv_timeout(SHORT).unwrap().is_none() && consumer.lost() == 300);
    assert_eq!(fixture.gaps().iter().map(|gap| gap.0).sum::<u64>(), 300);
}

/// Sends ticks whose sequences at their origin are their numbers.
fn relay(supplier: &mut TicksSupplier, numbers: std::ops::Range<u64>) {
    for n in numbers {
        supplier.with(EventOptions::new().with_origin(Origin::new(7.into(), n, UNIX_EPOCH))).tick(n).unwrap();
    }
}

#[test]
fn relayed_events_are_recorded_once_and_only_what_a_relay_reports_is_a_gap() {
    let fixture = Fixture::new();
    let recorder = fixture.recorder();
    let [mut one, mut other]: [TicksSupplier; 2] =
        [(); 2].map(|()| fixture.node.supplier("ticks").open().unwrap());
    relay(&mut other, 1..3);
    relay(&mut one, 3..6);
    one.close().unwrap();
    relay(&mut other, 3..8);
    other.close().unwrap();
    let mut bridge: StructuredSupplier = fixture.node.supplier("ticks").open().unwrap();
    for first in [10, 20] {
        bridge.report_loss(Origin::new(7.into(), first, UNIX_EPOCH), 2).unwrap();
    }
    bridge.close().unwrap();
    recorder.stop().unwrap();
    let mut recorded = numbers(fixture.log.query());
    let gaps = fixture.gaps();
    recorded.sort();
    assert_eq!(recorded, all(1..8));
    assert!(
        gaps.len() == 2 && gaps.iter().all(|gap| gap.0 == 2 && gap.1.contains("a relay lost")),
        "{gaps:?}"
    );
}

#[test]
fn the_repeats_of_a_persistent_relay_are_confirmed_and_not_recorded() {
    let fixture = Fixture::new();
    let _recorder = fixture.recorder();
    for numbers in [1..5, 3..8] {
        let mut ticks = fixture.persistent();
        relay(&mut ticks, numbers);
        ticks.close().unwrap();
    }
    assert_eq!((numbers(fixture.log.query()), fixture.log.status().unwrap().repeats), (all(1..8), 2));
}
