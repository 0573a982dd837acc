//! A consumer of a supplier on a pattern sees each event by its own subject.

use std::sync::mpsc;
use std::time::Duration;

use fanfare::{
    Discard, Key, Node, Notice, Order, RawConsumer, RawEvent, StructuredConsumer, StructuredEvent,
    StructuredSupplier,
};

use crate::support::*;

pub fn send_on(ticks: &mut TicksSupplier, events: &[(&str, u64)]) {
    for (subject, n) in events {
        ticks.to(subject).tick(*n).unwrap();
    }
}

#[track_caller]
pub fn expect_on(consumer: &mut TicksConsumer, events: &[(&str, u64)]) {
    for expected in events {
        let received = consumer.recv_timeout(LONG).unwrap();
        assert_eq!((received.meta().subject(), number(&received)), *expected);
        assert_eq!(received.meta().missed(), 0);
    }
}

#[test]
fn each_event_has_its_own_subject_whatever_its_length_or_script() {
    let [a, b] = nodes(domain());
    let long = format!("m.{}", "x".repeat(254));
    let events = [("m.a", 0), (long.as_str(), 1), ("m", 2), ("m.é.b", 3), ("m.b.c", 4)];
    let mut all = consumer(&b, "#");
    let mut raw = b.consumer("m.#").open::<RawConsumer>().unwrap();
    let mut ticks = supplier(&a, "m.#");
    send_on(&mut ticks, &events);
    ticks.close().unwrap();

    // Events that are kept do not share a subject.
    let kept: Vec<_> = std::iter::from_fn(|| all.try_recv().ok()).collect();
    assert!(kept.iter().map(|event| (event.meta().subject(), number(event))).eq(events));
    assert!(kept.iter().all(|event| event.meta().supplier_subject() == "m.#"));
    let mut stored = Vec::new();
    while stored.len() < events.len() {
        assert!(raw.dispatch(&mut |event: &RawEvent| stored.push(event.to_bytes()), LONG).unwrap() > 0);
    }
    for (bytes, (subject, _)) in stored.iter().zip(events) {
        assert_eq!(RawEvent::from_bytes(bytes).unwrap().meta().subject(), subject);
    }
}

#[test]
fn an_event_that_only_others_match_counts_as_filtered() {
    let [a, b] = nodes(domain());
    let mut all = consumer(&b, "can.#");
    let mut some = b.consumer("can.*.608").pattern("can.1.7").open::<TicksConsumer>().unwrap();
    let mut ticks = supplier(&a, "can.*.*");
    let events = [("can.0.608", 0), ("can.0.7", 1), ("can.1.7", 2), ("can.1.608", 3), ("can.1.9", 4)];
    send_on(&mut ticks, &events);
    ticks.close().unwrap();
    expect_on(&mut all, &events);
    assert_eq!(drain(&mut some), [0, 2, 3]);
    assert_eq!((some.stats().filtered, some.stats().lost), (2, 0));
}

#[test]
fn an_event_on_several_subjects_comes_once_by_the_first_that_matches() {
    let [a, b] = nodes(domain());
    let mut all = consumer(&b, "m.*");
    let mut later =
        b.consumer("m.c").pattern("m.b").filter("$subject = 'm.b'").open::<TicksConsumer>().unwrap();
    let mut ticks = supplier(&a, "m.*");
    ticks.to_each(["m.a", "m.b", "m.c"]).tick(0).unwrap();
    ticks.to_each(["m.c", "m.b"]).tick(1).unwrap();
    ticks.close().unwrap();

    expect_on(&mut all, &[("m.a", 0), ("m.c", 1)]);
    let received = later.recv_timeout(LONG).unwrap();
    assert_eq!(received.meta().subject(), "m.b");
    assert!(received.meta().subjects().eq(["m.a", "m.b", "m.c"]));
    assert!(drain(&mut all).is_empty() && drain(&mut later).is_empty());
}

