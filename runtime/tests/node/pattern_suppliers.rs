//! A supplier on a pattern: its views, its refusals, and what it withholds.

use std::pin::pin;
use std::sync::mpsc;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, UNIX_EPOCH};

use fanfare::supplier::SubjectErrorKind;
use fanfare::{
    EventOptions, Key, Node, Notice, Origin, RawConsumer, SendError, StructuredConsumer, StructuredEvent,
    StructuredSupplier, limits,
};

use crate::support::*;

/// Two nodes, of which the first knows its peers and so withholds what nobody wants.
pub fn settled_pair() -> [Node; 2] {
    let pair = nodes(domain());
    pair[0].settle();
    pair
}

/// Checks the subject and the number of each of the next ticks.
#[track_caller]
pub fn expect_on(consumer: &mut TicksConsumer, expected: &[(&str, u64)]) {
    for &(subject, n) in expected {
        let received = consumer.recv_timeout(LONG).unwrap();
        assert_eq!((received.meta().subject(), number(&received)), (subject, n));
    }
}

#[track_caller]
fn assert_refused(result: Result<(), SendError>, kind: SubjectErrorKind, subject: &str, cause: &str) {
    let Err(SendError::Subject(error)) = result else { panic!("{result:?} is no refusal of {subject}") };
    assert_eq!((error.kind(), error.subject()), (kind, subject));
    let message = SendError::Subject(error).to_string();
    assert!(message.contains(subject) && message.contains(cause), "{message}");
}

#[test]
fn events_on_thousands_of_subjects_arrive_in_one_order_each_under_its_own_subject() {
    let [here, there] = nodes(domain());
    let (mut all, mut some) = (consumer(&there, "m.#"), consumer(&there, "m.3.*"));
    let mut ticks = supplier(&here, "m.*.*");
    let subject_of = |n: u64| format!("m.{}.{}", n % 5, n * 7919 % 8000);
    for n in 0..20_000 {
        ticks.to(&subject_of(n)).tick(n).unwrap();
    }
    for n in 0..20_000 {
        expect_on(&mut all, &[(&subject_of(n), n)]);
    }
    for n in (3..20_000).step_by(5) {
        expect_on(&mut some, &[(&subject_of(n), n)]);
    }
    assert_eq!(ticks.close().unwrap().stats.sequenced, 20_000);
}

#[test]
fn any_valid_subject_carries_an_event_of_any_size() {
    let [here, there] = nodes(domain());
    let (mut consumer, mut ticks) = (consumer(&there, "#"), supplier(&here, "m.#"));
    let longest = format!("m.{}", "𝄞".repeat(limits::SUBJECT_CHARS - 2));
    for subject in ["m", "m.a", "m.sixsix", "m.zürich.é", &longest] {
        for sent in [0, 1, 9, 5000, 300_000].map(|size| vec![7; size]) {
            ticks.to(subject).blob(&sent).unwrap();
            let received = consumer.recv_timeout(LONG).unwrap();
            assert_eq!(received.meta().subject(), subject);
            assert!(matches!(received.event(), TicksEvent::Blob { bytes } if bytes == sent));
        }
    }
}

#[test]
fn an_event_with_several_subjects_reaches_each_consumer_once() {
    let [here, there] = settled_pair();
    let (mut both, mut second) = (consumer(&there, "m.*"), consumer(&there, "m.b"));
    let mut ticks = supplier(&here, "m.*");
    let owned = vec!["m.a".to_owned(), "m.b".to_owned()];
    ticks.to_each(["m.a", "m.b", "m.a"]).tick(0).unwrap();
    ticks.to_each(&owned).tick(1).unwrap();
    ticks.to_each(&owned[..]).tick(2).unwrap();
    ticks.to_each(owned).tick(3).unwrap();
    assert_eq!(ticks.close().unwrap().stats.sequenced, 4);
    for n in 0..4 {
        expect_on(&mut both, &[("m.a", n)]);
        expect_on(&mut second, &[("m.b", n)]);
    }
    assert!(drain(&mut both).is_empty() && drain(&mut second).is_empty());
}

#[test]
fn subjects_combine_with_the_other_views_in_any_order() {
    let [here, there] = nodes(domain());
    let (mut consumer, mut ticks) = (consumer(&there, "m.#"), supplier(&here, "m.*"));
    let urgent = EventOptions::new().with_priority(9);
    ticks.to("m.a").with(urgent).timeout(LONG).tick(0).unwrap();
    ticks.timeout(LONG).with(urgent).to("m.b").tick(1).unwrap();
    for subject in ["m.a", "m.b"] {
        let received = consumer.recv_timeout(LONG).unwrap();
        assert_eq!((received.meta().subject(), received.meta().priority()), (subject, 9));
    }

    let mut outer = ticks.to_each(["m.c"]);
    outer.to("m.d").to_each(["m.e"]).nonblocking().tick(2).unwrap();
    outer.tick(3).unwrap();
    let mut view = ticks.to("m.f");
    let sent = pin!(view.asynchronous().tick(4)).poll(&mut Context::from_waker(Waker::noop()));
    assert_eq!(sent, Poll::Ready(Ok(())));
    let pulling = ticks.pull_from([("m.g", 5)], |ticks, (subject, n)| ticks.to(subject).tick(n)).unwrap();
    expect_on(&mut consumer, &[("m.e", 2), ("m.c", 3), ("m.f", 4), ("m.g", 5)]);
    pulling.join().unwrap();
}

