//! Nodes with many suppliers of one subject each.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

use fanfare::{Node, Notice, SendError};

use crate::support::*;

fn suppliers(node: &Node, count: usize) -> Vec<TicksSupplier> {
    (0..count).map(|index| supplier(node, &format!("small.{index}"))).collect()
}

/// The notices of `node` that blame a peer or the network.
fn complaints(node: &Node) -> Vec<Notice> {
    let mut notices = node.notices();
    let is_harmless =
        |notice: &Notice| matches!(notice, Notice::PeerArrived { .. } | Notice::BufferClamped { .. });
    std::iter::from_fn(|| notices.try_recv().ok()).filter(|notice| !is_harmless(notice)).collect()
}

#[test]
fn a_heavy_stream_does_not_reach_a_node_that_consumes_only_the_light_streams_beside_it() {
    let [sender, light_node, heavy_node] = nodes(domain());
    let mut light = consumer(&light_node, "small.*");
    let mut heavy = consumer(&heavy_node, "camera");
    let mut small = suppliers(&sender, 300);
    let mut camera = supplier(&sender, "camera");
    sender.settle();

    // A frame has at least 55 datagrams, and a quiet node gets a few a second.
    let frame = vec![7; 500_000];
    let mut datagrams_from = |frames: usize| {
        let before = light_node.stats().datagrams;
        for _ in 0..frames {
            camera.timeout(LONG).blob(&frame).unwrap();
            heavy.recv_timeout(LONG).unwrap();
        }
        // The light streams share a socket with whatever else has reached their node, so this comes last.
        send(&mut small[0], 0..1);
        expect(&mut light, 0..1);
        light_node.stats().datagrams - before
    };
    // A stream counts as heavy by its rate, so on a busy machine it can be light again for a moment.
    eventually(|| datagrams_from(20) < 200);

    for supplier in &mut small {
        send(supplier, 1..2);
        expect(&mut light, 1..2);
    }
}

#[test]
fn a_consumer_of_many_busy_suppliers_opens_with_no_complaint_and_then_misses_nothing() {
    const SUPPLIERS: usize = 175;
    let settings = domain();
    let [sender, first_node] = nodes(settings.clone());
    let first = consumer(&first_node, "small.*").spawn(OnTick(|_| ())).unwrap();
    let mut busy = suppliers(&sender, SUPPLIERS);
    let is_over = AtomicBool::new(false);
    let deadline = Instant::now() + LONG;
    thread::scope(|scope| {
        scope.spawn(|| {
            let mut random = fastrand::Rng::with_seed(1);
            let mut next = [0; SUPPLIERS];
            while !is_over.load(Relaxed) && Instant::now() < deadline {
                let index = random.usize(..SUPPLIERS);
                match busy[index].timeout(Duration::from_millis(10)).tick(next[index]) {
                    Ok(()) => next[index] += 1,
                    Err(error) => assert_eq!(error, SendError::TimedOut),
                }
            }
        });
        eventually(|| first.stats().delivered > 10_000);

        let late_node = settings.open().unwrap();
        let mut late = consumer(&late_node, "small.*");
        let mut last_of = std::collections::HashMap::new();
        for _ in 0..50_000 {
            let received = late.recv_timeout(LONG).unwrap();
            let tick = number(&received);
            let last = last_of.insert(received.meta().subject().to_owned(), tick);
            assert!(last.is_none_or(|last| last + 1 == tick), "{tick} follows {last:?}");
        }
        is_over.store(true, Relaxed);
        assert_eq!((late.stats().suppliers, late.stats().lost), (SUPPLIERS as u64, 0));
        assert_eq!(complaints(&late_node), []);
        assert_eq!(complaints(&sender), []);
    });
}