fn queued_subjects(consumer: &mut StructuredConsumer) -> Vec<String> {
    std::iter::from_fn(|| consumer.try_recv().ok()).map(|event| event.meta().subject().into()).collect()
}

#[test]
fn keys_and_rules_go_by_the_subject_of_each_event() {
    let [a, b] = nodes(domain());
    let mut conflated = b.consumer("m.*").key("id").conflate().open().unwrap();
    let mut paced = b.consumer("m.*").key("id").min_interval(Duration::from_secs(3600)).open().unwrap();
    let ranked = b.consumer("m.*").order(Order::Priority).priority_for("$subject = 'm.b'", 5);
    let mut ranked = ranked.open().unwrap();
    let mut supplier = a.supplier("m.*").open::<StructuredSupplier>().unwrap();
    for subject in ["m.a", "m.b", "m.a"] {
        supplier.to(subject).send(&StructuredEvent::new("f", "t").with_field("id", 1)).unwrap();
    }
    supplier.close().unwrap();
    assert_eq!(queued_subjects(&mut conflated), ["m.a", "m.b"]);
    assert_eq!(queued_subjects(&mut paced), ["m.a", "m.b"]);
    assert_eq!(queued_subjects(&mut ranked), ["m.b", "m.a", "m.a"]);
}

#[test]
fn a_dead_letter_has_the_subject_of_its_event() {
    let [node] = nodes(domain());
    let (report, letters) = mpsc::channel();
    let mut consumer: TicksConsumer = node
        .consumer("m.*")
        .capacity(1)
        .discard(Discard::Oldest)
        .on_dead_letter(move |letter| report.send(letter.event.meta().subject().to_owned()).unwrap())
        .open()
        .unwrap();
    let mut ticks = supplier(&node, "m.*");
    send_on(&mut ticks, &[("m.a", 0), ("m.b", 1), ("m.c", 2)]);
    ticks.close().unwrap();
    assert_eq!(drain(&mut consumer), [2]);
    assert!(letters.try_iter().eq(["m.a", "m.b"]));
}

#[test]
fn history_is_matched_by_subject() {
    let [a, b] = nodes(domain());
    let mut ticks = a.supplier("m.*").history(10).open::<TicksSupplier>().unwrap();
    send_on(&mut ticks, &[("m.a", 0), ("m.b", 1), ("m.a", 2)]);
    let mut late = b.consumer("m.a").history().open::<TicksConsumer>().unwrap();
    send_on(&mut ticks, &[("m.a", 3)]);
    expect_on(&mut late, &[("m.a", 0), ("m.a", 2), ("m.a", 3)]);
}

#[test]
fn a_subject_that_has_its_own_key_is_not_taken_from_a_wider_stream() {
    let settings = domain().keys([Key::from([1; 32])]);
    let a = settings.clone().open().unwrap();
    let b: Node = settings.subject_keys("m.secret", [Key::from([2; 32])]).open().unwrap();
    let mut all = consumer(&b, "m.*");
    let mut ticks = supplier(&a, "m.*");
    send_on(&mut ticks, &[("m.secret", 0), ("m.open", 1), ("m.secret", 2)]);
    ticks.close().unwrap();
    assert_eq!(drain(&mut all), [1]);
    assert_eq!(all.stats().invalid, 2);
    let mut mismatches = 0;
    notice(&b, |notice| {
        mismatches += usize::from(matches!(notice, Notice::KeyMismatch { .. }));
        matches!(notice, Notice::SupplierClosed { .. }).then_some(())
    });
    assert_eq!(mismatches, 1);
}

#[test]
fn a_directory_lists_a_supplier_whose_pattern_overlaps_its_own() {
    let [a, b] = nodes(domain());
    let _suppliers = [supplier(&a, "m.#"), supplier(&a, "n.#")];
    let directory = b.directory("*.x").unwrap();
    assert_eq!(directory.suppliers().len(), 2);
    let directory = b.directory("m.x").unwrap();
    assert!(directory.suppliers().iter().map(|supplier| &supplier.subject).eq(["m.#"]));
}

