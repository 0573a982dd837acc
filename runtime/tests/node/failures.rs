//! Handlers that fail, dead letters, and suspension.

use std::sync::mpsc;
use std::time::Duration;

use fanfare::consumer::Cause;
use fanfare::{Discard, EventOptions, Received, RecvError, Retry, StructuredConsumer, Suspend};

use crate::support::*;

#[test]
fn a_failing_handler_is_retried_in_order_and_then_given_up_on() {
    let [node] = nodes(domain());
    let mut morgue: StructuredConsumer = node.consumer("dead").open().unwrap();
    let consumer: TicksConsumer = node.consumer("a").dead_letter_subject("dead").open().unwrap();
    let ((calls, called), mut failures) = (mpsc::channel(), [0_u32, 1, 9, 0]);
    let handler = move |event: &Received<TicksConsumer>| {
        let left = &mut failures[number(event) as usize];
        calls.send(number(event)).unwrap();
        left.checked_sub(1).map_or(Ok(()), |fewer| Err(format!("{} left", std::mem::replace(left, fewer))))
    };
    let running = consumer
        .spawn_retrying(handler, Retry::attempts(3).back_off(Duration::from_millis(1), SHORT))
        .unwrap();
    send(&mut supplier(&node, "a"), 0..4);
    assert_eq!([(); 7].map(|()| called.recv_timeout(LONG).unwrap()), [0, 1, 1, 2, 2, 2, 3]);
    let letter = morgue.recv_timeout(LONG).unwrap().event().clone();
    assert!(letter.fields()["n"] == 2 && letter.header()["dead_reason"] == "given up: 7 left", "{letter:?}");
    assert_eq!((running.stats().retries, running.stats().given_up), (3, 1));
}

#[test]
fn discarded_and_expired_events_are_dead_letters_with_their_cause() {
    let ([node], (letters, posted)) = (nodes(domain()), mpsc::channel());
    let builder = node.consumer("a").capacity(1).discard(Discard::Newest);
    let post = move |letter: &fanfare::DeadLetter| {
        letters.send((letter.event.meta().sequence(), letter.cause.clone())).unwrap()
    };
    let (mut consumer, mut ticks) = (builder.on_dead_letter(post).open().unwrap(), supplier(&node, "a"));
    ticks.with(EventOptions::new().with_stop_time(std::time::UNIX_EPOCH)).tick(0).unwrap();
    send(&mut ticks, 1..3);
    ticks.close().unwrap();
    assert_eq!(drain(&mut consumer), [1]);
    assert_eq!(Vec::from_iter(posted.try_iter()), [(1, Cause::Expired), (3, Cause::Discarded)]);
}

#[test]
fn a_consumer_cannot_receive_its_own_dead_letters() {
    let refusal = domain().open().unwrap().consumer("#").dead_letter_subject("dead").open::<TicksConsumer>();
    assert!(refusal.unwrap_err().to_string().contains("its own dead letters"));
}

#[test]
fn a_suspended_consumer_keeps_or_drops_what_arrives() {
    let [node] = nodes(domain());
    let mut consumer = consumer(&node, "a");
    for (mode, ticks) in [(Suspend::Keep, 0..2), (Suspend::Drop, 2..5)] {
        consumer.suspend(mode);
        let mut supplier = supplier(&node, "a");
        send(&mut supplier, ticks);
        supplier.close().unwrap();
        assert_eq!(consumer.try_recv().unwrap_err(), RecvError::Empty);
    }
    consumer.resume();
    assert_eq!((drain(&mut consumer), consumer.stats().discarded), (vec![0, 1], 3));
}

#[test]
fn a_running_consumer_is_suspended_and_refiltered_through_its_handle() {
    let ([node], (ticks, handled)) = (nodes(domain()), mpsc::channel());
    let mut running = consumer(&node, "a").spawn(OnTick(move |n| ticks.send(n).unwrap())).unwrap();
    running.suspend(Suspend::Keep);
    running.set_filter("n > 1").unwrap();
    let mut supplier = supplier(&node, "a");
    send(&mut supplier, 0..4);
    supplier.close().unwrap();
    assert!(handled.recv_timeout(SHORT).is_err());
    running.resume();
    assert_eq!([(); 2].map(|()| handled.recv_timeout(LONG).unwrap()), [2, 3]);
}

#[test]
fn a_stop_ends_retries_that_have_no_practical_limit() {
    let ([node], (calls, called)) = (nodes(domain()), mpsc::channel());
    let handler = move |_: &Received<TicksConsumer>| calls.send(()).map_or(Ok(()), |()| Err("down"));
    let retry = Retry::attempts(1000).back_off(LONG, LONG);
    let running = consumer(&node, "a").spawn_retrying(handler, retry).unwrap();
    send(&mut supplier(&node, "a"), 0..1);
    called.recv_timeout(LONG).unwrap();
    drop(running.stop().unwrap());
    assert_eq!(called.iter().count(), 10);
}
