//! What a log lacks, and what it keeps, as the command shows it.

use fanfare_test_process::Signal;

use crate::log::{await_records, numbered, scene, stop};

#[test]
fn whatever_reads_across_a_time_without_a_recorder_exits_with_3_and_a_note_is_no_event() {
    let (domain, db) = scene();
    let record = || domain.start(&format!("log record a {db}")).listening();
    stop(record());
    let recorder = record();
    domain.run("pub a --persistent", &numbered(0..1)).exits(0);

    let query = domain.run(&format!("log query {db}"), "").exits(3);
    for line in [
        format!("log query {db} --filter n=0"),
        format!("log replay b {db}"),
        "sub a --durable me --count 1".into(),
    ] {
        domain.run(&line, "").exits(3).says("no recorder was listening");
    }
    stop(recorder);

    let sub = domain.start("sub b --fields").listening();
    domain.run("pub b --envelope", &query.out.join("\n")).exits(3).says("1 notes of loss");
    assert_eq!(sub.signal(Signal::TERM).wait().exits(0).out, [r#"{"n":0}"#]);
}

#[test]
fn a_persistent_publisher_outlasts_the_crash_of_its_recorder() {
    let (domain, db) = scene();
    let recorder = domain.start(&format!("log record a {db}")).listening();
    let publisher = domain.start("pub a --persistent --sync-timeout 60s").feed(&numbered(0..1));
    await_records(&domain, &db, 1);
    let recorder = recorder.signal(Signal::STOP);
    let publisher = publisher.feed(&numbered(1..100)).saying("vanished");
    recorder.signal(Signal::KILL).wait();

    let recorder = domain.start(&format!("log record a {db}")).listening();
    publisher.finish().exits(0);
    stop(recorder);
    assert_eq!(domain.run(&format!("log query {db} --fields"), "").out.len(), 100);
}

#[test]
fn a_persistent_publisher_that_gives_up_says_that_the_rest_was_not_sent() {
    let (domain, _) = scene();
    let input = domain.file(&format!("{{\"text\":\"{}\"}}\n", "x".repeat(8 << 20)).repeat(10));
    let line = format!("pub a --persistent --sync-timeout 200ms {}", input.display());
    domain.run(&line, "").exits(3).says("the rest of the input, from line");
    std::fs::remove_file(input).unwrap();
}

#[test]
fn a_write_keeps_the_time_of_an_envelope_and_so_does_a_backup() {
    let (domain, db) = scene();
    domain.run(&format!("log create {db}"), "").exits(0);
    domain.run(&format!("log write a --envelope {db}"), r#"{"time":"2020-01-02T03:04:05.5Z"}"#).exits(0);
    domain.run(&format!("log write a --envelope {db}"), r#"{"time":"noon"}"#).exits(2).says("must be a time");

    let copy = format!("{}.copy", db.trim_start_matches("--db "));
    let _ = std::fs::remove_file(&copy);
    domain.run(&format!("log backup {db} {copy}"), "").exits(0);
    domain.run(&format!("log backup {db} {copy}"), "").exits(2).says("exists already");
    let records = domain.run(&format!("log query --db {copy}"), "").exits(0).values();
    assert_eq!(records[0]["time"], "2020-01-02T03:04:05.500000000Z");
}

#[test]
fn a_replay_that_is_stopped_says_how_far_it_came() {
    let (domain, db) = scene();
    domain.run(&format!("log create {db}"), "").exits(0);
    let hours_apart = r#"{"time":"2020-01-02T03:00:00Z"} {"time":"2020-01-02T09:00:00Z"}"#;
    domain.run(&format!("log write a --envelope {db}"), hours_apart).exits(0);
    let mut sub = domain.start("sub b").listening();
    let replay = domain.start(&format!("log replay b {db} --wait-for 1"));
    sub.line();
    replay.signal(Signal::TERM).wait().exits(3).says("after 1 events; the rest was not sent");
}
