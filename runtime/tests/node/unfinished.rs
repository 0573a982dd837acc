//! Work that a consumer has been given and does not finish.

use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use fanfare::supplier::{ReplyError, Unfinished};
use fanfare::{EventOptions, Meta, Node, StructuredConsumer, StructuredEvent, StructuredSupplier, limits};

use crate::support::*;

fn responder(node: &Node) -> StructuredConsumer {
    node.consumer("ask").replies().open().unwrap()
}

fn caller(node: &Node) -> StructuredSupplier {
    let mut caller: StructuredSupplier = node.supplier("ask").open().unwrap();
    caller.wait_for_consumers(1, LONG).unwrap();
    caller
}

#[test]
fn a_request_that_is_dropped_fails_its_call_at_once() {
    let [a, b] = nodes(domain());
    let (mut responder, mut caller) = (responder(&b), caller(&a));
    let mut replies = caller.request(&StructuredEvent::default()).unwrap();
    drop(responder.recv_timeout(LONG).unwrap());
    assert_eq!(replies.first(LONG), Err(ReplyError::Gone));
}

#[test]
fn a_responder_that_has_left_still_replies_to_what_it_had() {
    let [a, b] = nodes(domain());
    let (mut responder, mut caller) = (responder(&b), caller(&a));
    let [mut answered, mut queued] = [(); 2].map(|()| caller.request(&StructuredEvent::default()).unwrap());
    eventually(|| responder.stats().queued == 2);
    responder.leave();
    eventually(|| caller.stats().consumers == 0);

    let pending = responder.recv_timeout(LONG).unwrap().meta().responder().unwrap();
    drop(responder);
    assert_eq!(queued.first(LONG), Err(ReplyError::Gone));
    let reply = StructuredEvent::new("late", "reply");
    pending.send(&reply);
    assert_eq!(answered.first(LONG), Ok(reply));
}

#[test]
fn a_handler_that_waits_for_its_own_reply_gets_an_error_at_once() {
    let [node] = nodes(domain());
    let (mut responder, mut caller) = (responder(&node), caller(&node));
    caller.send(&StructuredEvent::default()).unwrap();
    let mut results = Vec::new();
    let mut ask_once = |_: &Meta, _: &StructuredEvent| {
        if results.is_empty() {
            results.push(caller.request(&StructuredEvent::default()).unwrap().first(LONG));
        }
    };
    responder.dispatch(&mut ask_once, LONG).unwrap();
    assert_eq!(results, [Err(ReplyError::OwnHandler)]);
}

#[test]
fn a_queue_that_never_discards_takes_more_delayed_events_than_it_can_hold_at_once() {
    let count = limits::HELD_EVENTS as u64 + 20_000;
    let [a, b] = nodes(domain().stall_timeout(Duration::from_millis(500)));
    let mut consumer: TicksConsumer = b.consumer("t").capacity(1000).open().unwrap();
    let delayed = EventOptions::new().with_delay(Duration::from_secs(3));
    let mut ticks: TicksSupplier = a.supplier("t").options(delayed).open().unwrap();
    ticks.wait_for_consumers(1, LONG).unwrap();
    thread::scope(|scope| {
        scope.spawn(|| send(&mut ticks, 0..count));
        let mut numbers: Vec<_> = (0..count).map(|_| number(&consumer.recv_timeout(LONG).unwrap())).collect();
        numbers.sort_unstable();
        assert!(numbers.into_iter().eq(0..count));
    });
    assert_eq!((consumer.stats().discarded, consumer.stats().lost), (0, 0));
}

#[test]
fn what_a_dropped_member_was_given_goes_to_the_next_marked_as_redelivered() {
    let [b] = nodes(domain().domain("redelivery").port(27_622));
    let member = || b.consumer("t").group("g").open::<TicksConsumer>().unwrap();
    let mut first = member();
    // A new node sends its first events before it knows who will own them.
    let [a] = nodes(domain().domain("redelivery").port(27_622));
    let mut ticks = supplier(&a, "t");
    send(&mut ticks, 0..10);
    expect(&mut first, 0..3);
    send(&mut ticks, 10..20);

    let mut second = member();
    let (report, closed) = mpsc::channel();
    thread::spawn(move || _ = report.send(ticks.close()));
    drop(first);
    for n in 3..20 {
        let received = second.recv_timeout(LONG).unwrap();
        assert_eq!((number(&received), received.meta().is_redelivered()), (n, true));
    }
    assert!(closed.try_recv().is_err(), "the close has ended before the last event was handled");
    assert!(second.try_recv().is_err());
    closed.recv_timeout(LONG).unwrap().unwrap();
    assert_eq!(second.stats().redelivered, 17);
}

#[test]
fn a_close_fails_if_the_last_member_has_left_events_unhandled() {
    let [a, b] = nodes(domain());
    let member: TicksConsumer = b.consumer("t").group("g").open().unwrap();
    let mut ticks = supplier(&a, "t");
    send(&mut ticks, 0..10);
    eventually(|| member.stats().queued == 10);
    let id = member.id();
    drop(member);
    assert_eq!(ticks.close().unwrap_err().unfinished(), [(id, Unfinished::Unhandled)]);
}