#[test]
fn a_supplier_on_a_pattern_counts_against_max_suppliers_for_each_of_its_subjects() {
    let [a, b] = nodes(domain().max_suppliers("m.#", 1));
    a.settle();
    let mut all = consumer(&b, "m.*");
    let [first, mut second] = ["m.*", "m.a"].map(|subject| supplier(&a, subject));
    notice(&a, |notice| matches!(notice, Notice::NotAdmitted { .. }).then_some(()));
    first.close().unwrap();
    second.wait_for_consumers(1, LONG).unwrap();
    send(&mut second, 0..1);
    expect(&mut all, 0..1);
}

/// The subjects and the field `n` of each queued event.
fn queued_values(consumer: &mut StructuredConsumer) -> Vec<String> {
    let events = std::iter::from_fn(|| consumer.try_recv().ok());
    let describe = |event: &StructuredEvent, subjects: Vec<&str>| {
        format!("{} {}", subjects.join("+"), event.fields()["n"].as_i64().unwrap())
    };
    events.map(|event| describe(event.event(), event.meta().subjects().collect())).collect()
}

/// What a conflating and a paced consumer of `m.*` get of events with one key, on the subjects of each text.
fn conflated_and_paced(events: &[&str]) -> [Vec<String>; 2] {
    let [a, b] = nodes(domain());
    let conflated = b.consumer("m.*").key("id").conflate();
    let paced = b.consumer("m.*").key("id").min_interval(Duration::from_secs(3600));
    let mut consumers: [StructuredConsumer; 2] = [conflated, paced].map(|builder| builder.open().unwrap());
    let mut supplier = a.supplier("m.*").open::<StructuredSupplier>().unwrap();
    for (n, subjects) in (0..).zip(events) {
        let event = StructuredEvent::new("f", "t").with_field("id", 1).with_field("n", n);
        supplier.to_each(subjects.split('+')).send(&event).unwrap();
    }
    supplier.close().unwrap();
    consumers.each_mut().map(queued_values)
}

#[test]
fn an_event_of_several_subjects_is_replaced_only_by_one_of_the_same_subjects() {
    let [conflated, paced] = conflated_and_paced(&["m.a+m.b", "m.a+m.b", "m.a+m.b", "m.a"]);
    assert_eq!(conflated, ["m.a+m.b 2", "m.a 3"]);
    assert_eq!(paced, ["m.a+m.b 0", "m.a+m.b 2", "m.a 3"]);
}

#[test]
fn the_newest_value_of_each_subject_comes_last_although_events_share_subjects() {
    let [conflated, paced] = conflated_and_paced(&["m.b", "m.b", "m.a+m.b", "m.b"]);
    assert_eq!(conflated, ["m.a+m.b 2", "m.b 3"]);
    assert_eq!(paced, ["m.b 0", "m.b 1", "m.a+m.b 2", "m.b 3"]);
}

#[test]
fn a_pattern_neither_evades_nor_uses_up_the_max_suppliers_of_one_of_its_subjects() {
    let domain = domain();
    let [a, b] = [domain.clone(), domain.max_suppliers("m.a", 1)].map(|builder| builder.open().unwrap());
    let mut all = consumer(&b, "m.*");
    let mut wide = supplier(&a, "m.*");
    wide.wait_for_consumers(1, LONG).unwrap();
    wide.to("m.a").tick(7).unwrap();
    wide.to("m.b").tick(0).unwrap();
    expect(&mut all, 0..1);
    assert_eq!(all.stats().invalid, 1);
    notice(&b, |notice| matches!(notice, Notice::NotAdmitted { .. }).then_some(()));

    let mut own = supplier(&a, "m.a");
    own.wait_for_consumers(1, LONG).unwrap();
    send(&mut own, 1..2);
    expect(&mut all, 1..2);
}
