//! Recording, reading and looking after a log.

use std::time::{Duration, Instant};

use fanfare_test_process::{Process, Signal};
use serde_json::json;

use crate::Domain;

/// A domain, and the `--db` flag for a log that does not exist yet.
pub fn scene() -> (Domain, String) {
    let domain = Domain::new();
    let db = format!("--db {}", domain.file("").display());
    (domain, db)
}

pub fn numbered(numbers: std::ops::Range<u64>) -> String {
    numbers.map(|n| format!("{{\"n\":{n}}}\n")).collect()
}

pub fn printed(domain: &Domain, line: &str) -> String {
    domain.run(line, "").exits(0).out.iter().map(|line| format!("{line}\n")).collect()
}

pub fn stop(recorder: Process) {
    recorder.signal(Signal::TERM).wait().exits(0);
}

#[test]
fn recorded_events_are_queried_replayed_and_deleted() {
    let (domain, db) = scene();
    let recorder = domain.start(&format!("log record a.# {db}")).listening();
    domain.run(&format!("log record a.# {db}"), "").exits(1).says("has a running recorder");
    domain.run("pub a.b --persistent", &numbered(0..50)).exits(0);
    for (flags, numbers) in [
        ("--since 10m", 0..50),
        ("--filter n>=48", 48..50),
        ("--etcl $record_id<3", 0..2),
        ("--ids 5-6", 4..6),
        ("--until 2020-01-01", 0..0),
        ("--backwards --limit 1", 49..50),
    ] {
        assert_eq!(
            printed(&domain, &format!("log query {db} --fields {flags}")),
            numbered(numbers),
            "{flags}"
        );
    }
    stop(recorder);
    let envelopes = domain.run(&format!("log query {db} --limit 1"), "").exits(0);
    assert_eq!(
        [&envelopes.values()[0]["record_id"], &envelopes.values()[0]["subject"]],
        [&json!(1), &json!("a.b")]
    );
    domain.run("pub other --envelope", &envelopes.out[0]).exits(0);
    domain.run(&format!("log delete {db}"), "").exits(2).says("--all");
    domain.run(&format!("log delete {db} --filter n<40"), "").exits(0).says("deleted 40 records");
    let consumer = domain.start("sub again --fields --count 10").listening();
    domain.run(&format!("log replay again {db} --speed full"), "").exits(0);
    assert_eq!(consumer.wait().exits(0).out, numbered(40..50).lines().collect::<Vec<_>>());
}

