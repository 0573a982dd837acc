//! Atomic sequences at their supplier.

use std::pin::pin;
use std::task::{Context, Poll, Waker};

use fanfare::{SendError, StructuredConsumer, StructuredEvent, StructuredSupplier, limits};

use crate::support::*;

#[test]
fn only_committed_events_are_sent() {
    let [here, there] = nodes(domain());
    let (mut consumer, mut ticks) = (consumer(&there, "a"), supplier(&here, "a"));
    ticks.sequence().tick(99).unwrap();
    ticks.tick(0).unwrap();
    let mut sequence = ticks.timeout(LONG).sequence();
    for part in [1..3, 3..20_000] {
        part.clone().for_each(|n| sequence.tick(n).unwrap());
        sequence.commit().unwrap();
    }
    sequence.commit().unwrap();
    expect(&mut consumer, 0..20_000);
    assert_eq!(ticks.close().unwrap().stats.sequenced, 20_000);
}

#[test]
fn a_commit_that_finds_no_room_sends_nothing_and_can_be_tried_again() {
    let [node] = nodes(domain());
    let mut consumer = node.consumer("a").capacity(4).open::<TicksConsumer>().unwrap();
    let mut ticks = supplier(&node, "a");
    let sent = fill(&mut ticks, 4);
    let mut sequence = ticks.sequence();
    (sent..sent + 10).for_each(|n| sequence.tick(n).unwrap());
    assert_eq!(sequence.nonblocking().commit(), Err(SendError::Full));
    assert_eq!(sequence.timeout(SHORT).commit(), Err(SendError::TimedOut));
    let cancelled = pin!(sequence.asynchronous().commit()).poll(&mut Context::from_waker(Waker::noop()));
    assert_eq!(cancelled, Poll::Pending);
    expect(&mut consumer, 0..sent);
    sequence.timeout(LONG).commit().unwrap();
    expect(&mut consumer, sent..sent + 10);
    assert_eq!(ticks.stats().sequenced, sent + 10);
}

#[test]
fn the_event_that_takes_a_sequence_over_its_limit_is_refused() {
    let [node] = nodes(domain());
    let (_consumer, mut ticks) = (consumer(&node, "a"), supplier(&node, "a"));
    let (mut sequence, half) = (ticks.sequence(), vec![0; limits::SEQUENCE_BYTES / 2]);
    sequence.blob(&half).unwrap();
    assert!(matches!(sequence.blob(&half), Err(SendError::TooLarge { limit: limits::SEQUENCE_BYTES, .. })));
    sequence.commit().unwrap();
    assert_eq!(ticks.stats().sequenced, 1);
}

#[test]
fn structured_events_can_be_staged() {
    let [node] = nodes(domain());
    let mut consumer = node.consumer("a").open::<StructuredConsumer>().unwrap();
    let mut supplier = node.supplier("a").open::<StructuredSupplier>().unwrap();
    let events = [1, 2].map(|n| StructuredEvent::default().with_field("n", n));
    let mut sequence = supplier.sequence();
    events.iter().for_each(|event| sequence.send(event).unwrap());
    sequence.commit().unwrap();
    events.iter().for_each(|event| assert_eq!(consumer.recv_timeout(LONG).unwrap().event(), event));
}
