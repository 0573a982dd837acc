//! Suppliers that are asked for their events.

use std::sync::mpsc;
use std::time::{Duration, Instant};

use fanfare::supplier::{PullError, Pulled};

use crate::support::*;

#[test]
fn a_source_is_asked_only_while_a_consumer_has_room() {
    let [node] = nodes(domain());
    let (asked, questions) = mpsc::channel();
    let items = (0..100_000).inspect(move |n| asked.send(*n).unwrap());
    let pulling = supplier(&node, "a").pull_from(items, |ticks, n| ticks.tick(n)).unwrap();
    assert!(questions.recv_timeout(SHORT).is_err());
    let mut consumer = node.consumer("a").capacity(8).open::<TicksConsumer>().unwrap();
    expect(&mut consumer, 0..100);
    let count = std::iter::from_fn(|| questions.recv_timeout(SHORT).ok()).count();
    assert!(count < 1000, "{count}");
    let ticks = pulling.stop().unwrap();
    assert_eq!(ticks.stats().sequenced, (count + questions.try_iter().count()) as u64);
}

#[test]
fn a_source_with_nothing_is_asked_again_after_the_interval() {
    let [node] = nodes(domain());
    let mut consumer = consumer(&node, "a");
    let (mut answers, started) = ([Pulled::Nothing, Pulled::Nothing].into_iter(), Instant::now());
    let source = move |ticks: &mut TicksSupplier| match answers.next() {
        Some(answer) => Ok(answer),
        None => ticks.tick(0).map(|()| Pulled::End),
    };
    supplier(&node, "a").pull(SHORT, source).unwrap().join().unwrap();
    assert!(started.elapsed() >= 2 * SHORT);
    expect(&mut consumer, 0..1);
}

#[test]
fn a_stop_does_not_wait_for_the_interval_or_for_a_consumer() {
    let [node] = nodes(domain());
    let ticks = supplier(&node, "a").pull(Duration::MAX, |_| unreachable!()).unwrap().stop().unwrap();
    let (_consumer, (asked, questions)) = (consumer(&node, "a"), mpsc::channel());
    let pulling =
        ticks.pull(Duration::MAX, move |_| Ok(asked.send(()).map_or(Pulled::End, |()| Pulled::Nothing)));
    questions.recv_timeout(LONG).unwrap();
    pulling.unwrap().stop().unwrap().close().unwrap();
}

#[test]
fn a_panic_in_the_source_surfaces_through_the_handle() {
    let [node] = nodes(domain());
    let _consumer = consumer(&node, "a");
    let pulling = supplier(&node, "a").pull(SHORT, |_| panic!("dry")).unwrap();
    assert_eq!(pulling.join().unwrap_err(), PullError::Panicked("dry".into()));
}
