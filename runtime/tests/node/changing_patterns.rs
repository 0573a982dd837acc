//! An open consumer adds and removes patterns, with no gap and no repeat in what it keeps.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::mpsc;

use fanfare::directory::Change;
use fanfare::{Error, limits};

use crate::pattern_consumers::{expect_on, send_on};
use crate::support::*;

#[test]
fn an_added_pattern_brings_what_is_sent_from_then_on_and_nothing_twice() {
    let [a, b] = nodes(domain());
    let _all = consumer(&b, "#");
    let mut changing = consumer(&b, "m.a");
    let (mut many, mut single) = (supplier(&a, "m.*"), supplier(&a, "n"));
    send_on(&mut many, &[("m.a", 0), ("m.b", 1)]);
    expect_on(&mut changing, &[("m.a", 0)]);
    for pattern in ["m.b", "m.b", "*.a", "n"] {
        changing.add_pattern(pattern).unwrap();
    }
    send_on(&mut many, &[("m.b", 2), ("m.c", 3), ("m.a", 4)]);
    many.close().unwrap();
    send(&mut single, 5..6);
    single.close().unwrap();
    assert_eq!(drain(&mut changing), [2, 4, 5]);
}

#[test]
fn a_removed_pattern_brings_nothing_more_and_what_was_queued_stays() {
    let [a, b] = nodes(domain());
    let _all = consumer(&b, "#");
    let mut changing = b.consumer("m.a").pattern("m.b").open::<TicksConsumer>().unwrap();
    let mut ticks = supplier(&a, "m.*");
    send_on(&mut ticks, &[("m.a", 0), ("m.b", 1)]);
    eventually(|| changing.stats().queued == 2);
    changing.remove_pattern("m.a").unwrap();
    send_on(&mut ticks, &[("m.a", 2), ("m.b", 3)]);
    ticks.close().unwrap();
    assert_eq!(drain(&mut changing), [0, 1, 3]);
    assert_eq!(changing.stats().lost, 0);
}

#[test]
fn without_its_last_pattern_a_consumer_has_no_stream_until_it_adds_one() {
    for offered in ["m.a", "m.*"] {
        let [a, b] = nodes(domain());
        let mut changing = consumer(&b, "m.a");
        let mut ticks = supplier(&a, offered);
        let mut send_tick =
            |n| if offered == "m.a" { ticks.tick(n) } else { ticks.to("m.a").tick(n) }.unwrap();
        for round in 0..5 {
            send_tick(round);
            expect_on(&mut changing, &[("m.a", round)]);
            changing.remove_pattern("m.a").unwrap();
            assert_eq!((changing.stats().suppliers, b.stats().streams_in), (0, 0));
            send_tick(99);
            changing.add_pattern("m.a").unwrap();
        }
        ticks.close().unwrap();
        assert!(drain(&mut changing).is_empty());
        assert_eq!((changing.stats().lost, changing.stats().vanished), (0, 0));
    }
}

#[test]
fn a_change_that_cannot_be_made_is_refused_with_its_cause() {
    let [node] = nodes(domain());
    let cause = |result: Result<(), Error>| result.unwrap_err().to_string();
    let mut one = node.consumer("m.*").dead_letter_subject("dead").open::<TicksConsumer>().unwrap();
    assert!(cause(one.remove_pattern("m.a")).contains("does not have the pattern \"m.a\""));
    assert!(cause(one.add_pattern("m..a")).contains("empty level"));
    assert!(cause(one.add_pattern("*")).contains("its own dead letters"));

    let builder =
        (1..limits::PATTERNS).fold(node.consumer("s.0"), |builder, n| builder.pattern(format!("s.{n}")));
    let mut full = builder.open::<TicksConsumer>().unwrap();
    assert!(cause(full.add_pattern("t")).contains("the limit"));
    full.add_pattern("s.0").unwrap();
    full.remove_pattern("s.0").unwrap();
    full.add_pattern("t").unwrap();
}

