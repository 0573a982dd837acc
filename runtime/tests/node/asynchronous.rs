//! Async sending and receiving, on an executor that knows nothing of the library.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::{Arc, mpsc};
use std::task::{Context, Poll, Wake, Waker};
use std::thread;

use fanfare::SendError;
use futures_core::Stream;

use crate::support::*;

/// A waker that sends a message for each wake-up.
struct ChannelWaker(mpsc::Sender<()>);

impl Wake for ChannelWaker {
    fn wake(self: Arc<Self>) {
        let _ = self.0.send(());
    }
}

/// Runs `future` to its end. The future is polled again only when it is woken, so a lost wake-up fails the
/// test.
fn block_on<F: Future + Send>(future: F) -> F::Output {
    let (sender, wake_ups) = mpsc::channel();
    let waker = Waker::from(Arc::new(ChannelWaker(sender)));
    let mut future = pin!(future);
    loop {
        match future.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(output) => return output,
            Poll::Pending => wake_ups.recv_timeout(LONG).expect("the task is woken"),
        }
    }
}

#[test]
fn async_sends_reach_a_stream_through_a_small_queue_until_shutdown() {
    let [a, b] = nodes(domain());
    let mut consumer = b.consumer("t").capacity(32).open::<TicksConsumer>().unwrap();
    let sender = thread::spawn(move || {
        let mut ticks = supplier(&a, "t");
        block_on(async {
            for n in 0..2000 {
                ticks.asynchronous().tick(n).await.unwrap();
            }
        });
        ticks.close().unwrap();
        b.shutdown();
    });
    let next = || block_on(poll_fn(|context| Pin::new(&mut consumer).poll_next(context)));
    assert!(std::iter::from_fn(next).map(|received| number(&received)).eq(0..2000));
    sender.join().unwrap();
}

#[test]
fn a_cancelled_or_timed_out_send_has_sent_nothing() {
    let [node] = nodes(domain());
    let mut consumer = node.consumer("t").capacity(8).open::<TicksConsumer>().unwrap();
    let mut ticks = supplier(&node, "t");
    let sent = fill(&mut ticks, 8);
    assert!(pin!(ticks.asynchronous().tick(999)).poll(&mut Context::from_waker(Waker::noop())).is_pending());
    let mut timed = ticks.timeout(SHORT);
    assert_eq!(block_on(fanfare::supplier::asynchronous(&mut timed).tick(999)), Err(SendError::TimedOut));
    expect(&mut consumer, 0..sent);
    block_on(ticks.asynchronous().tick(sent)).unwrap();
    assert_eq!(number(&block_on(consumer.recv_async()).unwrap()), sent);
    assert_eq!(ticks.stats().sequenced, sent + 1);
}

#[test]
fn an_async_close_ends_when_the_consumer_has_everything() {
    let [here, there] = nodes(domain());
    let (mut consumer, mut ticks, mut handled) = (consumer(&there, "a"), supplier(&here, "a"), Vec::new());
    send(&mut ticks, 0..3);
    assert_eq!(block_on(ticks.close_async()).unwrap().consumers, 1);
    (0..3).for_each(|_| consumer.try_recv().unwrap().dispatch(&mut handled));
    assert_eq!(handled, [0, 1, 2]);
}
