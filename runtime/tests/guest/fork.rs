//! The child of a fork, with its parent's handles.

use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use fanfare::supplier::Pulled;
use fanfare::{NodeBuilder, StructuredEvent, StructuredSupplier};

use crate::alone;
use crate::support::*;

/// Runs `work` in a child, to which it gives a copy of `handles`. Returns the parent's.
#[allow(unsafe_code)]
fn in_child<T>(handles: T, work: impl FnOnce(T)) -> T {
    let mut status = 0;
    // SAFETY: the child never returns into the test harness, and an alarm ends it if it hangs.
    unsafe {
        let child = libc::fork();
        if child == 0 {
            libc::alarm(LONG.as_secs() as u32);
            libc::_exit(catch_unwind(AssertUnwindSafe(|| work(handles))).is_err().into());
        }
        assert_eq!(libc::waitpid(child, &mut status, 0), child);
    }
    assert_eq!(status, 0, "the child has failed or hung");
    handles
}

#[track_caller]
fn assert_refused<T>(result: Result<T, impl Display>) {
    assert!(result.is_err_and(|error| error.to_string().contains("after a fork")));
}

fn use_and_drop_in_a_child(settings: NodeBuilder) {
    let _turn = alone();
    let [node] = nodes(settings);
    let (mut receiver, mut ticks) = (consumer(&node, "t"), supplier(&node, "t"));
    let running = consumer(&node, "t").spawn(Vec::new()).unwrap();
    let pulling = supplier(&node, "p").pull(SHORT, |_| Ok(Pulled::Nothing)).unwrap();
    let _responder = node.consumer("r").replies().open::<fanfare::StructuredConsumer>().unwrap();
    let mut caller = node.supplier("r").open::<StructuredSupplier>().unwrap();
    let replies = caller.request(&StructuredEvent::default()).unwrap();
    let others = (
        consumer(&node, "b").batches(2, SHORT),
        node.directory("#").unwrap(),
        node.notices(),
        replies,
        caller,
    );
    // The fork comes in the middle of a burst, and of a batch.
    send(&mut ticks, 0..100);
    expect(&mut receiver, 0..50);
    send(&mut ticks, 100..200);

    let handles = in_child((node, receiver, ticks, running, pulling, others), drop);
    let (_node, mut receiver, mut ticks, running, _pulling, _others) = in_child(handles, |handles| {
        let (node, mut receiver, mut ticks, running, pulling, others) = handles;
        let (mut batches, mut directory, mut notices, mut replies, _caller) = others;
        assert_refused(ticks.tick(999));
        assert_refused(ticks.sequence().commit());
        assert_refused(ticks.flush());
        assert_refused(ticks.sync(LONG));
        assert_refused(ticks.wait_for_consumers(1, LONG));
        assert_eq!(ticks.stats().sequenced + receiver.stats().delivered + node.stats().peers, 0);
        assert_refused(ticks.close());
        assert_refused(receiver.recv());
        assert_refused(receiver.dispatch(&mut Vec::new(), LONG));
        assert_refused(receiver.add_pattern("u"));
        assert_refused(receiver.set_filter("n = 1"));
        receiver.leave();
        assert_refused(receiver.watch([1]).recv());
        assert_refused(batches.recv());
        assert_refused(running.stop());
        assert_refused(pulling.stop());
        assert_refused(replies.first(LONG));
        assert_refused(directory.try_recv());
        assert!(directory.nodes().is_empty());
        assert_refused(notices.try_recv());
        assert_refused(node.supplier("t").open::<TicksSupplier>());
        assert_refused(node.consumer("t").open::<TicksConsumer>());
        assert_refused(node.directory("#"));
        assert_refused(node.poll(Duration::ZERO));
        node.settle();
        node.shutdown();

        let [own] = nodes(domain());
        let mut receiver = consumer(&own, "t");
        send(&mut supplier(&own, "t"), 0..10);
        expect(&mut receiver, 0..10);
    });

    send(&mut ticks, 200..300);
    assert_eq!(ticks.close().unwrap().consumers, 2);
    expect(&mut receiver, 50..300);
    assert!(running.stop().unwrap().into_iter().eq(0..300));
}

#[test]
fn inherited_handles_fail_and_drop_without_effect() {
    use_and_drop_in_a_child(domain());
}

#[test]
fn so_do_those_of_a_manual_node() {
    use_and_drop_in_a_child(domain().manual());
}