#[test]
fn a_spawned_consumer_changes_its_filter_and_its_patterns_in_turn() {
    let [a, b] = nodes(domain());
    let _all = consumer(&b, "#");
    let (report, got) = mpsc::channel();
    let mut running = consumer(&b, "m.a").spawn(OnTick(move |n| report.send(n).unwrap())).unwrap();
    let (mut many, mut single) = (supplier(&a, "m.*"), supplier(&a, "n"));
    running.set_filter("n >= 10").unwrap();
    running.add_pattern("m.b").unwrap();
    running.add_pattern("n").unwrap();
    send(&mut single, 9..11);
    assert_eq!(got.recv_timeout(LONG), Ok(10));
    send_on(&mut many, &[("m.b", 1), ("m.b", 11)]);
    assert_eq!(got.recv_timeout(LONG), Ok(11));
    running.remove_pattern("m.a").unwrap();
    running.set_filter("n < 10").unwrap();
    send_on(&mut many, &[("m.a", 2), ("m.b", 12), ("m.b", 3)]);
    assert_eq!(got.recv_timeout(LONG), Ok(3));
}

#[test]
fn a_node_that_is_met_during_or_after_a_change_goes_by_the_new_patterns() {
    let settings = domain();
    let [b] = nodes(settings.clone());
    let mut changing = consumer(&b, "m.a");
    let meeting = std::thread::spawn(move || settings.open().unwrap());
    changing.add_pattern("m.b").unwrap();
    changing.remove_pattern("m.a").unwrap();
    let a = meeting.join().unwrap();
    a.settle();
    let mut ticks = supplier(&a, "m.*");
    send_on(&mut ticks, &[("m.a", 0), ("m.b", 1)]);
    expect_on(&mut changing, &[("m.b", 1)]);
}

#[test]
fn changes_during_a_busy_stream_leave_no_gap_and_no_repeat() {
    const MAX_EVENTS: u64 = 200_000;
    let [a, b] = nodes(domain());
    let mut ticks = supplier(&a, "m.*");
    let mut changing = consumer(&b, "m.0").spawn(Vec::new()).unwrap();
    // Even ticks are on `m.0`, and odd ones on `m.1`.
    let (begun, is_done) = (AtomicU64::new(0), AtomicBool::new(false));
    let (mut owed, mut barred) = (Vec::new(), Vec::new());
    std::thread::scope(|scope| {
        scope.spawn(|| {
            for n in (0..MAX_EVENTS).take_while(|_| !is_done.load(SeqCst)) {
                begun.store(n + 1, SeqCst);
                ticks.to(["m.0", "m.1"][n as usize % 2]).tick(n).unwrap();
            }
            ticks.close().unwrap();
        });
        let next_events = || {
            let first = begun.load(SeqCst);
            eventually(|| begun.load(SeqCst) >= MAX_EVENTS.min(first + 50));
            first..begun.load(SeqCst) - 1
        };
        for _ in 0..20 {
            changing.add_pattern("m.1").unwrap();
            owed.push(next_events());
            changing.remove_pattern("m.1").unwrap();
            barred.push(next_events());
        }
        is_done.store(true, SeqCst);
    });
    assert_eq!(changing.stats().lost, 0);
    let got = changing.stop().unwrap();
    assert!(got.is_sorted_by(|one, next| one < next));
    assert!(got.iter().copied().filter(|n| n % 2 == 0).eq((0..begun.into_inner()).step_by(2)));
    assert!(owed.into_iter().flatten().all(|n| got.binary_search(&n).is_ok()));
    assert!(barred.into_iter().flatten().all(|n| n % 2 == 0 || got.binary_search(&n).is_err()));
}

#[test]
fn an_added_pattern_brings_its_history_before_its_live_events() {
    let [a, b] = nodes(domain());
    let mut ticks = a.supplier("m.*").history(10).open::<TicksSupplier>().unwrap();
    send_on(&mut ticks, &[("m.a", 0), ("m.b", 1), ("m.c", 2)]);
    let mut changing = b.consumer("m.a").history().open::<TicksConsumer>().unwrap();
    changing.add_pattern("m.b").unwrap();
    changing.add_pattern("m.*").unwrap();
    send_on(&mut ticks, &[("m.c", 3)]);
    expect_on(&mut changing, &[("m.a", 0), ("m.b", 1), ("m.c", 2), ("m.c", 3)]);
    ticks.close().unwrap();
    assert!(drain(&mut changing).is_empty());
    assert_eq!((changing.stats().catching_up, changing.stats().history_lost), (0, 0));
}

