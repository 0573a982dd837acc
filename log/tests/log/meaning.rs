//! A log keeps an event's whole meaning: its lifetime, its start time, its origin and its id.

use std::time::{Duration, Instant, UNIX_EPOCH};

use fanfare::{EventOptions, Origin, StructuredSupplier};
use fanfare_log::Speed;

use crate::support::*;

const HOUR: Duration = Duration::from_secs(3600);

fn publish_with(fixture: &Fixture, n: u64, options: EventOptions) {
    let mut ticks = fixture.persistent();
    ticks.with(options).tick(n).unwrap();
    ticks.close().unwrap();
}

#[test]
fn a_record_and_its_delivery_have_the_origin_and_the_id() {
    let fixture = Fixture::new();
    let _recorder = fixture.recorder();
    let origin = Origin::new(7.into(), 9, UNIX_EPOCH);
    publish_with(&fixture, 0, EventOptions::new().with_origin(origin).with_id("one"));

    let record = fixture.log.get(1).unwrap().unwrap();
    let mut consumer = open(durable(&fixture));
    let delivery = next(&mut consumer);
    for meta in [record.event().meta(), delivery.meta()] {
        assert_eq!((meta.origin(), meta.id().is_some()), (Some(&origin), true));
    }
}

#[test]
fn a_durable_consumer_gets_no_event_that_has_expired_and_none_before_its_start() {
    let fixture = Fixture::new();
    let _recorder = fixture.recorder();
    publish_with(&fixture, 0, EventOptions::new().with_ttl(SHORT));
    publish_with(&fixture, 1, EventOptions::new().with_delay(HOUR));
    publish_with(&fixture, 2, EventOptions::new().with_ttl(HOUR));
    let expired = Instant::now() + SHORT;
    eventually(|| Instant::now() > expired);

    let mut consumer = open(durable(&fixture));
    let living = next(&mut consumer);
    assert_eq!((number(&living), living.meta().expires().is_some(), consumer.expired()), (2, true, 1));
    living.ack();

    let sent = Instant::now();
    publish_with(&fixture, 3, EventOptions::new().with_delay(SHORT));
    assert_eq!(handle(&mut consumer, 1), [3]);
    assert!(sent.elapsed() >= SHORT);
    consumer.close().unwrap();
    assert_eq!(fixture.log.subscriptions().unwrap()[0].unacknowledged, 1);
    assert_eq!(numbers(fixture.log.query()), all(0..4));
}

#[test]
fn a_late_recorder_stores_what_a_supplier_has_kept_once() {
    for has_consumer in [false, true] {
        let fixture = Fixture::new();
        let _consumer = has_consumer.then(|| fixture.node.consumer("ticks").open::<TicksConsumer>().unwrap());
        let mut ticks: TicksSupplier = fixture.node.supplier("ticks").history(3).open().unwrap();
        fixture.node.settle();
        send(&mut ticks, 0..5);

        for last in [5, 6] {
            let recorder = fixture.recorder();
            send(&mut ticks, last..last + 1);
            eventually(|| numbers(fixture.log.query()).contains(&last));
            recorder.stop().unwrap();
        }
        assert_eq!((numbers(fixture.log.query()), fixture.gaps()), (all(2..7), vec![]));
    }
}

#[test]
fn a_replay_has_the_pace_at_which_events_were_sent_though_the_recorder_got_them_at_once() {
    let fixture = Fixture::new();
    let mut ticks = fixture.persistent();
    send(&mut ticks, 0..1);
    assert!(ticks.sync(SHORT).is_err());
    send(&mut ticks, 1..2);
    let _recorder = fixture.recorder();
    ticks.close().unwrap();

    let mut again: StructuredSupplier = fixture.node.supplier("again").open().unwrap();
    let started = Instant::now();
    assert_eq!(fixture.log.query().records().unwrap().replay(&mut again, Speed::Times(1.0)), Ok(2));
    assert!(started.elapsed() >= SHORT);
}