#[test]
fn a_persistent_publisher_fails_with_the_reason_and_an_id_is_recorded_once() {
    let (domain, db) = scene();
    domain.run("pub a --persistent --sync-timeout 200ms", "{}").exits(3).says("0 of 1 recorders");
    let recorder = domain.start(&format!("log record a {db} --sync")).listening();
    for _ in 0..2 {
        domain.run("pub a --persistent --envelope", r#"{"id":"order-1"}"#).exits(0);
    }
    domain.run(&format!("log lock {db}"), "").exits(0);
    domain.run("pub a --persistent", "{}").exits(3).says("the log is locked");
    let status = domain.run(&format!("log status {db} --json"), "").exits(0).values().remove(0);
    assert_eq!(
        [&status["records"], &status["repeats"], &status["state"]],
        [&json!(1), &json!(1), &json!("locked")]
    );
    assert_eq!(status["settings"]["durability"], "sync");
    stop(recorder);
}

#[test]
fn a_durable_subscriber_resumes_where_it_stopped_until_it_is_unsubscribed() {
    let (domain, db) = scene();
    domain.run("sub a --durable me --timeout 300ms", "").exits(1).says("no recorder is running");
    let recorder = domain.start(&format!("log record a {db}")).listening();
    domain.run("pub a --persistent", &numbered(0..10)).exits(0);
    assert_eq!(printed(&domain, "sub a --durable me --fields --count 4"), numbered(0..4));
    stop(recorder);
    let recorder = domain.start(&format!("log record a {db}")).listening();
    assert_eq!(printed(&domain, "sub a --durable me --fields --count 6"), numbered(4..10));
    domain.run("sub a --durable me --filter n=1", "").exits(2).says("unsubscribe it");
    assert_eq!(
        domain.run(&format!("log subscriptions {db} --json"), "").exits(0).values()[0]["position"],
        11
    );
    domain.run(&format!("log unsubscribe me {db}"), "").exits(0);
    assert_eq!(printed(&domain, "sub a --durable me --fields --count 1 --filter n>2"), numbered(3..4));
    stop(recorder);
}

#[test]
fn a_log_is_created_reconfigured_and_destroyed_and_says_so() {
    let (domain, db) = scene();
    let watcher = domain.start("sub _fanfare.log.events --count 4").listening();
    domain.run(&format!("log create {db} --max-size 1MiB"), "").exits(0);
    domain.run(&format!("log create {db}"), "").exits(2).says("exists already");
    domain.run(&format!("log set {db} --max-size 1"), "").exits(2).says("at least 16384");
    domain.run(&format!("log set {db} --max-size none"), "").exits(0);
    domain.run(&format!("log destroy {db}"), "").exits(0);
    domain.run(&format!("log status {db}"), "").exits(2).says("No such file");
    let types: Vec<_> = watcher.wait().exits(0).values().iter().map(|event| event["type"].clone()).collect();
    assert_eq!(types, ["created", "setting_changed", "setting_changed", "deleted"]);
}

/// Waits until the log has the given number of records.
pub fn await_records(domain: &Domain, db: &str, count: usize) {
    let deadline = Instant::now() + Duration::from_secs(30);
    while printed(domain, &format!("log query {db}")).lines().count() < count {
        assert!(Instant::now() < deadline, "the records did not come");
    }
}

#[test]
fn a_write_from_an_open_pipe_is_stored_as_it_comes_and_says_how_far_it_came_at_a_signal() {
    let (domain, db) = scene();
    domain.run(&format!("log create {db}"), "").exits(0);
    let writer = domain.start(&format!("log write a --envelope {db}")).feed("{\"removal\":true}\n");
    await_records(&domain, &db, 1);
    writer.signal(Signal::TERM).wait().exits(3).says("1 records were written");
    assert_eq!(domain.run(&format!("log query {db}"), "").exits(0).values()[0]["removal"], true);
}

#[test]
fn a_persistent_publisher_that_is_stopped_before_the_end_of_its_input_does_not_succeed() {
    let (domain, db) = scene();
    let recorder = domain.start(&format!("log record a {db}")).listening();
    let publisher = domain.start("pub a --persistent").feed(&numbered(0..1));
    await_records(&domain, &db, 1);
    publisher.signal(Signal::TERM).wait().exits(3).says("before the end of the input");
    stop(recorder);
}

#[test]
fn a_durable_subscriber_that_crashes_is_not_reported_as_a_loss_of_events() {
    let (domain, db) = scene();
    let recorder = domain.start(&format!("log record a {db}")).listening();
    domain.start("sub a --durable me").listening().signal(Signal::KILL).wait();
    let ended = recorder.saying("vanished").signal(Signal::TERM).wait().exits(0);
    assert!(!format!("{:?}", ended.err).contains("unknown after"), "{:?}", ended.err);
}

/// The `subject` of each envelope that `line` prints.
fn subjects(domain: &Domain, line: &str) -> Vec<serde_json::Value> {
    domain.run(line, "").exits(0).values().iter().map(|event| event["subject"].clone()).collect()
}

#[test]
fn records_are_written_queried_and_replayed_by_their_own_subjects() {
    let (domain, db) = scene();
    domain.run(&format!("log create {db}"), "").exits(0);
    domain.run(&format!("log write a.* {db}"), "{}").exits(2).says("each event needs a subject");
    domain.run(&format!("log write a.* --subject-field n {db}"), &numbered(0..2)).exits(0);
    let envelopes = r#"{"subject":"b.0"} {"subjects":["b.1","a.2","b.1"]}"#;
    domain.run(&format!("log write # --envelope {db}"), envelopes).exits(0);
    assert_eq!(subjects(&domain, &format!("log query {db} --subjects a.*")), ["a.0", "a.1", "a.2"]);
    let last = domain.run(&format!("log query {db} --ids 4"), "").exits(0).values().remove(0);
    assert_eq!(last["subjects"], json!(["b.1", "a.2"]));

    let consumer = domain.start("sub # --count 3").listening();
    domain.run(&format!("log replay a.* {db} --speed full"), "").exits(0);
    let replayed = consumer.wait().exits(0).values();
    assert!(replayed.iter().map(|event| &event["subject"]).eq(&["a.0", "a.1", "a.2"]), "{replayed:?}");
}

#[test]
fn a_dead_letter_is_shown_under_the_subject_by_which_its_subscription_got_it() {
    let (domain, db) = scene();
    let recorder = domain.start(&format!("log record # {db}")).listening();
    domain.run("pub # --persistent --envelope", r#"{"subjects":["a","b"]}"#).exits(0);
    let durable = fanfare_log::Durable::new(&domain.node(), "me", "b");
    let mut consumer = durable.open::<fanfare::RawConsumer>().unwrap();
    consumer.recv_timeout(Duration::from_secs(30)).unwrap().unwrap().reject("bad");
    consumer.close().unwrap();
    assert_eq!(subjects(&domain, &format!("log dead-letters me {db}")), ["b"]);
    stop(recorder);
}

/// A command that knew only single subjects recorded `format-1.db`, and printed it as `format-1.jsonl`. It has
/// structured and typed events, a removal, a direct write, a note of loss and a durable name. Neither file
/// ever changes.
#[test]
fn a_log_that_an_earlier_command_wrote_prints_the_same_and_its_durable_name_goes_on() {
    let domain = Domain::new();
    let path = domain.file("");
    std::fs::write(&path, include_bytes!("format-1.db")).unwrap();
    let db = format!("--db {}", path.display());
    let check_records = || {
        let query = domain.run(&format!("log query {db}"), "").exits(3).says("1 gaps");
        assert_eq!(query.out, include_str!("format-1.jsonl").lines().collect::<Vec<_>>());
    };
    check_records();
    let recorder = domain.start(&format!("log record orders.# {db}")).listening();
    let next = domain.run("sub orders.# --durable billing --count 1", "").exits(0).values().remove(0);
    assert_eq!(next["record_id"], 3);
    stop(recorder);
    check_records();
}

#[test]
fn a_log_with_a_schedule_opens_on_a_host_without_time_zone_files() {
    let domain = Domain::new();
    let path = domain.file("");
    std::fs::remove_file(&path).unwrap();
    let mut create = domain.command(&format!("log create --db {} --schedule", path.display()));
    Process::start(create.arg("mon-fri 09:00-17:00 Europe/Berlin")).finish().exits(0);
    let hide = "for zones in /usr/share/zoneinfo /etc/zoneinfo; do [ ! -d $zones ] || mount -t tmpfs none $zones || exit; done";
    let mut status = fanfare_test_process::command("unshare");
    status.args(["--map-root-user", "--mount", "sh", "-c", &format!("{hide}; exec \"$@\""), "sh"]);
    status.args([env!("CARGO_BIN_EXE_fanfare"), "log", "status", "--db"]).arg(&path).env_remove("TZDIR");
    assert!(Process::start(&mut status).finish().exits(0).out.concat().contains("Europe/Berlin"));
}