#[test]
fn a_consumer_that_wants_history_adds_a_pattern_of_a_supplier_that_keeps_none() {
    let [a, b] = nodes(domain());
    let mut ticks = supplier(&a, "m.*");
    let mut changing = b.consumer("m.a").history().open::<TicksConsumer>().unwrap();
    changing.add_pattern("m.b").unwrap();
    send_on(&mut ticks, &[("m.b", 0)]);
    expect_on(&mut changing, &[("m.b", 0)]);
    assert_eq!(changing.stats().catching_up, 0);
}

#[test]
fn the_history_of_a_pattern_that_is_added_again_follows_the_older_events_in_the_queue() {
    // With the second pattern the consumer keeps the stream meanwhile, and with the first it does not.
    for other in ["n", "m.b"] {
        let [a, b] = nodes(domain());
        let mut ticks = a.supplier("m.*").last_values().open::<TicksSupplier>().unwrap();
        let mut changing = b.consumer("m.a").pattern(other).history().open::<TicksConsumer>().unwrap();
        send_on(&mut ticks, &[("m.a", 0)]);
        eventually(|| changing.stats().queued == 1);
        changing.remove_pattern("m.a").unwrap();
        send_on(&mut ticks, &[("m.a", 1)]);
        changing.add_pattern("m.a").unwrap();
        send_on(&mut ticks, &[("m.a", 2)]);
        ticks.close().unwrap();
        let got = drain(&mut changing);
        assert!(got == [0, 1, 2] || got == [0, 2], "{got:?}");
    }
}

#[test]
fn a_member_that_removes_its_pattern_first_gets_what_it_was_given() {
    let [a, b, c] = nodes(domain());
    let [mut leaving, mut staying] =
        [&b, &c].map(|node| node.consumer("m").group("g").open::<TicksConsumer>().unwrap());
    let mut ticks = supplier(&a, "m");
    ticks.wait_for_consumers(2, LONG).unwrap();
    let mut got = Vec::new();
    let mut receive_until = |count: usize, members: [&mut TicksConsumer; 2]| {
        let [one, other] = members;
        eventually(|| {
            got.extend(drain(one).into_iter().chain(drain(other)));
            got.len() >= count
        });
    };
    send(&mut ticks, 0..100);
    leaving.remove_pattern("m").unwrap();
    send(&mut ticks, 100..200);
    receive_until(200, [&mut leaving, &mut staying]);
    eventually(|| b.stats().streams_in == 0);
    assert!(leaving.stats().delivered <= 100);

    leaving.add_pattern("m").unwrap();
    send(&mut ticks, 200..300);
    receive_until(300, [&mut leaving, &mut staying]);

    // The member comes back before it has handled its earlier events.
    send(&mut ticks, 300..400);
    leaving.remove_pattern("m").unwrap();
    send(&mut ticks, 400..500);
    leaving.add_pattern("m").unwrap();
    send(&mut ticks, 500..600);
    receive_until(600, [&mut leaving, &mut staying]);
    drop(staying);
    eventually(|| ticks.stats().consumers == 1);
    send(&mut ticks, 600..610);
    expect(&mut leaving, 600..610);
    got.sort_unstable();
    assert!(got.into_iter().eq(0..600));
    assert_eq!(leaving.stats().lost, 0);
}

#[test]
fn demand_follows_the_patterns() {
    let [a, b] = nodes(domain());
    let mut directory = a.directory("m.#").unwrap();
    let mut changing = b.consumer("m.a").open::<fanfare::StructuredConsumer>().unwrap();
    changing.add_pattern("m.b").unwrap();
    changing.remove_pattern("m.a").unwrap();
    let changes = [(); 3].map(|()| match directory.recv_timeout(LONG).unwrap() {
        Change::Demanded(topic) => format!("+{}", topic.subject()),
        Change::Abandoned(topic) => format!("-{}", topic.subject()),
        other => panic!("{other:?}"),
    });
    assert_eq!(changes, ["+m.a", "+m.b", "-m.a"]);
    assert_eq!(directory.consumers()[0].patterns, ["m.b"]);
}
