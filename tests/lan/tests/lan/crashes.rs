//! Processes that are killed or stopped, and cables that are pulled.

use std::ops::Range;
use std::time::Duration;

use fanfare_test_process::{Ended, Process, Signal};
use serde_json::json;

use crate::network::{Lan, on_lan};

fn events(numbers: Range<u64>) -> String {
    numbers.map(|n| format!("{}\n", json!({"n": n, "text": "x".repeat(500)}))).collect()
}

#[track_caller]
fn expect(sub: &mut Process, numbers: Range<u64>) {
    for n in numbers {
        assert_eq!(sub.line(), json!({"n": n}).to_string());
    }
}

/// A `pub` on host 1 and a `sub` on each of hosts 2 and 3, which have got events 0 to 2.
fn running(lan: &Lan, settings: &str) -> (Process, [Process; 2]) {
    let config = lan.file("crashes.toml", settings);
    let start = |host, line| Process::start(lan.fanfare(host, line).env("FANFARE_CONFIG", &config));
    let mut subs = [2, 3].map(|host| start(host, "sub x --select n --stats").listening());
    let publisher = start(1, "pub x --wait-for 2 --stats").feed(&events(0..3));
    subs.iter_mut().for_each(|sub| expect(sub, 0..3));
    (publisher, subs)
}

/// Sends events from `next` on, until each of `subs` has printed one of them.
fn until_heard(mut publisher: Process, subs: &mut [Process], next: u64) -> Process {
    let mut numbers = next..;
    for sub in subs {
        let is_new =
            |line: &str| serde_json::from_str::<serde_json::Value>(line).unwrap()["n"].as_u64() >= Some(next);
        loop {
            match sub.line_within(Duration::from_millis(50)) {
                Some(line) if is_new(line) => break,
                Some(_) => {}
                None => publisher = publisher.feed(&numbers.next().map(|n| events(n..n + 1)).unwrap()),
            }
        }
    }
    publisher
}

/// Ends `sub`, and checks that it printed in order and accounts for all that `publisher` sent.
#[track_caller]
fn accounted(sub: Process, publisher: &Ended) -> Ended {
    let sub = sub.signal(Signal::INT).wait();
    let numbers: Vec<_> = sub.values().iter().map(|value| value["n"].as_u64().unwrap()).collect();
    assert!(numbers.is_sorted_by(|a, b| a < b), "{numbers:?}");
    assert_eq!(sub.counter("delivered"), numbers.len() as u64);
    assert_eq!(
        sub.counter("delivered") + sub.counter("lost"),
        publisher.counter("sequenced"),
        "{:#?}",
        sub.err
    );
    sub
}

#[test]
#[ignore = "needs a private LAN"]
fn a_supplier_that_is_killed_in_a_lossy_flood_is_reported_with_the_last_sequence_accounted_for() {
    on_lan("2 --loss 5", |lan| {
        let mut sub = Process::start(&mut lan.fanfare(2, "sub x --select n --stats")).listening();
        let publisher = Process::start(&mut lan.fanfare(1, "pub x --wait-for 1")).feed(&events(0..3000));
        expect(&mut sub, 0..1000);
        publisher.signal(Signal::KILL).wait();
        let sub = sub.saying("unknown after").signal(Signal::INT).wait().exits(3);
        let last = sub.counter("delivered") + sub.counter("lost");
        assert_eq!((sub.counter("sequenced"), sub.counter("vanished")), (last, 1));
        assert!(
            sub.err.iter().any(|line| line.ends_with(&format!("unknown after {last}"))),
            "{:#?}",
            sub.err
        );
    });
}

#[test]
#[ignore = "needs a private LAN"]
fn a_stopped_supplier_is_reported_and_is_heard_again_when_it_continues() {
    on_lan("3", |lan| {
        let (publisher, subs) = running(lan, "");
        let publisher = publisher.signal(Signal::STOP);
        let mut subs = subs.map(|sub| sub.saying("unknown after 3"));
        let publisher = until_heard(publisher.signal(Signal::CONT), &mut subs, 3).finish();
        for sub in subs {
            assert_eq!(accounted(sub, &publisher).counter("vanished"), 1);
        }
    });
}

#[test]
#[ignore = "needs a private LAN"]
fn a_killed_consumer_is_named_as_dead_and_the_other_gets_everything() {
    on_lan("3", |lan| {
        let (publisher, [victim, mut survivor]) = running(lan, "");
        victim.signal(Signal::KILL).wait();
        let publisher = publisher.feed(&events(3..2000));
        expect(&mut survivor, 3..2000);
        let publisher = publisher.saying("vanished").finish().exits(3);
        let publisher = publisher.says("1 consumers have every event, but consumer").says(" died");
        accounted(survivor, &publisher).exits(0);
    });
}

#[test]
#[ignore = "needs a private LAN"]
fn a_stopped_consumer_is_left_behind_and_learns_exactly_what_it_lost() {
    on_lan("3", |lan| {
        let (publisher, [victim, mut other]) =
            running(lan, "socket_buffer = '64KiB'\nrepair_buffer = '64KiB'");
        let victim = victim.signal(Signal::STOP);
        let publisher = publisher.feed(&events(3..2000)).saying("has left it behind");
        expect(&mut other, 3..2000);
        let mut victim = [victim.signal(Signal::CONT)];
        let publisher = until_heard(publisher, &mut victim, 2000).finish().exits(3);
        let [victim] = victim;
        assert!(accounted(victim, &publisher).exits(3).counter("lost") > 1000);
        accounted(other, &publisher).exits(0);
    });
}

#[test]
#[ignore = "needs a private LAN"]
fn what_is_sent_while_a_cable_is_out_for_a_moment_is_repaired() {
    on_lan("3", |lan| {
        let (publisher, [mut unplugged, mut other]) = running(lan, "stall_timeout = 'never'");
        lan.ip("link set p2 down");
        let publisher = publisher.feed(&events(3..20));
        expect(&mut other, 3..20);
        lan.ip("link set p2 up");
        expect(&mut unplugged, 3..20);
        let publisher = publisher.finish().exits(0);
        assert!(accounted(unplugged, &publisher).exits(0).counter("repaired") > 0);
    });
}

#[test]
#[ignore = "needs a private LAN"]
fn a_cable_that_is_out_for_long_leaves_an_exact_gap_and_the_other_host_whole() {
    on_lan("3", |lan| {
        let (publisher, [unplugged, mut other]) = running(lan, "");
        lan.ip("link set p2 down");
        let publisher = publisher.feed(&events(3..500)).saying("vanished");
        expect(&mut other, 3..500);
        let mut unplugged = [unplugged.saying("unknown after 3")];
        lan.ip("link set p2 up");
        let publisher = until_heard(publisher, &mut unplugged, 500).finish().exits(3);
        let [unplugged] = unplugged;
        assert!(accounted(unplugged, &publisher).says("events (4 to ").counter("lost") >= 497);
        accounted(other, &publisher).exits(0);
    });
}
