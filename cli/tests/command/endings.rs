//! Signals, timeouts, closed pipes and peers that die.

use std::sync::Arc;

use fanfare_test_process::{Process, Signal};

use crate::Domain;

#[test]
fn a_signal_closes_both_ends_cleanly_and_pub_fails_in_the_middle_of_an_object() {
    // If the tests run under `nohup`, their children would ignore SIGHUP too. A signal that is caught here is not ignored there.
    signal_hook::flag::register(signal_hook::consts::SIGHUP, Arc::default()).unwrap();
    for signal in [Signal::INT, Signal::TERM, Signal::HUP] {
        let domain = Domain::new();
        let mut sub = domain.start("sub x --fields --stats").listening();
        let publisher = domain.start("pub x --stats").feed("{\"a\":1}\n{\"a\":");
        assert_eq!(sub.line(), r#"{"a":1}"#);
        publisher.signal(signal).wait().exits(3).says("after 1 events; the rest was not sent");
        let sub = sub.signal(signal).wait().exits(0);
        assert_eq!([sub.counter("delivered"), sub.counter("vanished")], [1, 0]);
    }
}

#[test]
fn a_signal_ends_the_wait_for_an_event_that_is_not_due() {
    let domain = Domain::new();
    let mut sub = domain.start("sub x").listening();
    let publisher = domain.start("pub x --rate 0.0001 --stats").feed("{}{}");
    sub.line();
    assert_eq!(publisher.signal(Signal::INT).wait().exits(3).counter("sequenced"), 1);
}

#[test]
fn a_sub_that_is_interrupted_is_no_error_for_pub() {
    let domain = Domain::new();
    let mut sub = domain.start("sub x --count 2").listening();
    let publisher = domain.start("pub x").feed("{}");
    sub.line();
    sub.signal(Signal::TERM).wait().exits(3).says("received 1 of 2 events");
    publisher.feed("{}").finish().exits(0);
}

#[test]
fn a_timeout_is_a_failure_only_if_a_count_was_not_reached() {
    let domain = Domain::new();
    let quiet = domain.run("sub x --timeout 200ms", "").exits(0);
    assert!(quiet.out.is_empty() && quiet.err.iter().any(|line| line.starts_with("listening")));
    let short = domain.run("sub x --timeout 200ms --count 1 --stats", "").exits(3).says("0 of 1");
    assert_eq!(short.counter("delivered"), 0);
}

#[test]
fn a_closed_pipe_ends_sub_quietly() {
    let domain = Domain::new();
    let (_, writer) = std::io::pipe().unwrap();
    let sub = Process::start(domain.command("sub x --count 1000000").stdout(writer)).listening();
    domain.run("pub x", &"{}".repeat(1000)).exits(0);
    let sub = sub.wait().exits(0);
    assert!(
        sub.err.iter().all(|line| line.starts_with("listening") || line.starts_with("warning")),
        "{sub:?}"
    );
}

#[test]
#[cfg(target_os = "linux")]
fn a_full_disk_is_a_failure() {
    let domain = Domain::new();
    let full = std::fs::File::options().write(true).open("/dev/full").unwrap();
    let sub = Process::start(domain.command("sub x").stdout(full)).listening();
    domain.run("pub x", "{}").exits(0);
    sub.wait().exits(1).says("cannot write to standard output");
}

#[test]
fn pub_names_a_consumer_that_died_without_its_events() {
    let domain = Domain::new();
    let mut sub = domain.start("sub x").listening();
    let publisher = domain.start("pub x").feed("{}");
    sub.line();
    sub.signal(Signal::KILL).wait();
    publisher.feed("{}").finish().exits(3).says("but consumer");
}
