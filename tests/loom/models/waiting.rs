//! The queue and the poller, between threads that wait. A lost wake-up shows as a deadlock.

use std::sync::Arc;
use std::time::Duration;

use fanfare_multicast::Time;
use loom::thread;

use crate::stand_ins::{Poller, Runner};

fn model(run: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(3);
    builder.check(run);
}

/// A manual node, and a function that blocks on it until the queue of a consumer has an event.
macro_rules! node {
    ($driver:ident) => {{
        use crate::copies::$driver::{Driver, Threading, WaitMode};
        let runner = Arc::new(Runner::default());
        let driver = Arc::new(Driver::new(Poller::new(&runner), Threading::Manual, Duration::ZERO).unwrap());
        let shared = Arc::clone(&runner);
        let receive = move |consumer: usize| {
            let take = |waker: &_| shared.queues[consumer].take(waker);
            assert_eq!(driver.block_on(&shared, Time::NEVER, WaitMode::Urgent, take), Some(()));
        };
        (runner, receive)
    }};
}

/// Another thread fills the queue of a consumer that is going to sleep on the sockets.
macro_rules! queue {
    ($driver:ident) => {
        model(|| {
            let (runner, receive) = node!($driver);
            let engine = thread::spawn(move || runner.queues[0].push());
            receive(0);
            engine.join().unwrap();
        })
    };
}

/// Two consumers wait for a datagram each, and whichever thread leaves first must leave the other polling.
macro_rules! polling {
    ($driver:ident) => {
        model(|| {
            let (runner, receive) = node!($driver);
            runner.arrive(&[0, 1]);
            let receive_too = receive.clone();
            let other = thread::spawn(move || receive_too(1));
            receive(0);
            other.join().unwrap();
        })
    };
}

#[test]
fn a_consumer_is_woken_wherever_it_is_when_its_event_is_queued() {
    queue!(driver);
}

#[test]
#[should_panic(expected = "deadlock")]
fn the_queue_needs_the_second_look_before_a_sleep() {
    queue!(driver_without_second_look);
}

#[test]
fn some_thread_polls_while_any_waits() {
    polling!(driver);
}

#[test]
#[should_panic(expected = "deadlock")]
fn polling_needs_the_hand_over() {
    polling!(driver_without_hand_over);
}
