//! A manual node works on the application's threads.

use std::os::fd::AsRawFd;
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use mio::unix::SourceFd;

use crate::support::*;

#[test]
fn blocking_calls_drive_a_manual_node_which_starts_no_thread() {
    let (started, threads) = mpsc::channel();
    let [node] = nodes(domain().manual().on_thread_start(move |name| _ = started.send(name.to_owned())));
    let (mut consumer, mut ticks) = (consumer(&node, "t"), supplier(&node, "t"));
    send(&mut ticks, 0..30_000);
    assert_eq!(ticks.close().unwrap().consumers, 1);
    expect(&mut consumer, 0..30_000);
    assert!(threads.try_recv().is_err());
}

#[test]
fn several_threads_can_block_on_one_manual_node() {
    let [node] = nodes(domain().manual());
    let consumers = [(); 2].map(|()| node.consumer("t").capacity(50).open::<TicksConsumer>().unwrap());
    thread::scope(|scope| {
        for mut consumer in consumers {
            scope.spawn(move || expect(&mut consumer, 0..3000));
        }
        let mut ticks = supplier(&node, "t");
        send(&mut ticks, 0..3000);
        ticks.close().unwrap();
    });
}

#[test]
fn another_event_loop_can_host_a_manual_node() {
    let settings = domain();
    let ([a], [b]) = (nodes(settings.clone()), nodes(settings.manual()));
    let (consumer, mut host) = (consumer(&b, "t"), mio::Poll::new().unwrap());
    let (descriptor, mut events) = (b.descriptor().as_raw_fd(), mio::Events::with_capacity(1));
    host.registry().register(&mut SourceFd(&descriptor), mio::Token(0), mio::Interest::READABLE).unwrap();
    let sender = thread::spawn(move || send(&mut supplier(&a, "t"), 0..5000));
    let deadline = Instant::now() + LONG;
    while consumer.stats().queued < 5000 {
        assert!(Instant::now() < deadline, "{:?}", consumer.stats());
        host.poll(&mut events, Some(b.next_deadline())).unwrap();
        b.poll(Duration::ZERO).unwrap();
    }
    eventually(|| b.poll(Duration::ZERO).is_ok() && sender.is_finished());
    b.shutdown();
    assert!(b.poll(Duration::ZERO).is_err());
}
