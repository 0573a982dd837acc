//! The counters of a whole domain.

use std::time::Duration;

use fanfare::directory::{Holder, NodeReport, Survey};
use fanfare::{Directory, Discard, Key, Node};

use crate::support::*;

#[track_caller]
fn report<'a>(survey: &'a Survey, node: &Node) -> &'a NodeReport {
    survey.nodes.iter().find(|report| report.id == node.id()).expect("the node has answered")
}

/// The consumers and nodes that hold back the suppliers of the nodes that answer within `timeout`.
fn holders(directory: &Directory, timeout: Duration) -> Vec<Holder> {
    let suppliers = directory.survey(timeout).nodes.into_iter().flat_map(|node| node.suppliers);
    suppliers.flat_map(|supplier| supplier.holders).collect()
}

#[test]
fn a_survey_has_the_counters_that_each_node_supplier_and_consumer_has_itself() {
    let [watcher, here, there] = nodes(domain());
    let mut consumer: TicksConsumer = there.consumer("a.*").pattern("b").capacity(500).open().unwrap();
    let mut ticks = supplier(&here, "a.x");
    send(&mut ticks, 0..100);
    expect(&mut consumer, 0..100);
    let survey = watcher.directory("#").unwrap().survey(LONG);
    assert_eq!((survey.nodes.len(), survey.silent.len()), (3, 0));
    let (supplying, consuming) = (report(&survey, &here), report(&survey, &there));
    assert!(supplying.program.starts_with("node-") && supplying.pid == std::process::id());
    assert_eq!((supplying.stats.peers, supplying.stats.offload), (2, here.stats().offload));
    let ([sent], [received]) = (&*supplying.suppliers, &*consuming.consumers) else { panic!("{survey:?}") };
    assert_eq!(
        (sent.id, &*sent.subject, sent.stats.sequenced, sent.holders.len()),
        (ticks.id(), "a.x", 100, 0)
    );
    assert_eq!((received.id, received.stats), (consumer.id(), consumer.stats()));
    assert_eq!((received.patterns.join(" "), received.capacity, received.lag), ("a.* b".to_owned(), 500, 0));
}

#[test]
fn of_several_consumers_on_a_node_the_full_one_that_is_waited_for_is_named_until_it_has_room() {
    let [watcher, here, there] = nodes(domain());
    let small = || there.consumer("a").capacity(50);
    let mut full: TicksConsumer = small().open().unwrap();
    let _roomy = consumer(&there, "a");
    let _passive: TicksConsumer = small().passive().open().unwrap();
    let _discarding: TicksConsumer = small().discard(Discard::Oldest).open().unwrap();
    let (mut ticks, directory) = (supplier(&here, "a"), watcher.directory("#").unwrap());
    let sent = fill(&mut ticks, 50);
    eventually(|| holders(&directory, LONG) == [Holder::Consumer(full.id())]);
    eventually(|| report(&directory.survey(LONG), &there).consumers[0].lag == sent);
    expect(&mut full, 0..sent);
    eventually(|| holders(&directory, LONG).is_empty());
    assert_eq!(report(&directory.survey(LONG), &there).consumers[0].lag, 0);
}

#[test]
fn lag_includes_the_events_that_wait_in_front_of_a_full_queue() {
    let [here, there] = nodes(domain());
    let consumer: TicksConsumer = there.consumer("a").capacity(4).open().unwrap();
    // Each supplier may send one event, however small the queue is.
    let mut suppliers = [(); 10].map(|()| supplier(&here, "a"));
    suppliers.iter_mut().for_each(|ticks| send(ticks, 0..1));
    let directory = here.directory("#").unwrap();
    eventually(|| report(&directory.survey(LONG), &there).consumers[0].lag == 10);
    assert_eq!(consumer.stats().queued, 4);
}

#[test]
fn a_node_that_stops_is_silent_and_is_named_as_holding_its_supplier_back_until_it_runs_again() {
    let settings = domain();
    let (here, there) = (settings.clone().open().unwrap(), settings.manual().open().unwrap());
    let (mut ticks, directory) = (supplier(&here, "a"), here.directory("#").unwrap());
    let _consumer = consumer(&there, "a");
    eventually(|| there.poll(Duration::ZERO).is_ok() && ticks.stats().consumers == 1);
    // The blob exceeds the transport's window, but fits the consumer's queue. So the node is what holds the
    // supplier back, and not the consumer.
    ticks.timeout(LONG).blob(&vec![0; 8 << 20]).unwrap();
    eventually(|| holders(&directory, SHORT) == [Holder::Node(there.id())]);
    assert!(directory.survey(SHORT).silent.iter().any(|node| node.id == there.id()));
    std::thread::scope(|scope| {
        let watching = scope.spawn(|| {
            eventually(|| holders(&directory, LONG).is_empty());
            assert_eq!(directory.survey(LONG).nodes.len(), 2);
        });
        while !watching.is_finished() {
            there.poll(SHORT).unwrap();
        }
    });
}

#[test]
fn an_answer_of_many_pages_has_each_supplier_and_consumer_once_also_for_surveys_that_overlap() {
    let [watcher, here] = nodes(domain());
    let consumers: Vec<_> = (0..150).map(|n| consumer(&here, &format!("in.{n}"))).collect();
    let suppliers: Vec<_> = (0..300).map(|n| supplier(&here, &format!("out.{n}"))).collect();
    let expected = (suppliers.len(), consumers.len());
    let count = || {
        let survey = watcher.directory("#").unwrap().survey(LONG);
        (report(&survey, &here).suppliers.len(), report(&survey, &here).consumers.len())
    };
    std::thread::scope(|scope| {
        let threads = [(); 3].map(|()| scope.spawn(count));
        assert_eq!(threads.map(|thread| thread.join().unwrap()), [expected; 3]);
    });
}

#[test]
fn a_survey_has_exactly_what_its_directory_lists_whether_or_not_a_subject_has_its_own_key() {
    let settings = domain().keys([Key::from([1; 32])]);
    let watcher = settings.clone().open().unwrap();
    let here = settings.subject_keys("a.secret", [Key::from([2; 32])]).open().unwrap();
    let _suppliers = ["a.open", "a.secret", "b", "_fanfare.x"].map(|subject| supplier(&here, subject));
    let _consumers = ["a.*", "b"].map(|pattern| consumer(&here, pattern));
    for (pattern, counts) in [("a.#", (2, 1)), ("#", (3, 2)), ("c", (0, 0))] {
        let directory = watcher.directory(pattern).unwrap();
        let survey = directory.survey(LONG);
        let NodeReport { suppliers, consumers, .. } = report(&survey, &here);
        assert!(suppliers.iter().map(|one| one.id).eq(directory.suppliers().iter().map(|one| one.id)));
        assert!(consumers.iter().map(|one| one.id).eq(directory.consumers().iter().map(|one| one.id)));
        assert_eq!((suppliers.len(), consumers.len()), counts);
    }
}

#[test]
fn a_node_that_has_closed_is_in_no_survey_and_its_own_surveys_do_not_wait() {
    let [here, there] = nodes(domain());
    let [ours, theirs] = [&here, &there].map(|node| node.directory("#").unwrap());
    eventually(|| ours.survey(LONG).nodes.len() == 2);
    there.shutdown();
    eventually(|| ours.nodes().len() == 1);
    let survey = ours.survey(LONG);
    assert_eq!((survey.nodes.len(), survey.silent.len()), (1, 0));
    assert!(theirs.survey(Duration::MAX).nodes.is_empty());
}