#[test]
fn an_atomic_sequence_spans_subjects_and_leaves_out_those_that_nobody_wants() {
    let [here, there] = settled_pair();
    let mut consumer: TicksConsumer = there.consumer("m.a").pattern("m.b").open().unwrap();
    let mut ticks = supplier(&here, "m.*");
    let mut sequence = ticks.to("m.a").sequence();
    sequence.tick(0).unwrap();
    sequence.to("m.b").tick(1).unwrap();
    assert_refused(sequence.to("x").tick(9), SubjectErrorKind::Outside, "x", "outside");
    sequence.to_each(["m.c", "m.b"]).tick(2).unwrap();
    sequence.tick(3).unwrap();
    sequence.to("m.c").tick(4).unwrap();
    sequence.commit().unwrap();
    expect_on(&mut consumer, &[("m.a", 0), ("m.b", 1), ("m.b", 2), ("m.a", 3)]);
    assert_eq!((ticks.stats().sequenced, ticks.stats().withheld), (4, 1));
}

#[test]
fn structured_and_raw_events_and_loss_reports_go_on_the_subject_that_is_named() {
    let [here, there] = nodes(domain());
    let (report, losses) = mpsc::channel();
    let on_loss = move |loss: &fanfare::Loss| report.send(loss.range()).unwrap();
    let mut raw: RawConsumer = there.consumer("m.*").on_loss(on_loss).open().unwrap();
    let mut structured: StructuredSupplier = here.supplier("m.*").open().unwrap();
    structured.to("m.a").send(&StructuredEvent::untyped(1)).unwrap();
    let first = raw.recv_timeout(LONG).unwrap();
    assert_eq!(first.meta().subject(), "m.a");

    let origin = Origin::new(7.into(), 5, UNIX_EPOCH);
    structured.report_loss(origin, 3).unwrap();
    structured.to("m.b").send_raw(first.event()).unwrap();
    assert_eq!(raw.recv_timeout(LONG).unwrap().meta().subject(), "m.b");
    assert_eq!(losses.try_recv(), Ok(5..8));
}

#[test]
fn a_send_without_a_subject_or_on_a_wrong_one_is_refused_by_name() {
    use SubjectErrorKind::{Invalid, Missing, Outside, TooMany};
    let [here, there] = nodes(domain());
    let (mut consumer, mut ticks) = (consumer(&there, "#"), supplier(&here, "m.*"));
    let many: Vec<_> = (0..=limits::EVENT_SUBJECTS).map(|n| format!("m.{n}")).collect();
    // The second round finds the supplier on its fast path.
    for n in 0..2 {
        assert_refused(ticks.tick(9), Missing, "m.*", "`to(subject)`");
        assert_refused(ticks.to_each(&many[..0]).tick(9), Missing, "m.*", "no subject");
        assert_refused(ticks.to_each(&many).tick(9), TooMany, "m.*", "limit of 64");
        for subject in ["m", "m.a.b", "n.a", "mm.a"] {
            assert_refused(ticks.to(subject).tick(9), Outside, subject, "outside");
        }
        for (subject, rule) in
            [("m.", "empty level"), ("", "empty level"), ("m.*", "wildcard"), ("m.a b", "space")]
        {
            assert_refused(ticks.to(subject).tick(9), Invalid, subject, rule);
            assert_refused(ticks.to_each(["m.a", subject]).tick(9), Invalid, subject, rule);
        }
        let too_long = format!("m.{}z", "é".repeat(limits::SUBJECT_CHARS));
        let abridged = format!("m.{0}…{0}z", "é".repeat(18));
        assert_refused(ticks.to(&too_long).tick(9), Invalid, &abridged, "limit of 256");
        ticks.to_each(&many[1..]).tick(n).unwrap();
        expect_on(&mut consumer, &[("m.1", n)]);
    }
}

#[test]
fn a_supplier_of_one_subject_takes_only_that_subject() {
    let [here, there] = nodes(domain());
    let (mut consumer, mut ticks) = (consumer(&there, "#"), supplier(&here, "a"));
    assert_refused(ticks.to("b").tick(9), SubjectErrorKind::Outside, "b", "outside");
    ticks.to("a").tick(0).unwrap();
    ticks.to_each(["a", "a"]).tick(1).unwrap();
    ticks.tick(2).unwrap();
    expect_on(&mut consumer, &[("a", 0), ("a", 1), ("a", 2)]);
}

