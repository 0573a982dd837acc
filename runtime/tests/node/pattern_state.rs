//! What a supplier on a pattern keeps and shares out by subject: history, last values, groups and
//! persistence.

use fanfare::{
    EventOptions, Node, Notice, StructuredConsumer, StructuredEvent, StructuredSupplier, SyncError,
};

use crate::pattern_suppliers::{expect_on, settled_pair};
use crate::support::*;

#[fanfare::interface]
trait Levels {
    fn level(&mut self, #[key] side: u8, n: u64);
}

fn late(node: &Node, pattern: &str) -> TicksConsumer {
    node.consumer(pattern).history().open().unwrap()
}

/// The ticks that a late joiner on `pattern` gets as history.
fn history_of(node: &Node, pattern: &str) -> Vec<u64> {
    let mut handled = Vec::new();
    let mut consumer = late(node, pattern);
    consumer.catch_up(&mut handled, LONG).unwrap();
    assert_eq!(consumer.stats().history, handled.len() as u64, "other history was transferred");
    handled
}

fn member(node: &Node, pattern: &str) -> TicksConsumer {
    node.consumer(pattern).group("g").open().unwrap()
}

#[test]
fn a_late_joiner_is_sent_only_the_history_that_it_matches() {
    let [here, there] = settled_pair();
    let mut ticks: TicksSupplier = here.supplier("m.*").history(4).open().unwrap();
    for (n, subject) in (0..).zip(["m.a", "m.b", "m.a", "m.b"]) {
        ticks.to(subject).tick(n).unwrap();
    }
    ticks.to_each(["m.c", "m.a"]).tick(4).unwrap();
    assert_eq!(history_of(&there, "m.a"), [2, 4]);
    expect_on(&mut late(&there, "#"), &[("m.b", 1), ("m.a", 2), ("m.b", 3), ("m.c", 4)]);
}

#[test]
fn last_values_keeps_one_event_for_each_subject_and_method_without_a_key() {
    let [here, there] = settled_pair();
    let mut ticks: TicksSupplier = here.supplier("m.#").last_values().open().unwrap();
    for (n, subject) in (0..).zip(["m.a", "m", "m.a", "m.b", "m", "m.c"]) {
        ticks.to(subject).tick(n).unwrap();
    }
    ticks.to("m.c").with(EventOptions::new().with_removal()).tick(9).unwrap();
    assert_eq!(history_of(&there, "#"), [2, 3, 4]);
    ticks.to("m.a").blob(&[]).unwrap();
    assert_eq!(ticks.stats().history, 4);

    let mut structured: StructuredSupplier = here.supplier("s.*").last_values().open().unwrap();
    for (subject, event_type) in [("s.a", "x"), ("s.a", "y"), ("s.b", "x"), ("s.a", "x")] {
        structured.to(subject).send(&StructuredEvent::new("f", event_type)).unwrap();
    }
    assert_eq!(structured.stats().history, 3);
}

#[test]
fn last_values_keeps_each_key_of_each_subject() {
    let [here, there] = settled_pair();
    let mut levels: LevelsSupplier = here.supplier("m.*").last_values().open().unwrap();
    for (n, (subject, side)) in (0..).zip([("m.a", 0), ("m.a", 1), ("m.b", 0), ("m.a", 0)]) {
        levels.to(subject).level(side, n).unwrap();
    }
    let mut consumer: LevelsConsumer = there.consumer("m.*").history().open().unwrap();
    for expected in 1..4 {
        let LevelsEvent::Level { n, .. } = consumer.recv_timeout(LONG).unwrap().event();
        assert_eq!(n, expected);
    }
}

#[test]
fn a_last_value_of_several_subjects_is_not_served_on_those_where_it_is_stale() {
    let [here, there] = settled_pair();
    let mut ticks: TicksSupplier = here.supplier("m.*").last_values().open().unwrap();
    ticks.to_each(["m.a", "m.b", "m.c", "m.d"]).with(EventOptions::new().with_priority(3)).tick(0).unwrap();
    assert_eq!(history_of(&there, "m.*"), [0]);

    ticks.to("m.a").tick(1).unwrap();
    ticks.to("m.b").with(EventOptions::new().with_removal()).tick(2).unwrap();
    let histories = ["m.a", "m.b", "m.c", "m.d"].map(|subject| history_of(&there, subject));
    assert_eq!(histories, [vec![1], vec![], vec![0], vec![0]]);
    let oldest = late(&there, "m.*").recv_timeout(LONG).unwrap();
    assert_eq!((oldest.meta().subject(), oldest.meta().priority()), ("m.c", 3));

    ticks.to_each(["m.d", "m.c", "m.a"]).tick(3).unwrap();
    assert_eq!((history_of(&there, "m.*"), ticks.stats().history), (vec![3], 1));
}

#[test]
fn an_added_pattern_brings_only_the_history_that_the_consumer_has_not_had() {
    let [here, there] = settled_pair();
    let mut ticks: TicksSupplier = here.supplier("m.*").history(100).open().unwrap();
    ticks.to("m.a").tick(0).unwrap();
    ticks.to("m.b").tick(1).unwrap();
    ticks.to_each(["m.b", "m.a"]).tick(2).unwrap();
    ticks.to("m.c").tick(3).unwrap();
    let mut consumer = late(&there, "m.a");
    expect_on(&mut consumer, &[("m.a", 0), ("m.a", 2)]);

    consumer.add_pattern("m.b").unwrap();
    consumer.add_pattern("m.*").unwrap();
    ticks.to("m.b").tick(4).unwrap();
    expect_on(&mut consumer, &[("m.b", 1), ("m.c", 3), ("m.b", 4)]);
}

#[test]
fn an_event_goes_to_one_of_the_members_that_match_its_subject_and_each_gets_its_turn() {
    let [here, there] = settled_pair();
    let mut members = ["m.a", "m.a", "m.b", "m.b"].map(|pattern| member(&there, pattern));
    let mut ticks = supplier(&here, "m.*");
    ticks.wait_for_consumers(4, LONG).unwrap();
    for n in 0..400 {
        ticks.to(["m.a", "m.b"][n as usize % 2]).tick(n).unwrap();
    }
    let shares = close_and_drain(ticks, members.each_mut());
    for (position, share) in (0..).zip(&shares) {
        assert!(share.len() == 100 && share.iter().all(|n| n % 2 == position / 2), "{share:?}");
    }
    let mut all = shares.concat();
    all.sort_unstable();
    assert!(all.into_iter().eq(0..400));
}

#[test]
fn a_new_member_gets_the_next_event_that_only_it_matches() {
    let [here, there] = settled_pair();
    let mut ticks = supplier(&here, "m.*");
    let mut members = Vec::new();
    for n in 0..20 {
        let subject = format!("m.{n}");
        let mut newest = member(&there, &subject);
        ticks.to(&subject).tick(n).unwrap();
        expect_on(&mut newest, &[(&subject, n)]);
        // Coming back for more acknowledges the event, which lets the next member begin.
        assert!(drain(&mut newest).is_empty());
        members.push(newest);
    }
}

#[test]
fn what_a_new_node_sends_at_once_reaches_a_member_for_every_subject() {
    let settings = domain();
    let there = settings.clone().open().unwrap();
    let mut members = ["m.a.x", "m.a.*", "m.b.*", "m.b.*"].map(|pattern| member(&there, pattern));
    let mut ticks = supplier(&settings.open().unwrap(), "m.#");
    for (n, subject) in (0..).zip(["m.a.x", "m.a.y", "m.b.x"]) {
        ticks.to(subject).tick(n).unwrap();
    }
    let mut all = Vec::new();
    eventually(|| {
        all.extend(members.each_mut().map(drain).concat());
        all.len() >= 3
    });
    ticks.close().unwrap();
    all.extend(members.each_mut().map(drain).concat());
    all.sort_unstable();
    assert_eq!(all, [0, 1, 2]);
}

#[test]
fn a_member_that_removes_its_pattern_finishes_its_events_and_can_come_back() {
    let [here, there] = settled_pair();
    let mut leaving: TicksConsumer = there.consumer("m.*").pattern("x").group("g").open().unwrap();
    let mut ticks = supplier(&here, "m.*");
    ticks.to("m.a").tick(0).unwrap();
    let mut staying = member(&there, "m.*");
    leaving.remove_pattern("m.*").unwrap();
    ticks.to("m.a").tick(1).unwrap();
    ticks.to("m.a").tick(2).unwrap();
    expect(&mut leaving, 0..1);
    assert!(drain(&mut leaving).is_empty());
    expect(&mut staying, 1..3);
    assert!(drain(&mut staying).is_empty());

    staying.add_pattern("x").unwrap();
    staying.remove_pattern("m.*").unwrap();
    leaving.add_pattern("m.b").unwrap();
    ticks.to("m.b").tick(3).unwrap();
    expect(&mut leaving, 3..4);
    assert!(drain(&mut leaving).is_empty());
    ticks.close().unwrap();
    let mut notices = here.notices();
    while let Ok(notice) = notices.try_recv() {
        assert!(!matches!(notice, Notice::PossiblyUnhandled { .. }), "{notice}");
    }
}

#[test]
fn a_recorder_counts_only_for_the_subjects_that_it_matches() {
    let [here, there] = settled_pair();
    let recorder = |pattern, log| there.consumer(pattern).recorder(log).open::<StructuredConsumer>().unwrap();
    let confirm_next = |recorder: &mut StructuredConsumer, subject| {
        let received = recorder.recv_timeout(LONG).unwrap();
        assert_eq!(received.meta().subject(), subject);
        received.meta().receipt().unwrap().confirm(1);
    };
    let mut partial = recorder("m.a", 1);
    let mut orders: StructuredSupplier = here.supplier("m.*").persistent(1).open().unwrap();
    orders.to("m.a").send(&StructuredEvent::default()).unwrap();
    confirm_next(&mut partial, "m.a");
    assert_eq!(orders.sync(LONG), Ok(()));

    orders.to("m.b").send(&StructuredEvent::default()).unwrap();
    // A recorder is handed every event of a persistent stream, and passes over those that it does not store.
    confirm_next(&mut partial, "m.b");
    assert!(matches!(orders.sync(SHORT), Err(SyncError::TooFewRecorders { found: 0, .. })));

    let mut whole = recorder("m.#", 2);
    confirm_next(&mut whole, "m.b");
    assert_eq!(orders.sync(LONG), Ok(()));
}
