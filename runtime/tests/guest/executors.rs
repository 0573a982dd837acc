//! Tasks share their thread, and come and go.

use std::cell::Cell;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Wake, Waker};
use std::time::Duration;

use crate::support::*;
use crate::{alone, must_return};

/// Runs `flood` on tokio's current-thread runtime beside a timer of 1 ms. Returns the most steps that the flood took
/// between two polls of the timer's task, and how often the timer fired.
fn beside_a_timer(flood: impl AsyncFnOnce(&Cell<u64>)) -> (u64, u64) {
    let (steps, longest, ticks) = (Cell::new(0), Cell::new(0), Cell::new(0));
    tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap().block_on(async {
        let mut interval = tokio::time::interval(Duration::from_millis(1));
        interval.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Skip);
        let timer = std::future::poll_fn(|context| {
            longest.set(longest.get().max(steps.take()));
            while interval.poll_tick(context).is_ready() {
                ticks.set(ticks.get() + 1);
            }
            std::task::Poll::<()>::Pending
        });
        tokio::select! {
            biased;
            () = timer => {}
            () = flood(&steps) => {}
        }
    });
    (longest.get().max(steps.get()), ticks.get())
}

#[test]
fn a_flood_of_sends_and_receives_leaves_a_timer_on_its_thread_running() {
    const EVENTS: u64 = 30_000;
    let _turn = alone();
    let [node] = nodes(domain());
    let mut single = consumer(&node, "t");
    let mut batches = consumer(&node, "t").batches(8, Duration::ZERO);
    let mut ticks = supplier(&node, "t");
    let sends = beside_a_timer(async |steps| {
        for n in 0..EVENTS {
            ticks.asynchronous().tick(n).await.unwrap();
            steps.set(steps.get() + 1);
        }
    });
    ticks.close().unwrap();
    let receives = beside_a_timer(async |steps| {
        for n in 0..EVENTS {
            assert_eq!(number(&single.recv_async().await.unwrap()), n);
            steps.set(steps.get() + 1);
        }
    });
    let in_batches = beside_a_timer(async |steps| {
        for _ in 0..EVENTS / 8 {
            steps.set(batches.recv_async().await.unwrap().len() as u64 + steps.get());
        }
    });
    for (longest, ticks) in [sends, receives, in_batches] {
        assert!(longest <= 128 && ticks > 1, "{longest} events in a row, and {ticks} ticks");
    }
}

/// A task that owns a `T`.
struct Task<T>(#[allow(dead_code, reason = "it is there to be dropped")] T);

impl<T> Wake for Task<T> {
    fn wake(self: Arc<Self>) {}
}

#[test]
fn the_node_keeps_no_waker_of_a_reader_of_notices_that_is_gone() {
    let _turn = alone();
    let node = domain().manual().open().unwrap();
    let mut notices = node.notices();
    while notices.try_recv().is_ok() {}
    let task = Arc::new(Task(()));
    let waker = Waker::from(Arc::clone(&task));
    assert!(pin!(notices.clone().recv_async()).poll(&mut Context::from_waker(&waker)).is_pending());
    drop(waker);
    assert_eq!(Arc::strong_count(&task), 1);
}

#[test]
fn a_task_that_the_reactor_drops_with_the_last_handle_closes_its_supplier() {
    let _turn = alone();
    must_return(|| {
        let [node, peer, leaver] = nodes(domain());
        let mut receiver = consumer(&peer, "t");
        let mut ticks = node.supplier("t").batch(100, LONG * 2).open::<TicksSupplier>().unwrap();
        send(&mut ticks, 0..10);
        let (mut notices, id) = (node.notices(), node.id());
        node.settle();
        while notices.try_recv().is_ok() {}
        let waker = Waker::from(Arc::new(Task(std::sync::Mutex::new((ticks, node)))));
        while pin!(notices.recv_async()).poll(&mut Context::from_waker(&waker)).is_ready() {}
        drop(waker);
        // Its departure is a notice.
        drop(leaver);
        expect(&mut receiver, 0..10);
        notice(&peer, |notice| {
            matches!(notice, fanfare::Notice::PeerClosed { node, .. } if node == id).then_some(())
        });
        assert!(notices.count() > 0);
    });
}