#[test]
fn a_stream_has_the_key_that_covers_its_pattern_and_refuses_subjects_with_another() {
    let keyed = domain().keys([Key::generate()]).subject_keys("m.secret.#", [Key::generate()]);
    let [here, there] = nodes(keyed.clone().subject_keys("m.secret.top", [Key::generate()]));
    let mut consumer = consumer(&there, "m.#");
    let (mut open, mut secret) = (supplier(&here, "m.#"), supplier(&here, "m.secret.*"));
    open.to("m.a").tick(0).unwrap();
    expect_on(&mut consumer, &[("m.a", 0)]);
    secret.to("m.secret.a").tick(1).unwrap();
    expect_on(&mut consumer, &[("m.secret.a", 1)]);

    let kind = SubjectErrorKind::OtherKey;
    assert_refused(open.to("m.secret.a").tick(9), kind, "m.secret.a", "encryption key");
    assert_refused(open.to_each(["m.a", "m.secret"]).tick(9), kind, "m.secret", "encryption key");
    assert_refused(secret.to("m.secret.top").tick(9), kind, "m.secret.top", "encryption key");
}

#[test]
fn a_node_without_the_key_of_a_pattern_is_denied_its_stream() {
    let settings = domain().keys([Key::generate()]);
    let here = settings.clone().subject_keys("m.#", [Key::generate()]).open().unwrap();
    let there = settings.open().unwrap();
    let (mut consumer, mut ticks) = (consumer(&there, "m.a"), supplier(&here, "m.*"));
    ticks.to("m.a").tick(0).unwrap();
    notice(&there, |notice| matches!(notice, Notice::KeyMismatch { .. }).then_some(()));
    assert_eq!((ticks.close().unwrap().consumers, drain(&mut consumer).len()), (0, 0));
}

#[test]
fn options_from_the_config_file_go_by_each_events_subject() {
    let path = std::env::temp_dir().join(format!("{}.toml", unique_name()));
    let rules = "[[subject]]\npattern = 'm.#'\npriority = 2\n\
                 [[subject]]\npattern = 'm.alarm'\npriority = 7\nttl = '1h'\n\
                 [[subject]]\npattern = 'x.alarm'\npriority = 5\n";
    std::fs::write(&path, rules).unwrap();
    let [here, there] = nodes(domain().config(&path));
    std::fs::remove_file(&path).unwrap();
    let mut consumer = consumer(&there, "#");
    let mut options_on = |ticks: &mut TicksSupplier, subject| {
        ticks.to(subject).tick(0).unwrap();
        let received = consumer.recv_timeout(LONG).unwrap();
        (received.meta().priority(), received.meta().expires().is_some())
    };

    let mut covered = supplier(&here, "m.*");
    assert_eq!(["m.a", "m.alarm"].map(|subject| options_on(&mut covered, subject)), [(2, false), (7, true)]);
    let mut plain = supplier(&here, "x.*");
    assert_eq!(["x.a", "x.alarm", "x.a"].map(|subject| options_on(&mut plain, subject).0), [0, 5, 0]);
    let mut own = here.supplier("m.*").priority(1).ttl(Duration::MAX).open().unwrap();
    assert_eq!(options_on(&mut own, "m.alarm"), (1, false));
}

#[test]
fn max_consumers_applies_only_if_its_rule_covers_the_pattern() {
    let [here, there] = nodes(domain().max_consumers("m.#", 1).max_consumers("x.a", 1));
    here.settle();
    let (limited, unlimited) = (supplier(&here, "m.*"), supplier(&here, "x.*"));
    let _consumers = ["m.a", "m.b", "x.a", "x.a"].map(|pattern| consumer(&there, pattern));
    notice(&there, |notice| matches!(notice, Notice::NotAdmitted { .. }).then_some(()));
    eventually(|| (limited.stats().consumers, unlimited.stats().consumers) == (1, 2));
}

#[test]
fn a_subject_that_no_consumer_matches_is_withheld_whatever_filter_at_source_says() {
    for filter_at_source in [true, false] {
        let [here, there] = settled_pair();
        let mut ticks: TicksSupplier =
            here.supplier("m.#").filter_at_source(filter_at_source).open().unwrap();
        let _elsewhere = consumer(&there, "x.#");
        assert!(!ticks.has_consumers());

        let singles =
            (1..1000).fold(there.consumer("m.0"), |builder, n| builder.pattern(format!("m.{}", 2 * n)));
        let mut even: TicksConsumer = singles.open().unwrap();
        let mut last: TicksConsumer = there.consumer("*.1999").filter("n > 0").open().unwrap();
        assert_eq!(ticks.wait_for_consumers(2, LONG).unwrap(), 2);
        assert!(ticks.has_consumers());
        for n in 0..2000 {
            ticks.to(&format!("m.{n}")).tick(n).unwrap();
        }
        let stats = ticks.close().unwrap().stats;
        assert_eq!((stats.sequenced, stats.withheld), (1001, 999));
        assert!(drain(&mut even).into_iter().eq((0..2000).step_by(2)));
        assert_eq!(drain(&mut last), [1999]);
    }
}

