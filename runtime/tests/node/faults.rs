//! Small buffers, stuck handlers, silent peers, idle subjects and builds that differ.

use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use fanfare::{Flow, Node, Notice, SendError};

use crate::support::*;

#[test]
fn a_flood_keeps_within_a_socket_buffer_of_208_kib() {
    let [a, b] = nodes(domain().socket_buffer(208 * 1024).mtu(1500));
    let (consumer, mut ticks) = (consumer(&b, "t"), supplier(&a, "t"));
    ticks.wait_for_consumers(1, LONG).unwrap();
    (0..10_000).for_each(|_| ticks.timeout(LONG).blob(&[7; 1024]).unwrap());
    let sent = ticks.close().unwrap().stats;
    assert_eq!((consumer.stats().queued, consumer.stats().lost), (10_000, 0));
    assert!(sent.repairs < sent.datagrams / 20, "the buffer overflowed: {sent:?}");
}

#[test]
fn a_rate_holds_a_supplier_back_under_either_flow() {
    const RATE: usize = 200_000;
    for flow in [Flow::Slowest, Flow::Unpaced] {
        let [a, b] = nodes(domain().mtu(1500));
        let mut consumer = consumer(&b, "t");
        let mut ticks = a.supplier("t").flow(flow).rate(RATE).open::<TicksSupplier>().unwrap();
        ticks.wait_for_consumers(1, LONG).unwrap();
        let started = Instant::now();
        send(&mut ticks, 0..5000);
        let accepted = started.elapsed();
        expect(&mut consumer, 0..5000);
        let (bytes, took) = (ticks.stats().bytes as f64, started.elapsed());
        assert!(bytes <= RATE as f64 * (took.as_secs_f64() + 0.02), "{bytes} bytes in {took:?}");
        assert!(accepted > Duration::from_millis(300), "80,000 bytes were accepted in {accepted:?}");
    }
}

#[test]
fn a_handler_that_never_returns_does_not_keep_events_from_its_neighbour() {
    let [a, b] = nodes(domain());
    let stuck = b.consumer("t").capacity(10).open::<TicksConsumer>().unwrap();
    let (release, released) = mpsc::channel::<()>();
    let stuck = stuck.spawn(OnTick(move |_| _ = released.recv())).unwrap();
    let mut healthy = consumer(&b, "t");
    let mut ticks = a.supplier("t").stall_timeout(SHORT * 10).open::<TicksSupplier>().unwrap();
    ticks.wait_for_consumers(2, LONG).unwrap();
    send(&mut ticks, 0..5000);
    expect(&mut healthy, 0..5000);
    assert!(stuck.stats().lost > 0, "{:?}", stuck.stats());
    drop(release);
}

/// Shuts a node down with `shut_down`, while its sender is blocked by a peer that has fallen silent.
fn ends_in_silence(shut_down: impl FnOnce(&Node) + Send) {
    const DEADLINE: Duration = Duration::from_millis(200);
    let settings = domain().close_timeout(DEADLINE);
    let ([a], [silent]) = (nodes(settings.clone()), nodes(settings.manual()));
    eventually(|| silent.poll(SHORT).is_ok() && silent.stats().peers == 1);
    // The manual node `silent` is never polled again, so it answers nothing.
    let _consumer = silent.consumer("t").capacity(4).open::<TicksConsumer>().unwrap();
    let mut ticks = supplier(&a, "t");
    ticks.wait_for_consumers(1, LONG).unwrap();
    fill(&mut ticks, 1);
    let sender = thread::spawn(move || ticks.timeout(LONG).tick(0));
    thread::scope(|scope| scope.spawn(|| shut_down(&a)).join().unwrap());
    assert_eq!(sender.join().unwrap(), Err(SendError::Closed));
    let mut notices = a.notices();
    let vanished = std::iter::from_fn(|| notices.try_recv().ok())
        .any(|notice| matches!(notice, Notice::PeerVanished { .. }));
    assert!(!vanished, "the shutdown outlasted its deadline, and ended only when the peer expired");
}

#[test]
fn a_shutdown_from_another_thread_keeps_its_deadline_when_nothing_is_answered() {
    ends_in_silence(Node::shutdown);
}