#[test]
fn filters_at_the_source_see_the_events_own_subject() {
    let [here, there] = settled_pair();
    let mut by_subject: TicksConsumer = there.consumer("m.#").filter("$subject = 'm.a'").open().unwrap();
    let mut by_number: TicksConsumer =
        there.consumer("m.b").filter("n > 2 AND $subject = 'm.b'").open().unwrap();
    let mut ticks: TicksSupplier = here.supplier("m.*").filter("$subject <> 'm.x'").open().unwrap();
    for (n, subject) in (0..).zip(["m.a", "m.b", "m.x", "m.c", "m.b"]) {
        ticks.to(subject).tick(n).unwrap();
    }
    ticks.to_each(["m.c", "m.b"]).tick(5).unwrap();
    let stats = ticks.close().unwrap().stats;
    assert_eq!((stats.sequenced, stats.withheld, stats.filtered), (3, 2, 1));
    assert_eq!((drain(&mut by_subject), drain(&mut by_number)), (vec![0], vec![4, 5]));
}

#[test]
fn what_is_withheld_follows_the_patterns_that_a_consumer_adds_and_removes() {
    let [here, there] = settled_pair();
    let (mut consumer, mut ticks) = (consumer(&there, "x"), supplier(&here, "m.*"));
    let send_on_both = |ticks: &mut TicksSupplier, n| {
        ticks.to("m.a").tick(n).unwrap();
        ticks.to("m.b").tick(n).unwrap();
        ticks.stats().withheld
    };
    assert_eq!(send_on_both(&mut ticks, 0), 2);
    consumer.add_pattern("m.a").unwrap();
    assert_eq!(send_on_both(&mut ticks, 1), 3);
    consumer.add_pattern("m.b").unwrap();
    assert_eq!(send_on_both(&mut ticks, 2), 3);
    consumer.remove_pattern("m.a").unwrap();
    assert_eq!(send_on_both(&mut ticks, 3), 4);
    expect_on(&mut consumer, &[("m.a", 1), ("m.a", 2), ("m.b", 2), ("m.b", 3)]);

    consumer.remove_pattern("m.b").unwrap();
    assert_eq!((send_on_both(&mut ticks, 4), ticks.has_consumers(), ticks.stats().consumers), (6, false, 0));
    consumer.add_pattern("m.b").unwrap();
    assert_eq!(send_on_both(&mut ticks, 5), 7);
    expect_on(&mut consumer, &[("m.b", 5)]);
    assert_eq!(ticks.close().unwrap().consumers, 1);
}

#[test]
fn a_request_is_answered_by_the_consumers_that_match_its_subject() {
    let [here, there] = nodes(domain());
    let serve = |pattern: &'static str| {
        let answer = move |meta: &fanfare::Meta, _: &StructuredEvent| {
            meta.responder().unwrap().send(&StructuredEvent::untyped(pattern));
        };
        there.consumer(pattern).replies().open::<StructuredConsumer>().unwrap().spawn(answer).unwrap()
    };
    let _servers = [serve("m.a"), serve("m.b")];
    let _monitor: StructuredConsumer = there.consumer("m.#").open().unwrap();
    let mut caller: StructuredSupplier = here.supplier("m.*").open().unwrap();
    let question = StructuredEvent::default();
    let replies = caller.to("m.b").request(&question).unwrap().all(LONG);
    assert_eq!(replies, Ok(vec![StructuredEvent::untyped("m.b")]));
    assert_eq!(caller.to_each(["m.a", "m.b"]).request(&question).unwrap().all(LONG).unwrap().len(), 2);
    assert_eq!(caller.to("m.c").request(&question).unwrap_err(), SendError::NoResponder);
}

#[test]
fn a_subject_with_a_limit_of_its_own_needs_a_supplier_of_its_own() {
    let node = domain().max_suppliers("m.a", 1).max_consumers("m.b", 1).max_consumers("#", 9).open().unwrap();
    let mut ticks = supplier(&node, "m.*");
    for subject in ["m.a", "m.b"] {
        assert_refused(ticks.to(subject).tick(0), SubjectErrorKind::OtherLimit, subject, "max_suppliers");
    }
    ticks.to("m.c").tick(0).unwrap();
}