#[test]
fn a_shutdown_from_a_handler_keeps_its_deadline_when_nothing_is_answered() {
    ends_in_silence(|node| {
        let (inner, (done, returned)) = (node.clone(), mpsc::channel());
        let handler = OnTick(move |_| {
            inner.shutdown();
            done.send(()).unwrap();
        });
        let _running = consumer(node, "stop").spawn(handler).unwrap();
        let _ = supplier(node, "stop").tick(0);
        returned.recv_timeout(LONG).unwrap();
    });
}

#[test]
#[cfg(target_os = "linux")]
fn a_hundred_idle_subjects_send_nothing_and_wake_their_nodes_a_few_times_a_second() {
    let (started, threads) = mpsc::channel();
    let hook = move |_: &str| _ = started.send(std::fs::canonicalize("/proc/thread-self").unwrap());
    // The test has a port of its own, because other tests' multicast groups on a shared port would wake the
    // nodes.
    let [a, b] = nodes(domain().port(27_621).on_thread_start(hook));
    let threads = [(); 2].map(|()| threads.recv_timeout(LONG).unwrap());
    let wakes = || {
        threads.each_ref().map(|thread| {
            let status = std::fs::read_to_string(thread.join("status")).unwrap();
            let count = status.lines().find_map(|line| line.strip_prefix("voluntary_ctxt_switches:"));
            count.unwrap().trim().parse::<u64>().unwrap()
        })
    };
    let mut consumer = consumer(&b, "idle.*");
    let mut suppliers: Vec<_> = (0..100).map(|n| supplier(&a, &format!("idle.{n}"))).collect();
    for ticks in &mut suppliers {
        send(ticks, 0..1);
        expect(&mut consumer, 0..1);
    }
    eventually(|| suppliers.iter().all(|ticks| ticks.stats().retained_bytes == 0));
    let sent = || suppliers.iter().map(|ticks| ticks.stats().heartbeats + ticks.stats().bytes).sum::<u64>();
    // Without multicast the nodes wake more often: they also send hellos to their seed, and answer each
    // other's.
    let max_wakes = if peer().is_some() { 40 } else { 15 };
    // Timers from the events above may still fire, so the test waits for one second in which the nodes are
    // quiet.
    eventually(|| {
        let (before, sent_before) = (wakes(), sent());
        assert!(consumer.recv_timeout(Duration::from_secs(1)).is_err());
        sent() == sent_before
            && wakes().iter().zip(before).all(|(after, before)| (1..=max_wakes).contains(&(after - before)))
    });
}

mod ours {
    #[fanfare::data]
    #[derive(Debug)]
    pub struct Level {
        pub price: u32,
    }

    #[fanfare::data]
    #[derive(Debug)]
    pub struct Book {
        pub best: Level,
    }

    #[fanfare::interface]
    pub trait Market {
        fn quote(&mut self, bid: f64, ask: f64);
        fn book(&mut self, book: Book);
        fn close_of_day(&mut self);
    }
}

mod theirs {
    #[fanfare::data]
    #[derive(Debug)]
    pub struct Level {
        pub price: f32,
    }

    #[fanfare::data]
    #[derive(Debug)]
    pub struct Book {
        pub best: Level,
    }

    #[fanfare::interface]
    pub trait Market {
        fn quote(&mut self, ask: f64, bid: f64);
        fn book(&mut self, book: Book);
        fn close_of_day(&mut self);
    }
}

#[test]
fn swapped_fields_are_read_by_name_and_a_changed_nested_one_is_named() {
    let [a, b] = nodes(domain());
    let mut consumer = b.consumer("m").open::<ours::MarketConsumer>().unwrap();
    let mut market = a.supplier("m").open::<theirs::MarketSupplier>().unwrap();
    market.quote(2.0, 1.0).unwrap();
    market.book(theirs::Book { best: theirs::Level { price: 1.5 } }).unwrap();
    market.close_of_day().unwrap();
    assert!(matches!(
        consumer.recv_timeout(LONG).unwrap().event(),
        ours::MarketEvent::Quote { bid: 1.0, ask: 2.0 }
    ));
    assert!(matches!(consumer.recv_timeout(LONG).unwrap().event(), ours::MarketEvent::CloseOfDay { .. }));
    assert_eq!((consumer.stats().invalid, consumer.stats().delivered), (1, 2));
    for node in [&a, &b] {
        notice(node, |notice| {
            matches!(notice, Notice::SchemaMismatch { detail, .. } if detail.contains("book.best.price"))
                .then_some(())
        });
    }
}
